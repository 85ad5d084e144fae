"""What a run's training did, in words and as curves."""

from typing import Any

from cdad.common import atomic
from cdad.common.progress import HELD_OUT
from cdad.project.arrays import reading
from cdad.project.folder import LOSSES
from cdad.project.store import Project

_CHANGE_NAMES = {
    "crop": "cropped",
    "warp": "warped",
    "flip": "mirrored",
    "turn": "turned",
    "light": "relit",
    "colour": "recoloured",
    "lines": "with other line widths",
}


def curves(project: Project) -> dict[str, list[list[float]]]:
    with reading(project.model_folder / LOSSES) as file:
        return atomic.read_json(file)


def reason(project: Project) -> str:
    """Why it trained or did not, if the settings left that to the run."""
    return project.training_facts.get("reason", "")


def setback(project: Project) -> str | None:
    """If the guard took some or all of the training back."""
    course = project.course
    if course.get("kept") == course.get("done"):
        return None
    harm = f"did worse on the {course['held_out']:,} labelled images that were held out"
    if course["harm"] == "collapse":
        harm = "ran categories together"
    elif course["harm"] == "lost":
        harm = "took many images out of the known classes"
    if not course["kept"]:
        return f"Training {harm}, so the untrained features were kept."
    return f"Training {harm} after step {course['kept']:,}, so the state at that step was kept."


def account(project: Project) -> list[str]:
    """Empty for a run that was told not to train, or did not record how it went."""
    course, lines = project.course, [*filter(None, [reason(project)])]
    if not course.get("planned"):
        return lines
    if "taught" in project.training_facts:
        taught = project.training_facts["taught"]
        lines.append(f"It was trained again, with {taught:,} checked image{'s' * (taught != 1)}.")
    if course["done"] < course["planned"]:
        lines.append(f"Training was stopped at step {course['done']:,} of {course['planned']:,}.")
    lines.append(setback(project) or _progress(project, course))
    if names := [_CHANGE_NAMES[change] for change in course["changes"]]:
        listed = " or ".join(filter(None, (", ".join(names[:-1]), names[-1])))
        lines.append(f"It also saw the images {listed}.")
    return lines


def _progress(project: Project, course: dict[str, Any]) -> str:
    if not course["held_out"]:
        why = "There were too few" if project.config.train.guard else "The settings hold out no"
        return f"{why} labelled images to check the training on."
    (_, first), (_, last) = (curves(project)[HELD_OUT][index] for index in (0, -1))
    return (
        f"Of {course['held_out']:,} labelled images that were held out, {first:.0%} were "
        f"recognised before training, and {last:.0%} after it."
    )
