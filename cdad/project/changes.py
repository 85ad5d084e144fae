"""What an entry of the log changed: some items' values and some facts, before and after."""

import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from cdad.project.batches import Role
from cdad.project.items import Items
from cdad.project.sorting import BLANKS, Category, Sorting, SpotCheck, blank_arrays

Roles = Mapping[Role, Items]
_ROLE_OF: dict[str, Any] = {name: role for role, blanks in BLANKS.items() for name in blanks}
CATEGORY, MERGED, SPOT_CHECK = "category", "merged", "spot check"


class Cells(NamedTuple):
    ids: np.ndarray  # Of items, in order.
    before: np.ndarray
    after: np.ndarray


@dataclass(frozen=True)
class Change:
    cells: dict[str, Cells]  # By the name of a sorting's array.
    facts: dict[str, list[Any]]  # Before and after. None is a fact that is not there.
    moved: np.ndarray  # The items that moved unasked.

    @classmethod
    def between(cls, before: Sorting, after: Sorting, items: Roles) -> "Change":
        cells = {}
        for name, role in _ROLE_OF.items():
            old, new = getattr(before, name), getattr(after, name)
            if old is not new and len(rows := np.flatnonzero(old != new)):
                cells[name] = Cells(items[role].ids[rows], old[rows], new[rows].astype(old.dtype))
        old, new = (_facts(sorting, items) for sorting in (before, after))
        facts = {key: [old.get(key), new.get(key)] for key in old | new}
        changed = {key: pair for key, pair in facts.items() if pair[0] != pair[1]}
        return cls(cells, changed, items["target"].ids[list(after.moved)])

    def inverse(self) -> "Change":
        cells = {
            name: Cells(ids, after, before) for name, (ids, before, after) in self.cells.items()
        }
        return Change(cells, {key: pair[::-1] for key, pair in self.facts.items()}, self.moved[:0])

    def ids(self, *names: str) -> np.ndarray:
        """Of the items that changed in any of these arrays."""
        found = [self.cells[name].ids for name in names if name in self.cells]
        return np.unique(np.concatenate([self.moved[:0], *found]))

    def facts_about(self, kind: str) -> dict[int, list[Any]]:
        pairs = ((key.partition("/"), pair) for key, pair in self.facts.items())
        return {int(key[2]): pair for key, pair in pairs if key[0] == kind}

    def encoded(self) -> bytes:
        """Ids are kept as the gaps between them, which compress to almost nothing."""
        arrays = {"facts": np.frombuffer(json.dumps(self.facts).encode(), np.uint8)}
        for name, (ids, before, after) in self.cells.items():
            gaps = np.diff(ids, prepend=0).astype(np.uint32)
            arrays |= {f"{name}.gaps": gaps, f"{name}.before": before, f"{name}.after": after}
        return zlib.compress(save(arrays | {"moved": self.moved}), 1)

    @classmethod
    def decoded(cls, blob: bytes) -> "Change":
        try:
            arrays = load(zlib.decompress(blob))
        except (zlib.error, SafetensorError) as error:
            raise ValueError(error) from error
        cells = {
            name: Cells(gaps.cumsum(dtype=int), arrays[f"{name}.before"], arrays[f"{name}.after"])
            for name in _ROLE_OF
            if (gaps := arrays.get(f"{name}.gaps")) is not None
        }
        return cls(cells, json.loads(arrays["facts"].tobytes()), arrays["moved"])


def blank(items: Roles) -> Sorting:
    arrays: dict[str, Any] = blank_arrays({role: len(rows) for role, rows in items.items()})
    return Sorting(categories=(), **arrays)


def applied(
    sorting: Sorting, changes: Iterable[Change], items: Roles, *, gently: bool = False
) -> Sorting:
    """Items that are gone are passed over. `gently` also leaves what has changed once more."""
    arrays = {name: getattr(sorting, name) for name in _ROLE_OF}
    facts = _facts(sorting, items)
    for change in changes:
        for name, (ids, before, after) in change.cells.items():
            if arrays[name] is getattr(sorting, name):
                arrays[name] = arrays[name].copy()
            rows, there = items[_ROLE_OF[name]].find(ids)
            due = arrays[name][rows] == before[there] if gently else slice(None)
            arrays[name][rows[due]] = after[there][due]
        facts |= {key: after for key, (_, after) in change.facts.items()}
    return _sorting(arrays, {key: fact for key, fact in facts.items() if fact is not None}, items)


def _facts(sorting: Sorting, items: Roles) -> dict[str, Any]:
    facts: dict[str, Any] = {f"{MERGED}/{gone}": kept for gone, kept in sorting.merged.items()}
    for is_retired, categories in enumerate((sorting.categories, sorting.retired)):
        facts |= {f"{CATEGORY}/{c.id}": [*vars(c).values(), bool(is_retired)] for c in categories}
    if check := sorting.spot_check:
        parts = items["target"].ids[check.rows], check.sizes, check.named
        facts[SPOT_CHECK] = [*(part.tolist() for part in parts), check.is_spread]
    return facts


def _sorting(arrays: dict[str, Any], facts: dict[str, Any], items: Roles) -> Sorting:
    listed = sorted(fact for key, fact in facts.items() if key.startswith(CATEGORY))
    merged = {int(key.partition("/")[2]): f for key, f in facts.items() if key.startswith(MERGED)}
    check = None
    if SPOT_CHECK in facts:
        ids, sizes, named = (np.array(part, int) for part in facts[SPOT_CHECK][:3])
        # What is left of a random sample is one of the batches that are left.
        rows, there = items["target"].find(ids)
        check = SpotCheck(rows, np.r_[0, there.cumsum()][sizes], named, facts[SPOT_CHECK][3])
    return Sorting(
        categories=tuple(Category(*fields) for *fields, is_retired in listed if not is_retired),
        retired=tuple(Category(*fields) for *fields, is_retired in listed if is_retired),
        merged=merged,
        spot_check=check,
        **arrays,
    )
