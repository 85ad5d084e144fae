"""Whether a later entry of the log has built on an earlier one, which can then not be undone."""

import numpy as np

from cdad.project.changes import CATEGORY, MERGED, SPOT_CHECK, Change
from cdad.project.log import Entry, Log

SAID = ("placed", "by", "dissent", "source", "dismissed", "source_dismissed")
_LABELS = ("labels", "source", "homes", "dissent")


def first_to_build_on(log: Log, entry: Entry) -> Entry | None:
    later = log.entries("id > ?", entry.id)[::-1]
    undone = {other.undoes for other in later}
    later = [e for e in later if e.id not in undone and (e.undoes or 0) < entry.id]
    own = log.change(entry)
    return next((e for e in later if _builds_on(e, log.change(e), entry, own)), None)


def _builds_on(later: Entry, theirs: Change, entry: Entry, own: Change) -> bool:
    if later.kind == "training":  # It has learned from everything before it.
        return True
    if entry.model_before and (later.kind in ("batch", "removal") or later.model_before):
        return True
    by_a_person = np.setdiff1d(theirs.ids("labels", *SAID), theirs.moved)
    drawn = (own.facts.get(SPOT_CHECK, [None])[-1] or [[]])[0]
    if np.intersect1d(by_a_person, np.union1d(own.ids("labels", *SAID), drawn)).size:
        return True
    if own.facts.keys() & theirs.facts.keys():
        return True
    if "sampled" in theirs.cells and own.ids("labels", "placed").size:  # It measures the result.
        return True
    made, changed = own.facts_about(CATEGORY), theirs.facts_about(CATEGORY)
    joined = {kept for _, kept in own.facts_about(MERGED).values()}
    gone = {id_ for id_, (_, after) in changed.items() if not after or after[-1]}
    names_back = {before[1] for before, _ in made.values() if before}
    return bool(
        _labels(theirs, "after") & (made.keys() | joined)
        or changed.keys() & joined
        or _labels(own, "before") & (gone | theirs.facts_about(MERGED).keys())
        or names_back & {after[1] for _, after in changed.values() if after}
    )


def _labels(change: Change, when: str) -> set[int]:
    found = (getattr(change.cells[name], when) for name in _LABELS if name in change.cells)
    return {label for labels in found for label in np.unique(labels).tolist()}
