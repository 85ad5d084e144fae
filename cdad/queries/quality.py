"""How far a run can be trusted, worked out without the target's true classes."""

from dataclasses import dataclass

import numpy as np

from cdad.project.assignments import ASIDE, Assignments
from cdad.project.edits.regrouping import at_level
from cdad.project.edits.spot_check import Interval, interval
from cdad.project.store import Project
from cdad.queries import findings
from cdad.queries.history import reason, setback
from cdad.queries.maps import has_before

_LOW_EXPECTED = 0.6
_FEWEST_TO_ESTIMATE = 8  # Confidence compares an image with others, and is noise without them.


@dataclass(frozen=True)
class Quality:
    expected: float | None  # The share of the sorted images that is likely to be right.
    warnings: list[str]  # Each says what to do next.
    features: str  # Which backbone was used, and why.
    interval: Interval | None  # Once a spot check has been answered.


def review(
    project: Project, assignments: Assignments, goal: float = 0.95, level: str = "category"
) -> Quality:
    expected, proven = _expected(project, assignments), interval(at_level(assignments, level), goal)
    if proven and expected is not None:  # What has been measured outranks an estimate.
        expected = float(np.clip(expected, proven.low, proven.high))
    warnings = findings.warnings(project, assignments)
    if expected is not None and expected < _LOW_EXPECTED:
        warnings.append(
            f"Only about {expected:.0%} of the images are likely to be right, so treat this as a "
            "first draft. Answer cdad's questions to teach it, and sign off with a spot check."
        )
    features = " ".join(
        filter(None, (describe_features(project), reason(project), setback(project)))
    )
    return Quality(expected, warnings + project.manifest["warnings"], features, proven)


def in_brief(project: Project, assignments: Assignments) -> str:
    """For a list of runs."""
    facts = ["Trained" if has_before(project) else "Not trained"]
    if proven := interval(assignments, 0.95):
        facts.append(f"{proven.low:.0%} to {proven.high:.0%} right by a spot check")
    elif (expected := _expected(project, assignments)) is not None:
        facts.append(f"about {expected:.0%} likely to be right, by its own estimate")
    return " · ".join(facts)


def _expected(project: Project, assignments: Assignments) -> float | None:
    kept = assignments.labels != ASIDE
    has_company = len(project.inherited) or kept.sum() >= _FEWEST_TO_ESTIMATE
    if kept.any() and (has_company or assignments.checked[kept].all()):
        return float(assignments.confidence[kept].mean())
    return None


def backbone_reason(project: Project) -> str:
    return project.manifest.get("features", f"The features are those of {project.config.backbone}.")


def describe_features(project: Project) -> str:
    said = backbone_reason(project)
    if glanced := project.training_facts.get("glanced"):
        said += f" A fast pass sufficed for {glanced:,} images; exact=true gives all a full one."
    return said
