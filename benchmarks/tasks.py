"""Draw tasks from embedded data sets: uneven, tiny, with absent classes, junk or bursts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cdad.model import embeddings
from cdad.model.embeddings import (
    EMBEDDING,
    Blocks,
    Domain,
    backbone_of,
    block_name,
    take,
    word_blocks,
)
from cdad.model.geometry import unit
from cdad.model.graph import FEWEST_TO_CLUSTER
from cdad.model.vocabulary import Vocabulary

JUNK = ""
READER = "siglip-base"
_MOST_ROWS = 1100


@dataclass(frozen=True)
class Side:
    blocks: Blocks
    names: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Side":
        return Side(take(self.blocks, rows), self.names[rows])

    def __add__(self, other: "Side") -> "Side":
        blocks = {name: np.concatenate([v, other.blocks[name]]) for name, v in self.blocks.items()}
        return Side(blocks, np.concatenate([self.names, other.names]))

    def split(self, sizes: Mapping[str, float]) -> tuple["Side", "Side"]:
        """(the first so many rows of each class, the rest)"""
        kept = np.zeros(len(self.names), bool)
        for name, size in sizes.items():
            kept[np.flatnonzero(self.names == name)[: round(min(size, len(kept)))]] = True
        return self.take(kept), self.take(~kept)

    def only(self, backbones: Sequence[str]) -> "Side":
        blocks = {name: v for name, v in self.blocks.items() if backbone_of(name) in backbones}
        return Side(blocks, self.names)


@dataclass(frozen=True)
class Task:
    source: Side
    target: Side
    later: Side  # Further rows in the target's style, also of classes that it lacks.

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.source.names.tolist()))

    def numbers(self, side: Side) -> np.ndarray:
        """The labelled classes come first, and junk is -1."""
        others = sorted({*self.target.names, *self.later.names} - {*self.classes, JUNK})
        number = {name: n for n, name in enumerate([*self.classes, *others])} | {JUNK: -1}
        return np.array([number[name] for name in side.names], int)

    def only(self, backbones: Sequence[str]) -> "Task":
        return Task(*(side.only(backbones) for side in (self.source, self.target, self.later)))

    def first_embeddings(self) -> embeddings.Task:
        """As the model takes a task, with the first block alone."""
        blocks = (next(iter(side.blocks.values())) for side in (self.source, self.target))
        source, target = map(embeddings.Embeddings.of, blocks)
        return embeddings.Task(source, self.numbers(self.source), target)

    def only_block(self, name: str) -> "Task":
        sides = (self.source, self.target, self.later)
        return Task(*(Side({name: side.blocks[name]}, side.names) for side in sides))

    def with_words(self, nouns: Vocabulary, names: Sequence[np.ndarray]) -> "Task":
        """With the blocks that the words give, if it has the backbone that reads them."""
        name = block_name(READER, EMBEDDING)
        if name not in self.target.blocks:
            return self
        words = replace(nouns, names=np.array(names))
        words = words.fitted(self.source.blocks[name], self.target.blocks[name])

        def worded(side: Side, domain: Domain) -> Side:
            blocks = word_blocks(words, side.blocks[name], side.blocks[name], domain)
            named = {block_name(READER, kind): block for kind, block in blocks.items()}
            return Side({**side.blocks, **named}, side.names)

        later = worded(self.later, "target")
        return Task(worded(self.source, "source"), worded(self.target, "target"), later)


def shuffled(side: Side, rng: np.random.Generator) -> Side:
    return side.take(rng.permutation(len(side.names)))


def drawn(domains: Sequence[Side], outliers: Side, rng: np.random.Generator) -> Task:
    """From one data set's domains. `outliers` are images of other sets, which serve as junk."""
    domains = [shuffled(domain, rng) for domain in domains]
    sizes = np.array([len(domain.names) for domain in domains]) ** 2.0
    home = rng.choice(len(domains), p=sizes / sizes.sum())
    others = [n for n in range(len(domains)) if n != home]
    away = rng.choice(others) if others and rng.random() < 0.8 else home
    every = rng.permutation(np.unique(domains[home].names))
    if rng.random() < 0.45:
        every = every[: round(np.exp(rng.uniform(np.log(2.5), np.log(len(every)))))]

    share = rng.choice([0, 1, rng.uniform(0.2, 0.8)], p=[0.04, 0.08, 0.88])
    labelled = every[np.isin(every, domains[away].names)]
    fewest = (1 + (rng.random() < 0.7)) if share else 0
    known = labelled[: max(round(share * len(every)), fewest)]
    shots = rng.choice(
        [1, 2, 3, 4, 6, 10, 15, 25], p=[0.1, 0.04, 0.08, 0.14, 0.2, 0.24, 0.13, 0.07]
    )
    spare = 0.4 if away == home else 1
    counts = {name: np.sum(domains[away].names == name) for name in known}
    source, domains[away] = domains[away].split(
        {name: np.clip(spare * count, 1, shots) for name, count in counts.items()}
    )

    pool = domains[home]
    if others and rng.random() < 0.08:  # Two styles in one target.
        pool = shuffled(pool + domains[rng.choice(others)], rng)
    if rng.random() < 0.1:
        pool = _veiled(pool, shuffled(outliers, rng), rng)
    absent = rng.choice([0, rng.uniform(0.1, 0.7), 1], p=[0.6, 0.36, 0.04])
    present = every[~np.isin(every, known) | (rng.random(len(every)) >= absent)]
    present = rng.permutation(present if len(present) > 1 else every)
    if rng.random() < 0.05:  # A pile of one kind, which is known or not.
        present = present[:1]
    target, later = pool.split(_sizes(pool, present, rng))
    if rng.random() < 0.15:
        junk = shuffled(outliers, rng).take(
            slice(round(rng.uniform(0.02, 0.15) * len(target.names)))
        )
        target += replace(junk, names=np.full(len(junk.names), JUNK))
    if rng.random() < 0.1:
        firsts = rng.choice(len(target.names), rng.integers(1, 6))
        target += _bursts(target, firsts, rng)
    elif rng.random() < 0.05:  # Nothing but a few videos of each kind.
        target = target.split(dict.fromkeys(present, rng.choice([1, 1, 2, 4])))[0]
        target = _bursts(target, np.arange(len(target.names)), rng, fewest=FEWEST_TO_CLUSTER)
    junk = shuffled(outliers, rng).take(slice(30))
    later = later.take(slice(600)) + replace(junk, names=np.full(len(junk.names), JUNK))
    return Task(source, shuffled(target, rng), later)


