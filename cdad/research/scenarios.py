"""Ways to make a benchmark task look more like a real pile of images."""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image, ImageEnhance

from cdad.intake.containers.entries import Entry
from cdad.research.protocol import Task, shuffled

Scenario = Callable[[Task], Task]
_BURSTS = 10
_BURST_LENGTH = 10


def _absent(task: Task) -> Task:
    gone = shuffled(list(task.source))[: max(1, round(len(task.source) / 3))]
    return replace(task, target={c: images for c, images in task.target.items() if c not in gone})


def _long_tail(task: Task) -> Task:
    head = np.median([len(images) for images in task.target.values()])
    sizes = np.geomspace(head, head / 10, len(task.target)).round().clip(min=1).astype(int)
    kept = zip(shuffled(list(task.target)), sizes, strict=True)
    return replace(task, target={name: task.target[name][:size] for name, size in kept})


def _shots(count: int, task: Task) -> Task:
    return replace(task, source={name: images[:count] for name, images in task.source.items()})


def _two_known(task: Task) -> Task:
    return replace(
        task, source={name: task.source[name] for name in shuffled(list(task.source))[:2]}
    )


def _small_pile(task: Task) -> Task:
    """Sixty images: three known classes, and three new ones."""
    names = shuffled(list(task.target))
    kept = [n for n in names if n in task.source][:3] + [n for n in names if n not in task.source][
        :3
    ]
    return replace(task, target={name: task.target[name][:10] for name in kept})


def _mixed_styles(task: Task) -> Task:
    """With only two domains, half of the source's images become the second style."""
    source, second = task.source, task.other_style
    if not second:
        second = {name: images[len(images) // 2 :] for name, images in source.items()}
        source = {name: images[: len(images) // 2] for name, images in source.items()}
    target = {name: images + second.get(name, []) for name, images in task.target.items()}
    return replace(task, source=source, target=target)


def _bursts(task: Task) -> Task:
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


def _code_names(task: Task) -> Task:
    code = {name: f"c{number:02}" for number, name in enumerate(shuffled(list(task.source)), 1)}
    return replace(
        task,
        source={code[name]: images for name, images in task.source.items()},
        target={code.get(name, name): images for name, images in task.target.items()},
    )


def _openness(share: float, task: Task) -> Task:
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
