"""Writes that leave either the old file or the new one, whenever the process dies."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO


@contextmanager
def writing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """`durable` also survives a power cut; files that can be recomputed do without it."""
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.filename == str(draft):  # A name that would mean nothing to anyone.
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def write_bytes(path: Path, data: bytes, *, durable: bool = True) -> None:
    with writing(path, durable=durable) as file:
        file.write(data)


def write_json(path: Path, value: Any, *, durable: bool = True) -> None:
    write_bytes(path, json.dumps(value, indent=1).encode(), durable=durable)


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