def _sizes(pool: Side, present: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
    available = np.array([np.sum(pool.names == name) for name in present])
    shape = rng.choice(["even", "as it is", "long tail", "one large"], p=[0.28, 0.28, 0.29, 0.15])
    if shape == "long tail":
        sizes = available * np.geomspace(1, 1 / rng.uniform(2.5, 20), len(present))
    elif shape == "one large":
        rest = available.max() * rng.uniform(0.1, 1.5) / len(present)
        rest *= rng.uniform(0.5, 1.5, len(present))
        sizes = np.where(np.arange(len(present)) == available.argmax(), available, rest)
    elif shape == "even":
        sizes = available.clip(max=np.quantile(available, 0.25))
    else:
        sizes = available * rng.uniform(0.7, 1, len(present)) ** rng.integers(3)
    scale = rng.choice([1, 0.75, rng.uniform(0.25, 0.75)], p=[0.6, 0.22, 0.18])
    most = rng.uniform(12, 80) if rng.random() < 0.12 else _MOST_ROWS
    sizes = (sizes * min(scale, most / sizes.sum())).clip(min=rng.choice([1, 3, 4]))
    return dict(zip(present, sizes, strict=True))


def _veiled(pool: Side, outliers: Side, rng: np.random.Generator) -> Side:
    """A style in which something else than the class fills much of each picture."""
    rows, share = rng.choice(len(outliers.names), (2, len(pool.names))), rng.uniform(0.4, 0.85)
    blocks = {}
    for name, own in pool.blocks.items():
        other = outliers.blocks[name][rows[0]] + 0.6 * outliers.blocks[name][rows[1]]
        other = (other - other.mean(axis=0)) * own.std(axis=0).mean() / other.std(axis=0).mean()
        mixed = (1 - share) * (own - own.mean(axis=0)) + share * other
        moved = own.mean(axis=0) + share / 2 * (
            outliers.blocks[name].mean(axis=0) - own.mean(axis=0)
        )
        blocks[name] = (moved + mixed / np.hypot(share, 1 - share)).astype(np.float32)
    return Side(blocks, pool.names)


def unrelated(side: Side, rng: np.random.Generator) -> Side:
    """Each column in an order of its own, which leaves nothing to find."""
    return Side(
        {name: rng.permuted(rows, axis=0) for name, rows in side.blocks.items()}, side.names
    )


def _bursts(target: Side, firsts: np.ndarray, rng: np.random.Generator, fewest: int = 2) -> Side:
    """Each frame lies a little of the way from its first towards some other image."""
    rows = np.repeat(firsts, rng.integers(fewest, 25, len(firsts)))
    towards, step = rng.choice(len(target.names), len(rows)), np.float32(rng.uniform(0.02, 0.15))
    blocks = {name: v[rows] + step * (v[towards] - v[rows]) for name, v in target.blocks.items()}
    return Side(blocks, target.names[rows])


def made_up(rng: np.random.Generator) -> list[Side]:
    """Two domains of blobs, as other embeddings than those of images may give."""
    width = round(np.exp(rng.uniform(np.log(2), np.log(400))))
    classes = rng.integers(3, min(25, 2 * width + 1))
    kinship, nuisance = rng.uniform(0, 0.65), rng.uniform(0, 0.5) * rng.integers(2)
    noise = np.exp(rng.uniform(np.log(0.02), np.log(min(0.3 * width**0.5, 3)))) / width**0.5
    if rng.random() < 0.3:  # The classes overlap, and the confidence must say so.
        noise = rng.uniform(0.12, 0.55)
    directions = unit(rng.normal(size=(2 * classes + 5, width)))
    centres = (1 - kinship) ** 0.5 * directions[:classes]
    centres += kinship**0.5 * directions[classes + np.arange(classes) // 2]
    widths = noise * rng.uniform(0.75, 1.25, (classes, 1))
    widths[rng.random(classes) < rng.choice([0, 0.15], p=[0.8, 0.2])] *= 0.1
    # The labels may be those of the families.
    names = (
        np.arange(classes) // (1 + (classes > 5 and kinship > 0.3 and rng.random() < 0.5))
    ).astype(str)

    # A class may come in several forms, as from several writers, of which the source has one.
    forms = unit(rng.normal(size=(classes, rng.integers(2, 5), width)))
    forms *= rng.choice([0, rng.uniform(0.25, 0.6)], p=[0.7, 0.3]) * (1 - kinship) ** 0.5

    def domain(shift: np.ndarray, size: int, shown: int) -> Side:
        labels = np.repeat(np.arange(classes), size)
        rows = centres[labels] + shift + widths[labels] * rng.normal(size=(len(labels), width))
        rows += forms[labels, rng.integers(shown, size=len(labels))]
        rows += nuisance * rng.normal(size=(len(labels), 3)) @ directions[-3:]
        return Side({block_name("any", EMBEDDING): rows.astype(np.float32)}, names[labels])

    size = round(np.exp(rng.uniform(np.log(15), np.log(300))))
    source = domain(rng.uniform(0, 1.5) * directions[-4], 15, 1)
    return [source, domain(0 * directions[-5], size, forms.shape[1])]
