"""The page's calls for taking a result away."""

import secrets
from pathlib import Path
from typing import Any

import pandas as pd

from cdad.common.errors import CdadError
from cdad.export.formats import FILE_NAMES, Choices, export
from cdad.export.originals import MissingOriginals
from cdad.export.project import export_project
from cdad.jobs.job import Job
from cdad.project.folder import SKIPPED
from cdad.queries import batches as project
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
        folder = self._new_folder()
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

    def project(self) -> dict[str, Any]:
        """The finished batches, and how many images each brought to each category."""
        jobs = self._batches()
        table = pd.concat(project.tables([self._site.history(job) for job in jobs]))
        counts = table.groupby(["category", "batch"]).size().unstack(fill_value=0)
        counts = counts.reindex(columns=range(1, len(jobs) + 1), fill_value=0)
        return {
            "batches": [
                {"id": job.id, "name": job.request["name"], "created": job.request["created"]}
                for job in jobs
            ],
            "counts": list(zip(counts.index, counts.to_numpy().tolist(), strict=True)),
        }

    def download_project(self, format: str, choices: Choices) -> dict[str, Any]:
        if format not in _DOWNLOAD_NAMES:
            raise CdadError("There is no such format. Reload the page.")
        jobs, dest = self._batches(), self._new_folder() / f"all-batches-{_DOWNLOAD_NAMES[format]}"
        batches, originals = list(map(self._site.history, jobs)), [job.originals for job in jobs]
        try:
            path, notes = export_project(batches, originals, dest, format, choices)
        except MissingOriginals as error:
            raise self._missing(error) from error
        return {"path": str(path), "notes": notes}

    def _batches(self) -> list[Job]:
        jobs = self._site.queue.project(self._job, self._owner)
        return [job for job in jobs if job.status()["state"] == "done"]

    def _new_folder(self) -> Path:
        return self._site.downloads / self._job.id / secrets.token_hex(16)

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
