"""Copies of a task's folders with faults planted in them. A planted file's name says what it is."""

import io
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

JUNK, COPY, SWAPPED = "zz-junk", "zz-copy", "swapped"
Spoiler = Callable[[Image.Image, np.random.Generator], Image.Image]


def images_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def _flat(
    image: Image.Image, level: float | np.ndarray, grain: float, rng: np.random.Generator
) -> Image.Image:
    values = level + grain * rng.standard_normal((image.height, image.width))
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))


def _empty(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """A bright field with nothing in it: unevenly lit, with a little grain."""
    down, across = np.ogrid[-1 : 1 : image.height * 1j, -1 : 1 : image.width * 1j]
    shade = (down - rng.uniform(-1, 1)) ** 2 + (across - rng.uniform(-1, 1)) ** 2
    level = rng.uniform(240, 256) - rng.uniform(2, 25) * shade / shade.max()
    return _flat(image, level, rng.uniform(0, 3), rng)


def _noise(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    bands = (image.height, image.width, 3)[: rng.integers(2, 4)]
    return Image.fromarray(rng.integers(256, size=bands, dtype=np.uint8))


def _black(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    if rng.random() < 0.5:
        return _flat(image, rng.uniform(0, 8), rng.uniform(0, 3), rng)
    return image.point([round(level * 0.03) for level in range(256)] * 3)


def _blurred(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(max(image.size) * rng.uniform(0.025, 0.06)))


def _resized(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    factor = rng.choice([0.5, 0.6, 0.75, 1.5])
    return image.resize((round(factor * image.width), round(factor * image.height)))


def _recompressed(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    image.save(buffer := io.BytesIO(), "JPEG", quality=int(rng.integers(25, 70)))
    return Image.open(buffer)


def _cropped(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    left, top, right, bottom = rng.uniform(0, 0.08, 4) * [*image.size, *image.size]
    return image.crop((left, top, image.width - right, image.height - bottom))


FLAWS: dict[str, Spoiler] = {
    "blank": lambda image, rng: _flat(image, rng.choice([255, 240, 128]), rng.choice([0, 2]), rng),
    "empty": _empty,
    "black": _black,
    "blurred": _blurred,
    "noise": _noise,
    "foreign": lambda image, _: image,
}
COPIES: dict[str, Spoiler] = {
    "resized": _resized,
    "recompressed": _recompressed,
    "cropped": _cropped,
    "all": lambda image, rng: _recompressed(_resized(_cropped(image, rng), rng), rng),
}


def with_junk(pile: Path, foreign: Path, out: Path, share: float, seed: int = 0) -> None:
    """`share` of the result is junk, a sixth of that from the images in `foreign`."""
    rng, own, others = np.random.default_rng(seed), images_in(pile), images_in(foreign)
    shutil.copytree(pile, out)
    (out / JUNK).mkdir()
    for number in range(round(len(own) * share / (1 - share))):
        kind = list(FLAWS)[number % len(FLAWS)]
        pool = others if kind == "foreign" else own
        image = FLAWS[kind](Image.open(pool[rng.integers(len(pool))]).convert("RGB"), rng)
        image.save(out / JUNK / f"{kind}-{number}.jpg", quality=90)


def with_copies(source: Path, pile: Path, out: Path, share: float, seed: int = 0) -> None:
    """A fifth of them are of labelled images. Each is at `COPY/KIND/SIDE/` and its twin's path."""
    rng, count = np.random.default_rng(seed), round(share * len(images_in(pile)))
    shutil.copytree(pile, out)
    for side, folder, some in (
        ("source", source, count // 5),
        ("target", pile, count - count // 5),
    ):
        files = images_in(folder)
        for number, row in enumerate(rng.permutation(len(files))[:some]):
            kind = list(COPIES)[number % len(COPIES)]
            path = out / COPY / kind / side / files[row].relative_to(folder)
            path.parent.mkdir(parents=True, exist_ok=True)
            COPIES[kind](Image.open(files[row]).convert("RGB"), rng).save(path, quality=90)


def with_swaps(source: Path, out: Path, share: float, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    shutil.copytree(source, out)
    files, classes = images_in(out), sorted(out.iterdir())
    for number, row in enumerate(rng.permutation(len(files))[: round(share * len(files))]):
        others = [folder for folder in classes if folder != files[row].parent]
        files[row].rename(others[rng.integers(len(others))] / f"{SWAPPED}-{number}.png")
