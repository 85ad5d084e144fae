"""`/predict`, the one named Gradio endpoint, for programs."""

import base64
from pathlib import Path
from typing import Any

import gradio as gr

from cdad.common.errors import CdadError, plain_file_errors
from cdad.intake.containers.entries import MEGABYTE
from cdad.queries import predict as queries
from cdad.ui.access import Access
from cdad.ui.site import Site

_HOW = "Send the image as an upload, as gradio_client's handle_file does, or as base64 text."


def add_endpoint(page: gr.Blocks, access: Access) -> None:
    def predict(image: gr.FileData | str, request: gr.Request, run: str = "") -> dict[str, Any]:
        """An image's category, confidence and flag. `run` is the id in the page's address."""
        try:
            return _answer(access, request.headers, image, str(run or ""))
        except CdadError as error:
            raise gr.Error(str(error), print_exception=False) from error

    with page:
        gr.api(predict, api_name="predict")
    page.queue(api_open=True, max_size=access.site.config.limits.queued_jobs)
    for block in (block for function in page.fns.values() for block in function.inputs):
        block.async_move_resource_to_block_cache = _left_where_it_is


async def _left_where_it_is(path: str) -> str:
    """Gradio would download any address that a caller names."""
    return path


def _answer(access: Access, headers: Any, image: object, run: str) -> dict[str, Any]:
    if not (caller := access.program(headers)):
        raise CdadError("This server does not let you in.")
    site, name, data = caller.site, *_file(caller.site, image)
    if not (run := run or next(iter(caller.invited), site.shown.id if site.shown else "")):
        raise CdadError("Say which project to ask: `run` is the id after run= in its address.")
    project = site.project(caller.job(run))
    with site.heavy:
        assignments = project.assignments()
        found, _ = queries.one_image(project, assignments, data, name, site.config)
    table = queries.table_of([name], found.predictions, assignments)
    return table.drop(columns="path").to_dict("records")[0]  # A client would try to download it.


def _file(site: Site, image: object) -> tuple[str, bytes]:
    match image:
        case str():
            try:
                return "image", base64.b64decode(
                    "".join(image.rpartition(",")[2].split()), validate=True
                )
            except ValueError:
                raise CdadError(_HOW) from None
        case {"path": str(path)} if _is_an_upload(site, upload := Path(path).resolve()):
            with plain_file_errors(), upload.open("rb") as file:
                return upload.name, file.read(int(site.config.limits.file_megabytes * MEGABYTE) + 1)
    raise CdadError(_HOW)


def _is_an_upload(site: Site, file: Path) -> bool:
    """But none of the page's own, which end in .part."""
    return file.parent.parent == site.uploads.incoming and file.suffix != ".part" and file.is_file()
