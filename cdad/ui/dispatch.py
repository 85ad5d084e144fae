"""The one function that the page's JavaScript calls."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import BaseModel, ValidationError, validate_call

from cdad.errors import CdadError, plain_file_errors
from cdad.ui.calls_jobs import JobCalls
from cdad.ui.calls_review import ReviewCalls
from cdad.ui.site import Site

_log = logging.getLogger(__name__)


class _Message(BaseModel):
    visitor: str
    name: str
    arguments: dict[str, Any]


def dispatch(site: Site, raw: Any) -> dict[str, Any]:
    """Errors go back as values, because Gradio does not pass an exception on to JavaScript."""
    try:
        message = _Message.model_validate(raw)
        owner, arguments = site.owner(message.visitor), dict(message.arguments)
        with plain_file_errors():
            if message.name in _calls(JobCalls):
                return {"value": _calls(JobCalls)[message.name](JobCalls(site, owner), **arguments)}
            if message.name in _calls(ReviewCalls):
                review = ReviewCalls(site, owner, str(arguments.pop("run", "")))
                return {"value": _calls(ReviewCalls)[message.name](review, **arguments)}
        return {"error": "The page is out of date. Please reload it."}
    except CdadError as error:
        return {"error": str(error)}
    except ValidationError as error:
        problem = error.errors()[0]
        return {"error": f"{problem['msg']} ({'.'.join(map(str, problem['loc'][-1:]))})."}
    except Exception:
        _log.exception("A call from the page failed")
        return {"error": "Something went wrong. The server's log has the details."}


@cache
def _calls(group: type) -> dict[str, Callable[..., Any]]:
    """The group's public methods, each checking its arguments against its annotations."""
    return {name: validate_call(f) for name, f in vars(group).items() if not name.startswith("_")}
