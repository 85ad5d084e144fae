"""Split a data set into tasks: a labelled source, and a target with classes the source lacks."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from cdad.common.errors import CdadError
from cdad.research.datasets import Domain

T = TypeVar("T")
_READY = ("source", "target")  # The folders of a task that is already split.


@dataclass(frozen=True)
class Task:
    source_name: str
    target_name: str
    source: Domain
    target: Domain
    other_style: Domain  # Images in neither the source nor the target's style, if there are any.


@dataclass(frozen=True)
class Protocol:
    data: Path
    known: int | None  # None takes all of a ready task's labelled classes.
    pairs: str | None = None
    limit: int | None = None
    classes: int | None = None
    split: int = 0

    def tasks(self, domains: dict[str, Domain]) -> list[Task]:
        names = sorted({name for domain in domains.values() for name in domain})
        rng = np.random.default_rng(self.split)
        if self.classes:
            names = sorted(rng.permutation(names)[: self.classes].tolist())
        offered = [name for name in names if not _is_ready(domains) or name in domains[_READY[0]]]
        if self.known is None and not _is_ready(domains):
            raise CdadError("Say with --known how many classes are labelled.")
        if (self.known or 0) > len(offered):
            raise CdadError(f"--known is {self.known}, but the data has {len(offered)} classes.")
        known = (rng.permutation(offered).tolist() if self.split else offered)[: self.known]
        domains = {
            key: {name: shuffled(domain[name])[: self.limit] for name in names if name in domain}
            for key, domain in domains.items()
        }
        tasks = []
        for source_name, target_name in self._pairs(list(domains)):
            source = {
                name: images for name, images in domains[source_name].items() if name in known
            }
            target = domains[target_name]
            if source_name == target_name:
                source = {name: images[: len(images) // 2] for name, images in source.items()}
                target = {
                    name: images[len(source.get(name, [])) :] for name, images in target.items()
                }
            others = [domains[key] for key in domains if key not in (source_name, target_name)]
            tasks.append(
                Task(source_name, target_name, source, target, others[-1] if others else {})
            )
        return tasks

    def _pairs(self, domains: list[str]) -> list[tuple[str, str]]:
        if self.pairs is None and _is_ready(domains):
            return [_READY]
        if self.pairs is None:
            return list(itertools.permutations(domains, 2)) or [(domains[0], domains[0])]
        pairs = [pair.partition(":") for pair in self.pairs.split(",")]
        if unknown := {name.strip() for pair in pairs for name in pair[::2]} - set(domains):
            raise CdadError(
                f"--pairs takes SOURCE:TARGET from {', '.join(domains)}, not {min(unknown)!r}."
            )
        return [(source.strip(), target.strip()) for source, _, target in pairs]


def _is_ready(domains: Collection[str]) -> bool:
    return set(_READY) <= set(domains)


def shuffled(items: list[T]) -> list[T]:
    """Neighbouring files are often shots of one object, so a plain slice would not be a sample."""
    return [items[index] for index in np.random.default_rng(0).permutation(len(items))]
