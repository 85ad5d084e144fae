"""Read a labelled data set, split it into tasks, and make those more like real piles of images."""

import io
import itertools
import pickle
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image, ImageEnhance

from cdad.common.errors import CdadError
from cdad.intake.containers.entries import Entry
from cdad.intake.containers.listing import open_listing
from cdad.intake.layouts.folders import folder_classes
from cdad.settings import load_config

Domain = dict[str, list[Entry]]  # Class -> its images.
ONE_DOMAIN = "all"
ROOMY_LIMITS = load_config({"limits.files": 20_000_000}).limits
_CIFAR_PIXELS = 3 * 32 * 32
T = TypeVar("T")
_READY = ("source", "target")  # The folders of a task that is already split.


@contextmanager
def open_dataset(root: Path) -> Iterator[dict[str, Domain]]:
    if batches := sorted(
        [*root.glob("data_batch_*"), *root.glob("train.bin"), *_pickled_100(root)]
    ):
        yield {ONE_DOMAIN: _cifar(batches)}
        return
    with open_listing(root, ROOMY_LIMITS) as listing:
        entries = sorted(listing.entries, key=lambda entry: entry.path)
        # Index files lie beside the folders, so the usual depth tells the layout.
        has_domains = bool(entries) and np.median([e.path.count("/") for e in entries]) >= 2
        members = defaultdict(list)
        for entry in entries:
            members[entry.path.split("/")[0] if has_domains else ONE_DOMAIN].append(entry)
        domains = {name: found for name in members if (found := _by_class(members[name]))}
        if not domains:
            raise CdadError(f"{root} is not a <domain>/<class>/<image> or <class>/<image> tree.")
        yield domains


def _by_class(entries: list[Entry]) -> Domain:
    """The domain's own folder is passed over, as is Office-31's `images` inside it."""
    domain: Domain = defaultdict(list)
    for entry, name in zip(entries, folder_classes([e.path for e in entries]), strict=True):
        if name is not None:
            domain[name].append(entry)
    return dict(domain) if len(domain) > 1 else {}


def _pickled_100(root: Path) -> list[Path]:
    return [root / "train"] if (root / "train").is_file() else []


def _cifar(batches: list[Path]) -> Domain:
    """The training split of CIFAR-10 or CIFAR-100, in its binary or its Python version."""
    domain: Domain = defaultdict(list)
    for batch in batches:
        if batch.suffix == ".bin":
            header = 2 if batch.stem == "train" else 1  # CIFAR-100 has a coarse label first.
            records = np.fromfile(batch, np.uint8).reshape(-1, header + _CIFAR_PIXELS)
            labels, pixels = records[:, header - 1], records[:, header:]
        else:
            fields = _ArraysOnly(io.BytesIO(batch.read_bytes()), encoding="latin1").load()
            labels, pixels = fields.get("fine_labels") or fields["labels"], fields["data"]
        for number, (label, image) in enumerate(zip(labels, pixels, strict=True)):
            entry = Entry(f"{batch.stem}-{number}.png", _CIFAR_PIXELS, partial(_png, image))
            domain[f"class_{label:02}"].append(entry)
    return dict(domain)


