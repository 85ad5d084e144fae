"""A refusal that the page acts on, besides showing it."""

from typing import Any, Literal

from cdad.common.errors import CdadError


class Refusal(CdadError):
    def __init__(
        self,
        kind: Literal["stale", "taken", "setting", "part", "missing", "name"],
        message: str,
        **details: Any,
    ) -> None:
        super().__init__(message)
        self.details = {"kind": kind, **details}
