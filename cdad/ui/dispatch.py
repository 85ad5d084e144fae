"""The one function that the page's JavaScript calls."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import BaseModel, ValidationError, validate_call

from cdad.common.errors import CdadError, Damaged, plain_file_errors
from cdad.jobs.queue import NoSuchRun
from cdad.ui.access import Caller, Refusal
from cdad.ui.calls.add import AddCalls
from cdad.ui.calls.clean import CleanCalls
from cdad.ui.calls.counts import CountCalls
from cdad.ui.calls.edit import EditCalls
from cdad.ui.calls.export import ExportCalls
from cdad.ui.calls.jobs import JobCalls
from cdad.ui.calls.predict import PredictCalls
from cdad.ui.calls.project import ProjectCalls
from cdad.ui.calls.review import ReviewCalls
from cdad.ui.calls.search import SearchCalls
from cdad.ui.calls.teach import TeachCalls

_log = logging.getLogger(__name__)
_OF_A_RUN = (
    ReviewCalls,
    EditCalls,
    TeachCalls,
    ExportCalls,
    ProjectCalls,
    CleanCalls,
    CountCalls,
    SearchCalls,
    PredictCalls,
)
_OUT_OF_DATE = {"error": "The server did not understand the page. Reload it, and try again."}


class _Message(BaseModel):
    name: str
    arguments: dict[str, Any]


class _Body(BaseModel):
    data: _Message


def dispatch(caller: Caller, body: bytes | str) -> dict[str, Any]:
    """Errors go back as values too, with what the page needs to act on them."""
    try:
        message = _Body.model_validate_json(body).data
        arguments = dict(message.arguments)
        for group in (AddCalls, JobCalls, *_OF_A_RUN):
            if method := _calls(group).get(message.name):
                run: list[Any] = [str(arguments.pop("run", ""))] if group in _OF_A_RUN else []
                run += [arguments.pop("batches", None)] if group is EditCalls else []
                with plain_file_errors():
                    return {"value": method(group(caller, *run), **arguments)}
        return _OUT_OF_DATE
    except Refusal as error:
        return {"error": str(error)} | error.details
    except NoSuchRun as error:
        return {"error": str(error), "kind": "gone"}
    except Damaged as error:
        return {
            "error": f"The run's file {error.file.name} is missing or damaged.",
            "kind": "damaged",
        }
    except CdadError as error:
        return {"error": str(error)}
    except ValidationError:
        return _OUT_OF_DATE
    except Exception:
        _log.exception("A call from the page failed")
        return {"error": "That failed on the server. Try again, or see the server's log."}


@cache
def _calls(group: type) -> dict[str, Callable[..., Any]]:
    """The group's public methods, each checking its arguments against its annotations."""
    return {name: validate_call(f) for name, f in vars(group).items() if not name.startswith("_")}
