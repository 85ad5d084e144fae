"""The options that commands share, and the settings that they come to."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from cdad.common.errors import CdadError
from cdad.common.text_files import as_text
from cdad.common.words import split_words

if TYPE_CHECKING:
    from cdad.settings.config import Config

Folders = Annotated[
    list[Path],
    Argument(
        metavar="[SOURCE] TARGET",
        help="Labelled images, with class folders or a table, if you have any. Then the images "
        "to sort. Each is a folder or archive.",
    ),
]
Target = Annotated[Path, Argument(help="Images to sort: a folder, archive or Parquet file.")]
RunPath = Annotated[Path, Argument(help="A finished run's folder.")]
Out = Annotated[Path, Option(help="A new or empty folder for the run.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a run that is already in --out.")]
Preset = Annotated[
    str | None,
    Option("--config", help="default, thorough, quick, paper or a YAML file. On a GPU, thorough."),
]
Changes = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")
]
BackboneName = Annotated[
    str | None,
    Option(help="siglip-base, dinov2-small, dinov2-base, dino-base, a Hub name or a folder."),
]
Clusters = Annotated[int | None, Option(help="All categories in the target, known and new.")]
Seed = Annotated[int | None, Option(help="The same seed gives the same result.")]
Device = Annotated[str | None, Option(help="auto, cpu, cuda or mps.")]
WordFile = Annotated[Path | None, Option(help="Candidate names: one a line, a CSV or a JSON list.")]

LabelFile = Annotated[
    Path | None, Option(help="SOURCE's labels: a CSV, workbook, JSON or Parquet.")
]
MetadataFile = Annotated[
    Path | None, Option(help="A table about TARGET's images, such as each one's station.")
]
AtLevel = Annotated[Literal["category", "group"], Option(help="A group is then one category.")]
ZipEncoding = Annotated[str | None, Option(help="Of a ZIP's file names, such as cp932 or cp866.")]


def resolve_settings(
    preset: str | None, changes: list[str] | None, chosen: dict[str, Any]
) -> "Config":
    from cdad.settings.config import load_config, parse_assignments

    config = load_config(preset or "default").updated(parse_assignments(changes or []))
    return config.updated({key: value for key, value in chosen.items() if value is not None})


def read_words(path: Path, encoding: str | None = None) -> list[str]:
    words = split_words(as_text(path.read_bytes(), str(path), encoding), str(path))
    if not words:
        raise CdadError(f"{path} holds no words.")
    return words
