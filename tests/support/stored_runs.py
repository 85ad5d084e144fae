"""What users have on disk: `stored/format-N.zip` was written by the release with that format.

Each holds the page's `runs` folder, with an uploaded run and a later batch of it. Both were edited,
and from format 2 on the run was also trained again and spot-checked. In format 3 the run has
metadata, a group and a named reviewer's edit, and the batch is a project that `apply` made with
`out`, which was served in place. Each of those two was given an upload and a link.
`said.json` is what that release made of them. They are never written again.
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
_BACKBONE_THEN, _SERVED_THEN = "/tmp/cdad/tiny", "/tmp/cdad/home/projects/apart"


@dataclass(frozen=True)
class Stored:
    path: Path
    job: str
    tables: list[pd.DataFrame]  # One for each revision, newest first.
    reviewers: list[str | None]  # Who made each revision but the oldest.
    score: dict[str, float]  # Of the oldest.
    interval: dict[str, float]
    # The categories and embeddings of `target_files(1, first=900)` as its next batch, by path.
    next: dict[str, str]
    embeddings: dict[str, list[float]]
    history: list[list[str]] | None  # Reviewer and action.
    link: str | None


def unpack(version: int, home: Path, backbone: str) -> dict[str, Stored]:
    """The "first" run and its "batch", in `home`, with the tiny backbone at its present place."""
    places = {_BACKBONE_THEN: backbone, _SERVED_THEN: str(home / "projects" / "apart")}
    with zipfile.ZipFile(_STORED / f"format-{version}.zip") as archive:
        said = json.loads(archive.read("said.json"))
        for name in set(archive.namelist()) - {"said.json"}:
            file = Path(archive.extract(name, home))
            for then, now in places.items() if file.suffix == ".json" else ():
                file.write_text(file.read_text().replace(json.dumps(then), json.dumps(now)))
    return {
        name: Stored(
            home / run.get("folder", f"runs/{run['job']}/run"),
            run["job"],
            [pd.read_csv(io.StringIO(text), keep_default_na=False) for text in run["revisions"]],
            run.get("reviewers", [None] * (len(run["revisions"]) - 1)),
            run["score"],
            run.get("interval", {}),
            run["next"],
            run["embeddings"],
            run.get("history"),
            run.get("link"),
        )
        for name, run in said.items()
    }
