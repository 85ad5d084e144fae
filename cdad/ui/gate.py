"""What every request passes first. Any route that is not listed here is closed, Gradio's too."""

import ipaddress
import re

from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from cdad.intake.containers.entries import MEGABYTE
from cdad.ui.access import GUEST, Access

# The empty page and its scripts, which are the same for everyone.
_FOR_ANYONE = re.compile(
    r"(GET|HEAD) /(|config|theme\.css|favicon\.ico|manifest\.json|robots\.txt"
    r"|(assets|static|svelte|cdad-page)/.*|gradio_api/(startup-events|info))"
)
_WITH_ITS_OWN_SECRET = re.compile(r"POST /cdad-api/sign-in|GET /cdad-api/download/.*")
_CALL, _UPLOAD = re.compile(r"POST /cdad-api/\w+"), "POST /gradio_api/upload"
_ENDPOINT = re.compile(
    r"POST /gradio_api/(queue/join|(run|call|call/v2)/predict)"
    r"|GET /gradio_api/(queue/data|call/(v2/)?predict/\w+)"
)
_SMALL_BODY = 10_000
_GUEST_MEGABYTES = 32  # Enough to name a million images.
_OTHER_NAME = (
    "cdad answers only to this machine's own names, such as 127.0.0.1. "
    "To serve others through a proxy or a tunnel, start it with CDAD_PUBLIC=1."
)


class Gate:
    def __init__(self, app: ASGIApp, access: Access, any_name: bool) -> None:
        """Without `any_name`, a web site cannot reach the server by pointing its name at it."""
        self.app = app
        self._access = access
        self._any_name = any_name

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app if scope["type"] == "lifespan" else self._answerer(scope)
        await app(scope, receive, send)

    def _answerer(self, scope: Scope) -> ASGIApp:
        headers = Headers(scope=scope)
        asked = f"{scope.get('method')} {scope['path']}"
        if not (self._any_name or is_this_machine(re.sub(r":\d+$", "", headers.get("host", "")))):
            return PlainTextResponse(_OTHER_NAME, 400)
        if _FOR_ANYONE.fullmatch(asked):
            return self.app
        if _from_another_site(headers):
            return PlainTextResponse("cdad takes no calls from other sites.", 403)
        if _WITH_ITS_OWN_SECRET.fullmatch(asked):
            return RequestBodyLimitMiddleware(self.app, _SMALL_BODY)
        if not (_CALL.fullmatch(asked) or asked == _UPLOAD or _ENDPOINT.fullmatch(asked)):
            return PlainTextResponse("Not found.", 404)
        identify = self._access.caller if _CALL.fullmatch(asked) else self._access.program
        if not (caller := identify(headers)):
            ways_in = {"password": self._access.has_password, "owner": self._access.has_owner}
            return JSONResponse(ways_in, 401)
        if caller.id == GUEST and asked == _UPLOAD:
            return PlainTextResponse("A project's link lets you review it, and no more.", 403)
        scope["caller"] = caller
        limits = caller.site.config.limits
        megabytes = (
            limits.file_megabytes * 4 / 3 if _ENDPOINT.fullmatch(asked) else limits.total_megabytes
        )
        most = int((_GUEST_MEGABYTES if caller.id == GUEST else megabytes) * MEGABYTE)
        return RequestBodyLimitMiddleware(self.app, most + _SMALL_BODY)


def is_this_machine(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _from_another_site(headers: Headers) -> bool:
    """Another port of the same machine is another site too. A program sends neither header."""
    if relation := headers.get("sec-fetch-site"):
        return relation not in ("same-origin", "none")
    # Over plain HTTP there is only Origin. A proxy may have replaced Host, so the page names its
    # own in X-Forwarded-Host, which Gradio's CORS rules let no other site send.
    origin = headers.get("origin")
    hosts = [headers.get("host"), *map(str.strip, headers.get("x-forwarded-host", "").split(","))]
    return origin is not None and origin.partition("://")[2] not in filter(None, hosts)
