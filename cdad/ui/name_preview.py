"""Before a run: the images of a sample that each expected name fits best."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial

import numpy as np
from PIL import Image
from typing_extensions import TypedDict

from cdad.common.errors import CdadError
from cdad.intake.inputs import Part, open_parts
from cdad.intake.pixels.decode import square, thumbnail
from cdad.intake.pixels.formats import Unreadable
from cdad.intake.scan import Picture, digest_of
from cdad.model.naming import LEAST_RELIABLE, zero_shot_scores
from cdad.queries import seeing
from cdad.queries.overview import data_url
from cdad.queries.search import READER
from cdad.settings import Config
from cdad.ui.preview import first_picture, items_of

MOST_NAMES = 40
_SAMPLE, _SIDE, _SHOWN = 64, 224, 4


class NamedPictures(TypedDict):
    name: str
    samples: list[str]  # Empty if every image fits another name better.


class NamePreview(TypedDict):
    names: list[NamedPictures]
    sampled: int
    doubtful: bool  # Whether the names seem to mean nothing to the backbone.


def preview_names(parts: Sequence[Part], config: Config) -> NamePreview:
    from cdad.encode.backbones.text import sentence_vectors
    from cdad.pipeline.words import in_words

    if not (names := list(config.classes[:MOST_NAMES])):
        raise CdadError("Type the categories that you expect first.")
    images = _sample(parts, config)
    embeddings = np.stack([_embedding(image.tobytes(), config.device) for image in images])
    words = [in_words(name) or name for name in names] + ["thing"] * (len(names) == 1)
    cosines = embeddings @ sentence_vectors(READER, words, config.prompt).T
    scores, trust = zero_shot_scores(cosines, embeddings)

    def best(column: int) -> list[str]:
        rows = np.argsort(-scores[:, column])
        rows = rows[scores[rows].argmax(axis=1) == column][:_SHOWN]
        return [data_url(thumbnail(images[row], 128)) for row in rows]

    return {
        "names": [{"name": name, "samples": best(column)} for column, name in enumerate(names)],
        "sampled": len(images),
        "doubtful": trust < LEAST_RELIABLE and len(images) >= 3 * len(names),
    }


def _sample(parts: Sequence[Part], config: Config) -> list[Image.Image]:
    images = []
    with open_parts(parts, config.limits, labelled=False) as joined:
        items = items_of(joined.listing, sorted(joined.listing.entries, key=lambda e: e.path))
        for row in np.random.default_rng(0).permutation(len(items))[:_SAMPLE]:
            with suppress(Unreadable):
                entry, box = items[row]
                for image in first_picture(entry, box, config.limits, [], _SIDE):
                    images.append(Image.fromarray(square(image, _SIDE).transpose(1, 2, 0)))
    if not images:
        raise CdadError("None of the sampled files is a readable image.")
    return images


@lru_cache(maxsize=2 * _SAMPLE)
def _embedding(pixels: bytes, device: str) -> np.ndarray:
    """Remembered, since people try several sentences on the same images."""
    image = Image.frombytes("RGB", (_SIDE, _SIDE), pixels)
    picture = Picture(digest_of(pixels), "", partial(square, image))
    return seeing.untrained_encoder(READER, device).embed([picture]).before[0]
