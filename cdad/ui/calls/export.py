"""The page's calls for taking a result away."""

import secrets
from contextlib import suppress
from typing import Any

from cdad.common.errors import CdadError
from cdad.export.formats import FILE_NAMES, MODELS, Choices, export
from cdad.project.originals import MissingOriginals
from cdad.project.table import skipped_csv, to_csv
from cdad.queries.counts import counts
from cdad.queries.evaluate import evaluate
from cdad.ui.access import Caller, Refusal
from cdad.ui.calls.of_a_run import OfARun
from cdad.ui.site import Place

_DOWNLOAD_NAMES = FILE_NAMES | {
    "folders": "class-folders.zip",
    "imagefolder": "imagefolder.zip",
    "label-studio": "label-studio.zip",
    **{name: f"{name}.zip" for name in ("fiftyone", "coco", "yolo")},
}


class ExportCalls(OfARun):
    def __init__(self, caller: Caller, run: str) -> None:
        super().__init__(caller, caller.open_job(run).id)

    def score(self) -> dict[str, Any]:
        return evaluate(self._project, self._project.sorting())

    def download(
        self,
        format: str,
        choices: Choices | None = None,
        images: str | None = None,
        by: str | None = None,
    ) -> dict[str, Any]:
        """A file for Gradio to serve, in a folder whose name cannot be guessed.

        `images` is the originals' new place. It is remembered once they have been found there.
        `by` is for the counts. A model has no path while it is being written.
        """
        project = self._project
        folder = self._site.downloads / self._job.id / secrets.token_hex(16)
        choices = choices or Choices()
        if format in ("skipped", "counts"):
            folder.mkdir(parents=True)
            file = folder / f"{format}.csv"
            if format == "skipped":
                file.write_bytes(skipped_csv(project))
            else:
                file.write_bytes(
                    to_csv(counts(project, project.sorting(), by, choices.level).whole_table())
                )
            return {"path": str(file), "notes": []}
        if format in MODELS:
            version, dest = self._version(project.log.last_id()), folder / f"model-{format}.zip"
            model = self._site.models.written(self._caller.id, project.home, version, format, dest)
            return {"path": model and str(model), "notes": []}
        if format not in _DOWNLOAD_NAMES:
            raise CdadError("There is no such format. Reload the page.")
        place = images and self._site.locate(self._caller.id, Place(name=images, path=images))
        typed, found = place.location if place else None, set[str]()
        dest = folder / _DOWNLOAD_NAMES[format]
        try:
            path, notes = export(project, project.sorting(), dest, format, typed, choices, found)
        except MissingOriginals as error:
            cause = error.cause("the server" if self._site.public else error.searched.places)
            raise Refusal("missing", cause, paths=[] if error.every_one else error.paths) from error
        finally:
            with suppress(OSError):
                while typed and found:
                    name = found.pop()
                    project.relocate(project.batch(name), typed)
        return {"path": str(path), "notes": notes}