class _ArraysOnly(pickle.Unpickler):
    """CIFAR's Python version is a pickle. This reads its arrays, and runs nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        array = module.split(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype")
        if not array and (module, name) != ("_codecs", "encode"):
            raise CdadError(f"This is not a CIFAR batch: it asks for {module}.{name}.")
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)


def _png(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels.reshape(3, 32, 32).transpose(1, 2, 0)).save(buffer, "PNG")
    return buffer.getvalue()


@dataclass(frozen=True)
class Problem:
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

    def tasks(self, domains: dict[str, Domain]) -> list[Problem]:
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
                Problem(source_name, target_name, source, target, others[-1] if others else {})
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


Scenario = Callable[[Problem], Problem]
_BURSTS = 10
_BURST_LENGTH = 10


def _absent(task: Problem) -> Problem:
    gone = shuffled(list(task.source))[: max(1, round(len(task.source) / 3))]
    return replace(task, target={c: images for c, images in task.target.items() if c not in gone})


def _long_tail(task: Problem) -> Problem:
    head = np.median([len(images) for images in task.target.values()])
    sizes = np.geomspace(head, head / 10, len(task.target)).round().clip(min=1).astype(int)
    kept = zip(shuffled(list(task.target)), sizes, strict=True)
    return replace(task, target={name: task.target[name][:size] for name, size in kept})


def _shots(count: int, task: Problem) -> Problem:
    return replace(task, source={name: images[:count] for name, images in task.source.items()})


def _two_known(task: Problem) -> Problem:
    return replace(
        task, source={name: task.source[name] for name in shuffled(list(task.source))[:2]}
    )


def _small_pile(task: Problem) -> Problem:
    """Sixty images: three known classes, and three new ones."""
    names = shuffled(list(task.target))
    kept = [n for n in names if n in task.source][:3] + [n for n in names if n not in task.source][
        :3
    ]
    return replace(task, target={name: task.target[name][:10] for name in kept})


def _mixed_styles(task: Problem) -> Problem:
    """With only two domains, half of the source's images become the second style."""
    source, second = task.source, task.other_style
    if not second:
        second = {name: images[len(images) // 2 :] for name, images in source.items()}
        source = {name: images[: len(images) // 2] for name, images in source.items()}
    target = {name: images + second.get(name, []) for name, images in task.target.items()}
    return replace(task, source=source, target=target)


def _bursts(task: Problem) -> Problem:
    target = {name: list(images) for name, images in task.target.items()}
    names = shuffled(list(target))
    for burst in range(_BURSTS):
        images = target[names[burst % len(names)]]
        first = images[burst // len(names)]
        images += [Entry(first.path, 1, partial(_reshot, first, n)) for n in range(_BURST_LENGTH)]
    return replace(task, target=target)


def _reshot(entry: Entry, number: int) -> bytes:
    rng = np.random.default_rng(number)
    image = Image.open(io.BytesIO(entry.read())).convert("RGB")
    left, top, right, bottom = rng.uniform(0, 0.05, 4) * (image.size * 2)
    image = image.crop((left, top, image.width - right, image.height - bottom))
    buffer = io.BytesIO()
    ImageEnhance.Brightness(image).enhance(rng.uniform(0.92, 1.08)).save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def _code_names(task: Problem) -> Problem:
    code = {name: f"c{number:02}" for number, name in enumerate(shuffled(list(task.source)), 1)}
    return replace(
        task,
        source={code[name]: images for name, images in task.source.items()},
        target={code.get(name, name): images for name, images in task.target.items()},
    )


def _openness(share: float, task: Problem) -> Problem:
    """Fewer classes are labelled or, if the source has too few for that, fewer are new."""
    known = max(2, round(len(task.target) * (1 - share)))
    if known <= len(task.source):
        return replace(task, source=dict(list(task.source.items())[:known]))
    new = [name for name in task.target if name not in task.source]
    kept = [*task.source, *new[: round(len(task.source) * share / (1 - share))]]
    return replace(task, target={name: task.target[name] for name in kept if name in task.target})


STRESS: dict[str, Scenario] = {
    "ordinary": lambda task: task,
    "a third of the known absent": _absent,
    "nothing new": partial(_openness, 0),
    "10:1 long tail": _long_tail,
    "five labelled a class": partial(_shots, 5),
    "one labelled a class": partial(_shots, 1),
    "two labelled classes": _two_known,
    "a pile of 60": _small_pile,
    "two styles mixed": _mixed_styles,
    "bursts": _bursts,
    "folders named c01": _code_names,
}
OPENNESS: dict[str, Scenario] = {f"{n}% new": partial(_openness, n / 100) for n in (20, 40, 60, 80)}
SCENARIOS = STRESS | OPENNESS
