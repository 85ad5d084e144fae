"""Fit the model's five nets on piles that are drawn from public data sets.

    OMP_NUM_THREADS=1 python -m benchmarks.fit DATA WORK

DATA holds the sets of `data_sets.py`. WORK keeps their features, the drawn piles and the nets of
each fold, for `benchmarks.score`. The nets that were fitted on all sets go into the package.
"""

import argparse
import json
import pickle
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed

from benchmarks.data_sets import FOLDS, MADE_UP, SETS, DataSets, fold_of
from benchmarks.descent import chooser
from benchmarks.lessons import Lessons, Watcher
from benchmarks.simulation import Episode
from benchmarks.weights import fit_weigher, trial
from cdad.model.net import FOLDER, Net, Nets

T = TypeVar("T")
Taught = dict[str, dict[str, list[Lessons]]]  # By data set, and by net.
_TRIALS, _PILES, _MADE_UP_PILES = 16, 54, 400
_GIVEN = 3  # Copies of the task as it is given, beside the drawn piles.
_ALL = len(FOLDS)  # The number of the fit that leaves nothing out.
_ROUNDS = (0.15, 0.3, 1)  # The share of the piles on which the nets are watched, and fitted again.
_MEMBERS = 3
_STAGES = {"teach": 0.25, "correct": 0.4, "batches": 0.6}
_SETTINGS: dict[str, dict[str, Any]] = {
    "merge": {"units": 40, "decay": 7e-5, "steps": 2500, "batch": 512, "jitter": 0.1},
    "link": {"units": 16, "decay": 3e-4, "steps": 800, "batch": 256, "jitter": 0.15},
    "place": {"units": 32, "decay": 3e-5, "steps": 2000, "batch": 256, "jitter": 0.1},
    "trust": {"units": 16, "decay": 3e-4, "steps": 1000, "batch": 512, "jitter": 0.2},
}


def in_parallel(work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    return Parallel(-1, max_nbytes=None)(delayed(work)(item) for item in items)


def kept(file: Path, make: Callable[[], T]) -> T:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pickle.dumps(make()))
    return pickle.loads(file.read_bytes())


def weighers(sets: DataSets) -> list[Net]:
    def trials(name: str) -> list[Any]:
        tasks = [sets.drawn(name, 1000 + seed) for seed in range(_TRIALS)]
        tasks.append(sets.with_words(sets.given(name)))
        rng = np.random.default_rng(0)
        return [trial(task, rng) for task in tasks if len(task.pile.views) > 1]

    found = dict(zip(SETS, in_parallel(trials, SETS), strict=True))
    settings = {"units": 8, "decay": 8e-4, "steps": 250, "batch": 12}
    return [
        fit_weigher(
            [one for name in SETS if fold_of(name) != fold for one in found[name]], **settings
        )
        for fold in range(_ALL + 1)
    ]


def watched(sets: DataSets, work: Path, nets: list[Nets], seed: int, share: float) -> Taught:
    """Each set's piles are sorted by the nets that have not seen it."""

    def lessons(name: str) -> dict[str, list[Lessons]]:
        own, count = nets[fold_of(name)], _MADE_UP_PILES if name == MADE_UP else _PILES
        episodes = kept(
            work / "piles" / f"{name}.pickle",
            lambda: [Episode.of(sets.drawn(name, n), own.weigh) for n in range(count)],
        )
        watcher = Watcher(rng := np.random.default_rng([seed, *name.encode()]))
        if name != MADE_UP:
            episodes += [Episode.of(sets.with_words(sets.given(name)), own.weigh)] * _GIVEN
        for episode in episodes:
            if rng.random() < share:
                stages = [stage for stage, odds in _STAGES.items() if rng.random() < odds]
                watcher.episode(episode, own, stages, 0.5 if name == MADE_UP else 1)
            if name != MADE_UP and rng.random() < share / 2:
                other = episode.with_fewer_classes(rng) if rng.random() < 0.4 else episode
                watcher.episode(other.thinned(rng), own, [])
        return watcher.lessons

    names = [MADE_UP, *SETS]
    return dict(zip(names, in_parallel(lessons, names), strict=True))


def fitted(
    nets: list[Nets], rounds: list[Taught], which: Iterable[str], members: int
) -> list[Nets]:
    def lessons(net: str, fold: int) -> Lessons:
        names = [MADE_UP, *(name for name in SETS if fold_of(name) != fold)]
        return Lessons.joined(
            [part for taught in rounds for name in names for part in taught[name][net]]
        )

    for net in which:
        jobs = ((lessons(net, fold), _SETTINGS[net]) for fold in range(len(nets)))
        found = in_parallel(lambda job: chooser(job[0], **job[1], members=members), jobs)
        nets = [replace(old, **{net: new}) for old, new in zip(nets, found, strict=True)]
    return nets


def first_guess(weigh: Net) -> Nets:
    """Straight lines that sort well enough for their mistakes to be worth learning from."""

    def line(bias: float, slopes: dict[str, float]) -> Net:
        ends, none = np.full(len(slopes), 2.0), np.zeros(0)
        scaled = ends * list(slopes.values())
        return Net(
            tuple(slopes), -ends, ends, scaled, np.zeros((len(ends), 0)), none, none, np.array(bias)
        )

    return Nets(
        weigh,
        merge=line(1, {"across, beside classes": -4, "small gap": -3, "large gap": -3}),
        link=line(-4, {"cosine": 8, "lead over groups": 6, "lead over classes": 4}),
        place=line(-1, {"centre": 12, "votes": 3, "home's answers for it": 10}),
        trust=line(0, {"lead": 8}),
    )


def ship(nets: Nets) -> None:
    for name, net in vars(nets).items():
        numbers = {
            key: np.asarray(part, float).round(4).tolist()
            for key, part in vars(net).items()
            if key != "names"
        }
        lines = (
            f"{json.dumps(key)}: {json.dumps(part)}"
            for key, part in ({"names": net.names} | numbers).items()
        )
        (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(data: Path, work: Path) -> None:
    sets, rounds = DataSets(data, work), list[Taught]()
    nets = list(map(first_guess, kept(work / "weighers.pickle", lambda: weighers(sets))))
    for seed, share in enumerate(_ROUNDS):
        rounds = [*rounds[-1:], watched(sets, work, nets, seed, share)]
        nets = fitted(nets, rounds, ["merge", "link", "place"], _MEMBERS if share == 1 else 1)
        print(f"Round {seed + 1} of {len(_ROUNDS)} is done.", flush=True)
    # It judges the others, so it is fitted once they have stopped changing.
    rounds = [*rounds[-1:], watched(sets, work, nets, len(_ROUNDS), 0.5)]
    nets = fitted(nets, rounds, ["trust"], _MEMBERS)
    (work / "nets.pickle").write_bytes(pickle.dumps(nets))
    ship(nets[_ALL])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    main(**vars(parser.parse_args()))
