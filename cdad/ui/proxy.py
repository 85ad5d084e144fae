"""What Gradio needs help with when the page is reached through a proxy."""

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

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

        is_page = (scope.get("method"), scope.get("path")) == ("GET", "/")
        await self.app(scope, receive, sending if is_page else send)
