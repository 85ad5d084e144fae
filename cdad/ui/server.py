"""Start the web app, open to its owner alone unless told otherwise."""

import os
import shutil
import sys
import threading
import time
import webbrowser
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import gradio as gr
from gradio.utils import get_upload_folder, ipython_check
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cdad.common.errors import CdadError
from cdad.common.locations import CONFIGS, DEMO_SOURCE, DEMO_TARGET, data_folder, on_space
from cdad.jobs.job import INTERRUPTED, Job
from cdad.jobs.queue import start_worker
from cdad.project.folder import HEX
from cdad.settings import Config, ConfigSource, layer_of, load_config, read_layer
from cdad.ui.access import KEY_FILE, Access
from cdad.ui.endpoint import add_endpoint
from cdad.ui.gate import Gate, is_this_machine
from cdad.ui.routes import build_page, routes
from cdad.ui.site import Site

_AFTER_THE_CONFIG = b"<script data-gradio-mode>"
_OWN_ADDRESS = (
    b"<script>gradio_config.root = location.origin + location.pathname.replace(/[/]$/, '')</script>"
)
os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"


_SESSIONS = 4  # Gradio keeps each one's last input, which is an image.


def declare_gpu_function() -> None:
    """It is never called: the GPU is lent for one request, and a run outlives its request."""
    if os.environ.get("SPACES_ZERO_GPU"):
        import spaces  # Every Space has it.

        spaces.GPU(_nothing)


def _nothing() -> None:
    pass


class BrowsersAddress:
    """Gradio guesses its address from a proxy's headers. The browser knows scheme and path."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                del MutableHeaders(scope=message)["content-length"]
            elif body := message.get("body"):
                message["body"] = body.replace(_AFTER_THE_CONFIG, _OWN_ADDRESS + _AFTER_THE_CONFIG)
            await send(message)

        is_page = (scope.get("method"), scope.get("path")) == ("GET", "/")
        await self.app(scope, receive, sending if is_page else send)


def is_public(host: str) -> bool:
    return on_space() or bool(os.environ.get("CDAD_PUBLIC")) or not is_this_machine(host)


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
    host = (
        host or os.environ.get("GRADIO_SERVER_NAME") or ("0.0.0.0" if on_space() else "127.0.0.1")
    )
    is_first_start = not (data_folder() / KEY_FILE).exists()
    access = _access(host, source, changes)
    site = access.site
    if run is not None:
        site.shown = site.adopt(run)
        if site.public:
            print("Everyone who can open the page can see and edit this run.")
    elif on_space():
        site.finished_demo = _finish_demo(site.config)
    page = _launch(access, host, port)
    address = _address(page, access)
    if site.public and access.has_owner:
        print(
            f"Visitors open {page.local_url}. The next address is the owner's, so keep it secret."
        )
    print(f"cdad is at {address} (Ctrl+C stops it)", flush=True)
    if is_first_start and not site.public and _has_a_desktop():
        _open_browser(page, access)
    page.block_thread()


def show(run: Path) -> str:
    access, page = _own_server()
    access.site.shown = access.site.adopt(run)
    address = _address(page, access)
    print(f"cdad is at {address}", flush=True)
    if ipython_check() and "ipykernel" in sys.modules:
        from IPython.display import IFrame, display

        display(IFrame(address, width="100%", height=900))
        return address
    _open_browser(page, access)
    if not (hasattr(sys, "ps1") or sys.flags.interactive):
        print("Ctrl+C lets the script go on.", flush=True)
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(0.5)
    return address


@cache
def _own_server() -> tuple[Access, gr.Blocks]:
    """One server shows all the runs of a Python process, and ends with it."""
    access = _access("127.0.0.1", "default", {})
    return access, _launch(access, "127.0.0.1", None)


def _access(host: str, source: ConfigSource, changes: Mapping[str, Any]) -> Access:
    """A password invites visitors too. A Space has no owner, since others may read its log."""
    password = os.environ.get("CDAD_PASSWORD", "")
    public = is_public(host) or bool(password)
    site = Site(server_config(source, changes, public), public, Path(get_upload_folder()))
    key_file = None if on_space() else data_folder() / KEY_FILE
    return Access(site, server_config(source, changes, public=False), key_file, password)


def _address(page: gr.Blocks, access: Access, *, once: bool = False) -> str:
    """The token comes after the #, which a browser sends to no server, log or other site."""
    place = {"run": access.site.shown.id} if access.site.shown else {}
    place |= {"token": access.new_token(once=once)} if access.has_owner else {}
    return page.local_url + (f"#{urlencode(place)}" if place else "")


def _open_browser(page: gr.Blocks, access: Access) -> None:
    """With a token for one use, since the machine's other users can read a command line."""
    webbrowser.open(_address(page, access, once=True))


def _has_a_desktop() -> bool:
    """And a person at it. Without one, `webbrowser` would start a text browser in the terminal."""
    shown = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
    return bool(shown) and sys.stdout.isatty()


def _launch(access: Access, host: str, port: int | None) -> gr.Blocks:
    access.site.queue.start()
    threading.Thread(target=_keep_expiring, args=(access.site,), daemon=True).start()
    page = build_page()
    add_endpoint(page, access)
    page.delete_cache = (3600, 6 * 3600)  # Uploads that a closed tab left half done.
    fonts = ["ui-sans-serif", "system-ui", "sans-serif"]
    theme = gr.themes.Base(primary_hue="indigo", font=fonts, font_mono=["monospace"])
    middleware = [Middleware(Gate, access, is_public(host)), Middleware(BrowsersAddress)]
    try:
        page.launch(
            server_name=f"[{host.strip('[]')}]" if ":" in host else host,
            server_port=port,
            theme=theme.set(body_text_color_subdued="*neutral_500"),
            app_kwargs={"routes": routes(access), "middleware": middleware},
            footer_links=[],
            run_history=False,
            state_session_capacity=_SESSIONS,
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


def _finish_demo(config: Config) -> Path:
    """Computed before the port opens, so that not even the first visitor waits for it.

    A worker does it, like every run: ZeroGPU patches this process's torch, which then cannot train.
    """
    root, sides = data_folder() / "demo", {"source": DEMO_SOURCE, "target": DEMO_TARGET}
    for earlier in root.glob(HEX * 32):
        shutil.rmtree(earlier, ignore_errors=True)
    request = {side: {"name": side, "path": str(place)} for side, place in sides.items()}
    config = config.updated(config.demo_changes())
    job = Job.create(root, request | {"config": config.model_dump(mode="json")}, {})
    start_worker(job).wait()
    if (status := job.status())["state"] != "done":
        raise CdadError(f"The demo could not be sorted. {status.get('message', INTERRUPTED)}")
    return job.run_path


def _keep_expiring(site: Site) -> None:
    while True:
        site.expire()
        time.sleep(600)
