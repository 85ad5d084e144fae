"""Begin a project, and give it the batches that were read."""

from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cdad
from cdad.intake.containers.listing import without_archive_ending
from cdad.intake.scan import Side
from cdad.project.batches import Details, Location, NewBatch, Role, usable_name
from cdad.project.metadata import columns_of
from cdad.project.store import Project
from cdad.settings.config import Config

_PACKAGES = ("torch", "timm", "numpy", "scikit-learn", "umap-learn", "pillow")


def create_project(draft: Path, config: Config, facts: dict[str, Any]) -> Project:
    manifest = {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": config.seed,
        "config": config.model_dump(),
        "packages": {"cdad": cdad.__version__} | {name: version(name) for name in _PACKAGES},
    }
    return Project.create(draft, facts | manifest)


def name_of(place: Path) -> str:
    return usable_name(without_archive_ending(place.name))


def details_of(place: Path, project: Path, config: Config, **more: Any) -> Details:
    location, encoding = Location.of(place, project), config.input.zip_encoding
    return Details(location=location, zip_encoding=encoding, **more)


def store_side(side: Side, role: Role, name: str, details: Details, project: Path) -> NewBatch:
    files, digests = [p.path for p in side.pictures], [p.file_digest for p in side.pictures]
    details = replace(details, scales=side.scales)
    cuts = {picture.path: picture.cut for picture in side.pictures if picture.cut}
    about = details, side.skipped, columns_of(side), cuts
    return NewBatch(role, name, files, digests, side.thumbnails, *about).store(project)
