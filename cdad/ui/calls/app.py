"""The page's calls as one FastAPI app, and how their errors reach the page.

Each is `POST /NAME` with its arguments in a JSON object. `make check` generates the scripts' types
from the app's schema, which is not served.
"""

import logging
from collections.abc import AsyncIterator

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic_core import from_json

from cdad.common.errors import CdadError, Damaged, plain_file_errors
from cdad.jobs.queue import NoSuchRun
from cdad.ui.access import Refusal, RefusalDetails
from cdad.ui.calls import adding, checking, comparing, edits, inspecting, project, review, runs

_log = logging.getLogger(__name__)
_OUT_OF_DATE = "The server did not understand the page. Reload it, and try again."


class Refused(RefusalDetails):
    error: str


async def _plain_errors(request: Request) -> AsyncIterator[None]:
    try:
        from_json(await request.body())  # Python's own parser takes text that UTF-8 cannot hold.
    except ValueError:
        raise CdadError(_OUT_OF_DATE) from None
    try:
        with plain_file_errors():
            yield
    except (CdadError, RequestValidationError):
        raise
    except Exception as error:
        _log.exception("A call from the page failed")
        raise CdadError("That failed on the server. Try again, or see the server's log.") from error


async def _refuse(_request: Request, error: Exception) -> JSONResponse:
    match error:
        case Refusal():
            reply: Refused = {"error": str(error), **error.details}
        case NoSuchRun():
            reply = {"error": str(error), "kind": "gone"}
        case Damaged():
            said = f"The run's file {error.file.name} is missing or damaged."
            reply = {"error": said, "kind": "damaged"}
        case CdadError():
            reply = {"error": str(error)}
        case _:
            reply = {"error": _OUT_OF_DATE}
    return JSONResponse(reply, 400)


app = FastAPI(
    openapi_url=None,
    dependencies=[Depends(_plain_errors)],
    exception_handlers=dict.fromkeys((CdadError, RequestValidationError, 400, 404), _refuse),
    responses={"4XX": {"model": Refused}},
)
for subject in (adding, runs, review, inspecting, comparing, edits, checking, project):
    app.include_router(subject.router)
