"""The exceptions that callers may catch."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class CdadError(ValueError):
    """Something the user can mend. The message names the cause and is shown as it is."""


class Unclear(CdadError):
    """The input can be read in several ways. One of the `input` settings holds the answer."""

    def __init__(
        self, question: str, setting: str, options: dict[str, str], flag: str | None = None
    ) -> None:
        """`options` gives each possible answer in words."""
        shown = list(options.values())
        self.question, self.setting, self.options = question, setting, options
        answers = ", ".join(shown[:12]) + (", …" if len(shown) > 12 else "")
        super().__init__(
            f"{question} Answer with {flag or f'--set input.{setting}='}NAME: {answers}."
        )


class Damaged(CdadError):
    """A project's file is not as it was written."""

    def __init__(self, file: Path) -> None:
        self.file = file
        super().__init__(
            f"The run's file {file} is missing or damaged. "
            "`cdad check RUN --repair` restores what it can."
        )


class Replaced(CdadError):
    """A project has other batches or another model than when it was opened."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the run."""


class Enough(Exception):
    """Raised by a progress callback during training, to go on with the best state so far."""


@contextmanager
def plain_file_errors() -> Iterator[None]:
    """Turn a full disk or a refused path into a message."""
    try:
        yield
    except OSError as error:
        if error.errno in FULL_DISK:
            raise CdadError(
                "The disk is full, and nothing that was saved before has changed. "
                "Free some space (`cdad cache --clear` may help) and try again."
            ) from error
        if error.filename:
            raise CdadError(f"Cannot use {error.filename}: {error.strerror}.") from error
        raise
