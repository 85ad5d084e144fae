"""The model card. It names no file, folder or reviewer."""

import re
from importlib.resources import files
from pathlib import Path

import jinja2
import numpy as np

import cdad
from cdad.encode.backbones.weights import ALIASES
from cdad.export.onnx.small import Student
from cdad.project.model_files import SEEKS
from cdad.project.sorting import Sorting
from cdad.project.store import Project
from cdad.project.table import category_sizes, counted_rows
from cdad.queries import quality
from cdad.queries.counting.categories import category_quality

_LICENCES = dict.fromkeys(ALIASES.values(), "Apache 2.0")


def card(
    project: Project, sorting: Sorting, ids: list[int], size: int, student: Student | None
) -> str:
    measured = category_quality(sorting, counted_rows(project, sorting)).dropna().to_dict("index")
    sizes = category_sizes(project, sorting)
    own = filter(None, map(project.manifest.get, ("backbone", "companion")))
    template = files(__package__).joinpath("card.md.j2").read_text(encoding="utf-8")
    environment = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"text": _as_text, "percent": "{:.0%}".format, "count": "{:,}".format}
    return environment.from_string(template).render(
        version=cdad.__version__,
        megabytes=round(size / 1e6),
        student=student,
        categories=[
            {
                "name": sorting.category(id_).name,
                "labelled": int(np.sum(sorting.source == id_)),
                "sorted": sizes.get(id_, 0),
                "measured": measured.get(id_),
            }
            for id_ in ids
        ],
        labelled=int(np.sum(sorting.source >= 0)),
        sorted=len(sorting.labels) + len(sorting.earlier),
        checked=int(sorting.checked.sum()),
        quality=quality.review(project, sorting),
        backbones={
            Path(name).name if Path(name).is_absolute() else name: _LICENCES.get(name)
            for name in ([student.backbone] if student else own)
        },
        seeks_subjects=project.manifest.get(SEEKS),
    )


def _as_text(name: str) -> str:
    """So that Markdown shows it as it is."""
    return re.sub(r"([\\`*_\[\]<>|&~!$])", r"\\\1", " ".join(name.split()))
