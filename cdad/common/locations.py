"""Where this process runs: its bundled files, the user's folders, and how it was started."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parents[1]
# A wheel carries configs/ and assets/ inside the package; a checkout has them beside it.
_BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent
CONFIGS = _BUNDLED / "configs"
DEMO_SOURCE = _BUNDLED / "assets" / "demo" / "source"
DEMO_TARGET = _BUNDLED / "assets" / "demo" / "target"
VOCABULARY = _BUNDLED / "assets" / "vocabulary"


def cache_folder() -> Path:
    home = os.environ.get("CDAD_HOME")
    return absolute(home) / "cache" if home else platformdirs.user_cache_path("cdad")


def data_folder() -> Path:
    home = os.environ.get("CDAD_HOME")
    return absolute(home) if home else platformdirs.user_data_path("cdad")


def absolute(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def on_space() -> bool:
    return bool(os.environ.get("SPACE_ID"))


def under_torchrun() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ


def is_helper() -> bool:
    return under_torchrun() and int(os.environ["RANK"]) > 0
