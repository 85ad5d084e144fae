"""Fit the model's four nets on tasks that are drawn from public data sets.

    OMP_NUM_THREADS=1 python -m benchmarks.fit DATA WORK

DATA holds the downloaded sets of `data_sets.yaml`. WORK keeps their features, the drawn tasks and
the nets of each fold, for `benchmarks.score`. The nets that were fitted on all sets go into the
package, with a record of what their inputs meant.
"""

import argparse
import json
import math
import pickle
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed

from benchmarks.data_sets import MADE_UP, MANIFEST, DataSets
from benchmarks.descent import chooser
from benchmarks.examples import Examples, Recorder
from benchmarks.net_inputs import RECORD, summary
from benchmarks.simulation import Episode
from cdad.model.net import FOLDER, Net, Nets, read_nets

T = TypeVar("T")
Recorded = dict[str, dict[str, list[Examples]]]  # By data set, and by net.
_TASKS, _MADE_UP_TASKS = 36, 1200
_MADE_UP_WORTH = 0.25  # Of such a task, beside one of images.
_GIVEN, _TRAINED = 3, 6  # Copies of the task as it is given, beside the drawn tasks.
_ROUNDS = (0.15, 0.3, 1)  # The share of the tasks on which the nets are recorded, and fitted again.
_MEMBERS, _FEWEST_STEPS = 3, 40
_STAGES = {"teach": 0.25, "correct": 0.4, "batches": 0.6}
_SETTINGS: dict[str, dict[str, Any]] = {
    "merge": {"units": 40, "decay": 7e-5, "steps": 2500, "batch": 512, "jitter": 0.15},
    "link": {"units": 16, "decay": 3e-4, "steps": 800, "batch": 256, "jitter": 0.15},
    "place": {"units": 32, "decay": 3e-5, "steps": 2000, "batch": 256, "jitter": 0.1},
    "trust": {"units": 48, "decay": 3e-5, "steps": 4000, "batch": 512, "jitter": 0.25},
}


def in_parallel(work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    return Parallel(-1, max_nbytes=None)(delayed(work)(item) for item in items)


def kept(file: Path, make: Callable[[], T]) -> T:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pickle.dumps(make()))
    return pickle.loads(file.read_bytes())


def recorded(
    sets: DataSets, work: Path, nets: list[Nets], seed: int, share: float, effort: float
) -> Recorded:
    """Each set's tasks are clustered by the nets that have not seen it."""

    def examples(name: str) -> dict[str, list[Examples]]:
        own, count = (
            nets[sets.fold_of(name)],
            math.ceil(effort * (_MADE_UP_TASKS if name == MADE_UP else _TASKS)),
        )
        episodes = kept(
            work / "tasks" / f"{name}.pickle",
            lambda: [Episode.of(sets.drawn(name, n)) for n in range(count)],
        )
        recorder = Recorder(rng := np.random.default_rng([seed, *name.encode()]))
        if name != MADE_UP:
            episodes += [Episode.of(sets.with_words(sets.given(name)))] * _GIVEN
            trained = kept(work / "trained" / f"{name}.pickle", lambda: sets.trained(name))
            episodes += trained * _TRAINED
        for episode in episodes:
            if rng.random() < share or not recorder.examples["trust"]:
                stages = [stage for stage, odds in _STAGES.items() if rng.random() < odds]
                recorder.episode(episode, own, stages, _MADE_UP_WORTH if name == MADE_UP else 1)
            if name != MADE_UP and rng.random() < share / 2:
                other = episode.with_fewer_classes(rng) if rng.random() < 0.4 else episode
                recorder.episode(other.thinned(rng), own, [])
        return recorder.examples

    names = [MADE_UP, *sets.names]
    return dict(zip(names, in_parallel(examples, names), strict=True))


def fitted(
    sets: DataSets,
    nets: list[Nets],
    rounds: list[Recorded],
    which: Iterable[str],
    members: int,
    effort: float,
    **changes: Any,
) -> list[Nets]:
    def examples(net: str, fold: int) -> Examples:
        names = [MADE_UP, *(name for name in sets.names if sets.fold_of(name) != fold)]
        return Examples.joined(
            [part for recorded in rounds for name in names for part in recorded[name][net]]
        )

    for net in which:
        settings = _SETTINGS[net] | {"steps": _steps(_SETTINGS[net]["steps"], effort)} | changes
        jobs = ((examples(net, fold), settings) for fold in range(len(nets)))
        found = in_parallel(lambda job: chooser(job[0], **job[1], members=members), jobs)
        nets = [replace(old, **{net: new}) for old, new in zip(nets, found, strict=True)]
    return nets


def _steps(usual: int, effort: float) -> int:
    return max(round(effort * usual), _FEWEST_STEPS)


def first_guess() -> Nets:
    """Straight lines that sort well enough for their mistakes to be worth learning from."""

    def line(bias: float, slopes: dict[str, float]) -> Net:
        ends, none = np.full(len(slopes), 2.0), np.zeros(0)
        scaled = ends * list(slopes.values())
        return Net(
            tuple(slopes), -ends, ends, scaled, np.zeros((len(ends), 0)), none, none, np.array(bias)
        )

    return Nets(
        merge=line(1, {"across, beside classes": -4, "small gap": -3, "large gap": -3}),
        link=line(-4, {"cosine": 8, "margin over clusters": 6, "margin over classes": 4}),
        place=line(-1, {"centre": 12, "votes": 3, "home's answers for it": 10}),
        trust=line(0, {"margin": 8}),
    )


def ship(nets: Nets, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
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
        (out / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    (out / RECORD).write_text(summary(read_nets(out)).to_csv(lineterminator="\n"))


def main(
    data: Path, work: Path, manifest: Path = MANIFEST, out: Path = FOLDER, effort: float = 1
) -> None:
    """An `effort` below 1 takes that share of the tasks and of the steps."""
    sets, rounds = DataSets(data, work, manifest), list[Recorded]()
    sets.embed_all()
    nets = [first_guess()] * (sets.folds + 1)  # One without each fold, and last one on all sets.
    for seed, share in enumerate(_ROUNDS):
        rounds = [*rounds[-1:], recorded(sets, work, nets, seed, share, effort)]
        members = _MEMBERS if share == 1 else 1
        nets = fitted(sets, nets, rounds, ["merge", "link", "place"], members, effort)
        print(f"Round {seed + 1} of {len(_ROUNDS)} is done.", flush=True)
    # `trust` judges the others, so it waits until their decisions hardly change any more.
    rounds = [*rounds[-1:], recorded(sets, work, nets, len(_ROUNDS), 0.5, effort)]
    nets = fitted(sets, nets, rounds, ["merge", "place", "trust"], _MEMBERS, effort)
    (work / "nets.pickle").write_bytes(pickle.dumps(nets))
    ship(nets[-1], out)
    # The plainest rival of each net: a logistic regression on the same inputs.
    lines = fitted(sets, nets, rounds, _SETTINGS, 1, effort / 2, units=0)
    (work / "lines.pickle").write_bytes(pickle.dumps(lines))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--manifest", type=Path, default=MANIFEST)
    parser.add_argument("--out", type=Path, default=FOLDER, help="where the nets are written")
    parser.add_argument("--effort", type=float, default=1, help="the share of tasks and steps")
    main(**vars(parser.parse_args()))
