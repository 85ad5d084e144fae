"""Start the web app, open to this machine alone unless told otherwise."""

import ipaddress
import mimetypes
import os
import secrets
import shutil
import sys
import threading
import time
import webbrowser
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"

import gradio as gr
from gradio.utils import get_upload_folder, ipython_check
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from cdad.config import Config, ConfigSource, layer_of, load_config, read_layer
from cdad.errors import CdadError
from cdad.intake.entries import MEGABYTE
from cdad.jobs.job import INTERRUPTED, Job
from cdad.jobs.queue import start_worker
from cdad.locations import CONFIGS, DEMO_SOURCE, DEMO_TARGET, data_folder
from cdad.ui.page import STATIC, build_page
from cdad.ui.reaching import SIGN_IN_NOTE, AnyUserName, BrowsersAddress
from cdad.ui.site import Site
from cdad.ui.zero_gpu import declare_gpu_function


def is_public(host: str) -> bool:
    if os.environ.get("SPACE_ID") or os.environ.get("CDAD_PUBLIC"):
        return True
    try:
        return not ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host != "localhost"


def server_config(source: ConfigSource, changes: Mapping[str, Any], public: bool) -> Config:
    config = load_config(read_layer(CONFIGS / "public.yaml") if public else {})
    if source != "default":
        config = config.updated(layer_of(source))
    return config.updated(changes)


def serve(
    host: str | None,
    port: int | None,
    source: ConfigSource,
    changes: Mapping[str, Any],
    run: Path | None = None,
) -> None:
    declare_gpu_function()
    on_space = bool(os.environ.get("SPACE_ID"))
    host = host or os.environ.get("GRADIO_SERVER_NAME") or ("0.0.0.0" if on_space else "127.0.0.1")
    site = _site(host, source, changes)
    if run is not None:
        site.shown = site.adopt(run)
        if site.public:
            print("Everyone who can open the page can see and edit this run.")
    elif on_space:
        site.finished_demo = _finish_demo(site.config)
    page = _launch(site, host, port)
    print(f"cdad is at {_address(page, site.shown)} (Ctrl+C stops it)", flush=True)
    page.block_thread()


def show(run: Path) -> str:
    site, page = _own_server()
    site.shown = site.adopt(run)
    address = _address(page, site.shown)
    print(f"cdad is at {address}", flush=True)
    if ipython_check() and "ipykernel" in sys.modules:
        from IPython.display import IFrame, display

        display(IFrame(address, width="100%", height=900))
        return address
    webbrowser.open(address)
    if not (hasattr(sys, "ps1") or sys.flags.interactive):
        print("Ctrl+C lets the script go on.", flush=True)
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(0.5)
    return address


@cache
def _own_server() -> tuple[Site, gr.Blocks]:
    """One server shows all the runs of a Python process, and ends with it."""
    site = _site("127.0.0.1", "default", {})
    return site, _launch(site, "127.0.0.1", None)


def _site(host: str, source: ConfigSource, changes: Mapping[str, Any]) -> Site:
    public = is_public(host)
    return Site(server_config(source, changes, public), public, Path(get_upload_folder()))


def _address(page: gr.Blocks, job: Job | None) -> str:
    return page.local_url + (f"#run={job.id}" if job else "")


def _launch(site: Site, host: str, port: int | None) -> gr.Blocks:
    site.queue.start()
    threading.Thread(target=_keep_expiring, args=(site,), daemon=True).start()
    page = build_page(site)
    page.delete_cache = (3600, 6 * 3600)  # Uploads that a closed tab left half done.
    password = os.environ.get("CDAD_PASSWORD", "").encode()

    def knows_password(_user: str, typed: str) -> bool:
        return secrets.compare_digest(typed.encode(), password)

    fonts = ["ui-sans-serif", "system-ui", "sans-serif"]
    theme = gr.themes.Base(primary_hue="indigo", font=fonts, font_mono=["monospace"])
    helpers = [Middleware(BrowsersAddress), Middleware(AnyUserName)]
    middleware = _host_check(host, site.public) + helpers
    try:
        page.launch(
            server_name=host,
            server_port=port,
            auth=knows_password if password else None,
            auth_message=SIGN_IN_NOTE,
            theme=theme.set(body_text_color_subdued="*neutral_500"),
            app_kwargs={"routes": _static_routes(), "middleware": middleware},
            max_file_size=int(site.config.limits.total_megabytes * MEGABYTE),
            footer_links=[],
            run_history=False,
            enable_monitoring=False,
            ssr_mode=False,
            share=False,
            inline=False,
            quiet=True,
            prevent_thread_lock=True,
        )
    except OSError as error:
        raise CdadError(
            f"Cannot listen on {host}, port {port or 7860}. Try another --port."
        ) from error
    return page


def _host_check(host: str, public: bool) -> list[Middleware]:
    """A local server reads any path, so a web site must not reach it under a name of its own."""
    if public or ":" in host:
        return []
    return [Middleware(TrustedHostMiddleware, allowed_hosts=[host, "127.0.0.1", "localhost"])]


class _AlwaysChecked(StaticFiles):
    """After an upgrade, a browser must not mix cached scripts with new ones."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response


def _static_routes() -> list[Route | Mount]:
    mimetypes.add_type("text/javascript", ".js")  # Some Windows registries say otherwise.
    plotly = str(files("plotly") / "package_data" / "plotly.min.js")
    return [
        Route("/cdad-page/plotly.js", lambda _request: FileResponse(plotly)),
        Mount("/cdad-page", _AlwaysChecked(directory=STATIC)),
    ]


def _finish_demo(config: Config) -> Path:
    """Computed before the port opens, so that not even the first visitor waits for it.

    A worker does it, like every run: ZeroGPU patches this process's torch, which then cannot train.
    """
    root, sides = data_folder() / "demo", {"source": DEMO_SOURCE, "target": DEMO_TARGET}
    shutil.rmtree(root, ignore_errors=True)
    request = {side: {"name": side, "path": str(place)} for side, place in sides.items()}
    job = Job.create(root, request | {"config": config.model_dump(mode="json")}, {})
    start_worker(job).wait()
    if (status := job.status())["state"] != "done":
        raise CdadError(f"The demo could not be sorted. {status.get('message', INTERRUPTED)}")
    return job.run_path


def _keep_expiring(site: Site) -> None:
    while True:
        site.expire()
        time.sleep(600)
