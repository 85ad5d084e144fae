"""What Gradio needs help with when the page is reached through a proxy or inside a frame."""

from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

SIGN_IN_NOTE = (
    "Only the password matters. If signing in brings you back here, your browser blocks cookies "
    'in a frame: <a href="./" target="_blank" style="text-decoration: underline">open cdad in '
    "its own tab</a>."
)
_AFTER_THE_CONFIG = b"<script data-gradio-mode>"
_OWN_ADDRESS = (
    b"<script>gradio_config.root = location.origin + location.pathname.replace(/[/]$/, '')</script>"
)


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

        await self.app(scope, receive, sending if _asks(scope, "GET", "/") else send)


class AnyUserName:
    """Gradio refuses an empty one, without a word."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not _asks(scope, "POST", "/login"):
            return await self.app(scope, receive, send)
        async with Request(scope, receive).form(max_files=0) as form:
            body = urlencode({"username": "visitor", "password": form.get("password", "")}).encode()
        headers = MutableHeaders(scope=scope)
        headers["content-type"] = "application/x-www-form-urlencoded"
        headers["content-length"] = str(len(body))
        waiting: list[Message] = [{"type": "http.request", "body": body}]

        async def receiving() -> Message:
            return waiting.pop() if waiting else await receive()

        return await self.app(scope, receiving, send)


def _asks(scope: Scope, method: str, path: str) -> bool:
    return scope["type"] == "http" and (scope["method"], scope["path"]) == (method, path)
