"""The page's calls for taking a result away."""

import secrets
from typing import Any

from cdad.errors import CdadError
from cdad.runs.export import FILE_NAMES, Choices, export
from cdad.runs.export.originals import MissingOriginals
from cdad.runs.folder import SKIPPED
from cdad.ui.refusal import Refusal
from cdad.ui.site import Place, Site

_DOWNLOAD_NAMES = FILE_NAMES | {
    "folders": "class-folders.zip",
    "imagefolder": "imagefolder.zip",
    "label-studio": "label-studio.zip",
    "fiftyone": "fiftyone.zip",
}


class ExportCalls:
    def __init__(self, site: Site, owner: str, run: str) -> None:
        self._site = site
        self._owner = owner
        self._job = site.job(owner, run)
        self._history = site.history(self._job)

    def download(
        self, format: str, choices: Choices | None = None, images: str | None = None
    ) -> dict[str, Any]:
        """A file for Gradio to serve, in a folder whose name cannot be guessed.

        `images` is the originals' new place. It is remembered once they have been found there.
        """
        run, job = self._history.folder, self._job
        folder = self._site.downloads / job.id / secrets.token_hex(16)
        if format == "skipped":
            folder.mkdir(parents=True)
            (folder / SKIPPED).write_bytes((run.path / SKIPPED).read_bytes())
            return {"path": str(folder / SKIPPED), "notes": []}
        if format not in _DOWNLOAD_NAMES:
            raise CdadError("There is no such format. Reload the page.")
        typed = images and self._site.locate(self._owner, Place(name=images, path=images)).location
        originals = typed or job.originals
        dest, sorting = folder / _DOWNLOAD_NAMES[format], self._history.current()
        try:
            path, notes = export(run, sorting, dest, format, originals, choices or Choices())
        except MissingOriginals as error:
            if typed and not error.every_one:
                job.found_originals(typed)
            raise self._missing(error) from error
        if typed:
            job.found_originals(typed)
        return {"path": str(path), "notes": notes}

    def _missing(self, error: MissingOriginals) -> Refusal:
        place = "the server" if self._site.public else error.place
        if error.every_one:
            return Refusal("missing", f"None of the original images is at {place}.", paths=[])
        how_many = (
            f"{len(error.paths):,} original image{' is' if len(error.paths) == 1 else 's are'}"
        )
        return Refusal(
            "missing", f"{how_many} missing from {place}, or changed.", paths=error.paths
        )
