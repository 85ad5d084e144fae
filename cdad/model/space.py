"""The fitted map from an image's embeddings to the unit features in which images are compared."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cdad.model.arrays import Array, like, namespace, with_column
from cdad.model.embeddings import Blocks, Domain, Embeddings, backbone_of
from cdad.model.geometry import unit
from cdad.model.vocabulary import Vocabulary

_UNTRAINED = "untrained_"  # Before the stored names of that space's arrays.


@dataclass(frozen=True)
class Transform:
    """What is done to a feature block, or to the joined ones: project, centre and normalise."""

    projection: np.ndarray  # [D, d], or [D] factors for the columns.
    source_origin: np.ndarray  # [d]
    target_origins: np.ndarray  # [subdomains, d]
    weight: float = 1  # Its share of each cosine.
    lift: float = 0  # One more, constant coordinate, which keeps the distance from the origin.

    def features(self, rows: Array, subdomains: Array | None) -> Array:
        """Unit rows. `subdomains` is None for the source."""
        if subdomains is None:
            origins = like(rows, self.source_origin)
        else:
            origins = like(rows, self.target_origins)[subdomains]
        projection = like(rows, self.projection)
        centred = (rows @ projection if projection.ndim > 1 else rows * projection) - origins
        return unit(with_column(centred, self.lift) if self.lift else centred)


@dataclass(frozen=True)
class Space:
    """The transforms of all feature blocks, whose results are joined side by side."""

    transforms: Mapping[str, Transform]
    subdomains: np.ndarray  # [subdomains, D]: the mean of each within the target, in block one.
    joint: Transform | None = None  # From the joined blocks to their whitened principal axes.
    vocabulary: Vocabulary | None = None
    # After training, the space from before it is one more block, with the weight that is left.
    untrained: "Space | None" = None

    def features(
        self, embeddings: Embeddings, domain: Domain, dtype: DTypeLike = np.float32
    ) -> np.ndarray:
        """Unit rows. They are filled in place, since joining batches takes the memory twice."""
        features, start = np.empty(0), 0
        for batch in embeddings.batches():
            part = self.of_batch(batch, domain)
            if not start:
                features = np.empty((len(embeddings), part.shape[1]), dtype)
            features[start : start + len(part)], start = part, start + len(part)
        return features

    def of_batch(self, batch: Embeddings, domain: Domain) -> Array:
        """As `features`, for a few rows, which may be tensors."""
        untrained = self.untrained and self.untrained.of_batch(batch.untrained(), domain)
        return self.transform(batch.blocks(self.vocabulary, domain), domain, untrained)

    def transform(self, blocks: Blocks, domain: Domain, untrained: Array = None) -> Array:
        """From the feature blocks of a few rows, and their features in the `untrained` space."""
        first = blocks[next(iter(self.transforms))]
        subdomains = nearest_subdomain(first, self.subdomains) if domain == "target" else None
        parts = [
            transform.features(blocks[name], subdomains) * float(transform.weight) ** 0.5
            for name, transform in self.transforms.items()
            if transform.weight
        ]
        if untrained is not None:
            parts.append(untrained * float(1 - sum(self.weights().values())) ** 0.5)
        joined = namespace(first).concat(parts, axis=1)
        return self.joint.features(joined, subdomains) if self.joint else joined

    def weights(self) -> dict[str, float]:
        return {name: transform.weight for name, transform in self.transforms.items()}

    def backbones(self) -> set[str]:
        """Those whose blocks it takes."""
        own = set(map(backbone_of, self.transforms))
        return own | self.untrained.backbones() if self.untrained else own

    def to_arrays(self) -> dict[str, Any]:
        """All of it as named arrays, for a file that holds no pickle."""
        parts: dict[str, Any] = {f"block{n}": t for n, t in enumerate(self.transforms.values())}
        parts |= {"joint": self.joint, "vocabulary": self.vocabulary}
        inner = self.untrained.to_arrays() if self.untrained else {}
        arrays = {_UNTRAINED + name: value for name, value in inner.items()}
        arrays |= {"views": list(self.transforms), "styles": self.subdomains}
        return arrays | {
            _stored_name(prefix, name): value
            for prefix, part in parts.items()
            if part
            for name, value in vars(part).items()
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Space":
        def read(kind: Any, prefix: str) -> Any:
            stored = {field.name: _stored_name(prefix, field.name) for field in fields(kind)}
            values = {name: arrays[key] for name, key in stored.items() if key in arrays}
            return (
                kind(**{n: v if v.ndim else v.item() for n, v in values.items()})
                if values
                else None
            )

        names, subdomains = arrays["views"].tolist(), arrays["styles"]
        transforms = {name: read(Transform, f"block{n}") for n, name in enumerate(names)}
        joint = read(Transform, "joint")
        if (axes := arrays.get("reduction")) is not None:  # Up to format 3, it was only cut.
            origins = np.zeros((len(subdomains), axes.shape[1]), np.float32)
            joint = Transform(axes, origins[0], origins)
        inner = {n.removeprefix(_UNTRAINED): arrays[n] for n in arrays if n.startswith(_UNTRAINED)}
        untrained = cls.from_arrays(inner) if inner else None
        return cls(transforms, subdomains, joint, read(Vocabulary, "vocabulary"), untrained)


def nearest_subdomain(rows: Array, means: np.ndarray) -> Array:
    """For each row, the number of the closest of these means."""
    centre = means.mean(axis=0, dtype=float)
    offsets = means - centre
    products = (rows - like(rows, centre)) @ like(rows, offsets.T)
    return (products - like(rows, np.square(offsets).sum(axis=1) / 2)).argmax(axis=1)


def _stored_name(prefix: str, field: str) -> str:
    in_files = {"source_origin": "labelled_origin", "target_origins": "pile_origins"}
    return f"{prefix}_{in_files.get(field, field)}"
