"""Find the masks that data sets keep with their images, which are neither classes nor examples."""

import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from PIL import Image

from cdad.intake.containers.entries import Entry
from cdad.intake.layouts.folders import words_of

MASK = "a mask, and no example of a class"
_SURE = r"masks?|ground ?truths?|segmentations?|segmaps?|trimaps?"
_MASK = re.compile(
    rf"\b({_SURE}|gts?|segs?|alphas?|mattes?|annotations?|annos?|label ?(map|id)?s?|lbl"
    r"|instances?|manual)\b"
)
_IMAGES = re.compile(r"(.* )?(images?|imgs?|jpegimages)")
_SAMPLES, _SIDE = 5, 64


def find_masks(images: Mapping[str, Entry], most_pixels: int) -> set[str]:
    """A name alone does not do, since `mask` and `no_mask` are two classes of faces."""
    groups: dict[str, list[str]] = defaultdict(list)
    for path in sorted(images):
        groups[_mark_of(path)].append(path)

    def look_like_masks(paths: list[str]) -> bool:
        sample = paths[:: -(-len(paths) // _SAMPLES)]
        return 2 * sum(_is_flat(images[path], most_pixels) for path in sample) > len(sample)

    places: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for mark, paths in groups.items() if len(groups) > 1 else ():
        for folder, stem in map(_folder_and_stem, paths):
            places[mark][_key(stem)].add(folder)
    masks = set()
    for mark in set(places) - {""}:
        # The images have no mark, unless all lie in a folder with one, such as "face masks".
        plain = "" if "" in groups else max(set(groups) - {mark}, key=lambda m: (len(groups[m]), m))
        paths = groups[mark]
        paired = 2 * sum(_lies_with_its_image(path, places[plain]) for path in paths) > len(paths)
        if (paired and not plain and re.search(_SURE, mark)) or (
            look_like_masks(paths) and (paired or not look_like_masks(groups[plain]))
        ):
            masks.update(paths)
    return masks


def _mark_of(path: str) -> str:
    folder, stem = _folder_and_stem(path)
    return found[0] if (found := _MASK.search(words_of(stem))) else _mark_of_folder(folder)


@lru_cache(maxsize=64)
def _mark_of_folder(folder: str) -> str:
    names = map(words_of, reversed(folder.split("/")))
    return next((f"{name}/" for name in names if _MASK.search(name)), "")


def _folder_and_stem(path: str) -> tuple[str, str]:
    folder, name = posixpath.split(path)
    return folder, posixpath.splitext(name)[0]


def _key(stem: str) -> str:
    """What an image's name and its mask's have in common."""
    words = _MASK.sub("", words_of(stem, digits=True)).split()
    return " ".join(word for word in words if not _IMAGES.fullmatch(word))


def _lies_with_its_image(path: str, folders_of: Mapping[str, set[str]]) -> bool:
    """In one folder, or in a folder below it, or in `masks` where the image is in `images`."""
    folder, stem = _folder_and_stem(path)
    key = _key(stem)
    # The second mask of 7.png is 7_mask_1.png.
    twins = folders_of.get(key) or folders_of.get(key.rpartition(" ")[0]) or set()
    if folder in twins or ("/" in folder and posixpath.dirname(folder) in twins):
        return True
    parts = folder.split("/")
    for twin in twins:
        differing = [(a, b) for a, b in zip(parts, twin.split("/"), strict=False) if a != b]
        if len(differing) == 1 and _IMAGES.fullmatch(words_of(differing[0][1])):
            return True
    return False


def _is_flat(entry: Entry, most_pixels: int) -> bool:
    """A few levels of grey, or a few colours with black among them."""
    try:
        with Image.open(io.BytesIO(entry.read())) as image:
            if image.width * image.height > most_pixels:
                return False
            small = image.resize((_SIDE, _SIDE), Image.Resampling.NEAREST).convert("RGB")
    except Exception:  # The scan says what is wrong with it.
        return False
    # A JPEG's noise must not count as further colours.
    pixels = np.asarray(small).reshape(-1, 3) // (16 if image.format == "JPEG" else 1)
    colours, counts = np.unique(pixels, axis=0, return_counts=True)
    commonest = np.argsort(-counts)[: 3 if image.format == "JPEG" else 24]
    colours = colours[commonest]
    is_plain = (colours == colours[:, :1]).all() or not colours.any(axis=1).all()
    return bool(is_plain and counts[commonest].sum() >= 0.93 * len(pixels))
