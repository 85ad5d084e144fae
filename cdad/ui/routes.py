"""The one Gradio component, in which static/main.js draws the page, and the routes to it."""

import mimetypes
import re
import shutil
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import gradio as gr
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from cdad.common.errors import CdadError
from cdad.ui.access import Access
from cdad.ui.calls.app import app

STATIC = Path(__file__).with_name("static")


def build_page() -> gr.Blocks:
    with gr.Blocks(title="cdad", analytics_enabled=False, fill_width=True) as page:
        gr.HTML(
            html_template='<div id="cdad"></div>',
            js_on_load=(STATIC / "boot.js").read_text(encoding="utf-8"),
            apply_default_css=False,
        )
    return page


def routes(access: Access) -> list[Route | Mount]:
    async def sign_in(request: Request) -> Response:
        secret = (await request.body()).decode(errors="replace")
        try:
            key = await run_in_threadpool(access.sign_in, request.headers, secret)
        except CdadError as error:
            return JSONResponse({"error": str(error)}, 403)
        return JSONResponse(key)

    def download(request: Request) -> Response:
        return _sent_once(access.site.downloads, **request.path_params)

    mimetypes.add_type("text/javascript", ".js")  # Some Windows registries say otherwise.
    plotly = str(files("plotly") / "package_data" / "plotly.min.js")
    return [
        Route("/cdad-api/sign-in", sign_in, methods=["POST"]),
        Route("/cdad-api/download/{folder:path}/{name}", download),
        Mount("/cdad-api", app),
        Route("/cdad-page/plotly.js", lambda _request: FileResponse(plotly)),
        Mount("/cdad-page", _AlwaysChecked(directory=STATIC)),
    ]


def _sent_once(downloads: Path, folder: str, name: str) -> Response:
    """A browser's download carries no key. So its address is random, and is spent by its use."""
    is_random = re.fullmatch("[0-9a-f]{32}/[0-9a-f]{32}", folder)
    claimed = downloads / f"{folder}-sent"
    with suppress(OSError):
        if is_random and any(file.name == name for file in (downloads / folder).iterdir()):
            (downloads / folder).rename(claimed)  # Of two requests at once, only one can.
            return FileResponse(
                claimed / name,
                filename=name,
                media_type="application/octet-stream",
                headers={"Cache-Control": "no-store"},
                background=BackgroundTask(shutil.rmtree, claimed, ignore_errors=True),
            )
    return PlainTextResponse("This download has been used, or has expired. Ask again.", 404)


class _AlwaysChecked(StaticFiles):
    """After an upgrade, a browser must not mix cached scripts with new ones."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response
