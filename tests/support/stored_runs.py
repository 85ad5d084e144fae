"""What users have on disk: `stored/format-N.zip` was written by the release with that format.

Each holds the page's `runs` folder, with an uploaded run and a later batch of it. Both were edited,
and format 2's run was also taught, trained again and spot-checked. `said.json` is what that release
made of them. They are never written again.
"""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from helpers import ROOT

_STORED = ROOT / "tests" / "stored"
FORMATS = sorted(int(file.stem.removeprefix("format-")) for file in _STORED.glob("format-*.zip"))
_BACKBONE_THEN = json.dumps("/tmp/cdad/tiny").encode()


@dataclass(frozen=True)
class Stored:
    path: Path
    tables: list[pd.DataFrame]  # One for each revision, newest first.
    score: dict[str, float]  # Of the oldest.
    interval: dict[str, float]
    # The categories and embeddings of `target_files(1, first=900)` as its next batch, by path.
    next: dict[str, str]
    embeddings: dict[str, list[float]]


def unpack(version: int, home: Path, backbone: str) -> dict[str, Stored]:
    """The "first" run and its "batch", in `home`, with the tiny backbone at its present place."""
    with zipfile.ZipFile(_STORED / f"format-{version}.zip") as archive:
        said = json.loads(archive.read("said.json"))
        for name in set(archive.namelist()) - {"said.json"}:
            file = Path(archive.extract(name, home))
            if file.suffix == ".json":
                moved = file.read_bytes().replace(_BACKBONE_THEN, json.dumps(backbone).encode())
                file.write_bytes(moved)
    return {
        name: Stored(
            home / "runs" / run["job"] / "run",
            [pd.read_csv(io.StringIO(text), keep_default_na=False) for text in run["revisions"]],
            run["score"],
            run.get("interval", {}),
            run["next"],
            run["embeddings"],
        )
        for name, run in said.items()
    }
