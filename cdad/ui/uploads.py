"""Keep what a browser uploaded as a ZIP, so that no name from a browser touches the disk."""

import os
import re
import secrets
import shutil
import time
import zipfile
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, NonNegativeInt

from cdad.common import atomic
from cdad.common.errors import CdadError
from cdad.export.destination import Names
from cdad.intake.containers.entries import MEGABYTE, Listing
from cdad.intake.containers.listing import without_archive_ending
from cdad.jobs.job import link
from cdad.project.folder import HEX
from cdad.settings import Limits

_FULL_UPLOADS_PER_OWNER = 6
KEPT_SECONDS = 24 * 3600


class UploadBatch(BaseModel):
    """Many files sent end to end as one upload, which is far faster than one upload each."""

    upload: str
    files: list[tuple[str, NonNegativeInt]]  # Relative path and size.


class Uploads:
    def __init__(self, root: Path, incoming: Path, limits: Limits) -> None:
        self.root = root
        self.incoming = incoming.resolve()
        self.limits = limits

    def receive(self, owner: str, name: str, batches: list[UploadBatch], is_zip: bool) -> str:
        blobs = [self._blob(batch) for batch in batches]
        token = secrets.token_hex(16)
        folder = self.root / owner / token
        try:
            self._check(name, batches, blobs)
            self._check_room(owner, blobs)
            folder.mkdir(parents=True)
            if is_zip:
                atomic.move(blobs[0], folder / Names().file(*_stem_and_ending(name)))
            else:
                _pack(batches, blobs, folder / "images.zip")
        except Exception:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        finally:
            for blob in blobs:
                atomic.remove(blob)
        return token

    def find(self, owner: str, token: str) -> Path | None:
        if not re.fullmatch("[0-9a-f]{32}", token):
            return None
        return next((self.root / owner / token).glob("*"), None)

    def hold(self, owner: str, token: str) -> bool:
        """An upload's age counts from when a page last showed it."""
        if file := self.find(owner, token):
            os.utime(file.parent)
        return file is not None

    def discard(self, owner: str, token: str) -> None:
        if file := self.find(owner, token):
            shutil.rmtree(file.parent, ignore_errors=True)

    def hand_over(self, visitor: str, owner: str) -> None:
        """The tokens stay the same, so a page that shows these uploads keeps them."""
        for folder in list((self.root / visitor).glob("*")):
            (self.root / owner).mkdir(exist_ok=True)
            atomic.rename(folder, self.root / owner / folder.name)

    def restore(self, owner: str, kept: Path) -> str:
        """The token of the upload that a run has kept, which is made again if it has expired."""
        if tokens := self.tokens_of(owner, kept):
            return tokens[0]
        folder = self.root / owner / secrets.token_hex(16)
        folder.mkdir(parents=True)
        link(str(kept), str(folder / kept.name))
        return folder.name

    def tokens_of(self, owner: str, kept: Path) -> list[str]:
        return [f.parent.name for f in (self.root / owner).glob("*/*") if is_same_upload(f, kept)]

    def expire(self) -> None:
        hours = self.limits.keep_hours
        remove_older(self.root, min(KEPT_SECONDS, 3600 * hours) if hours else KEPT_SECONDS)

    def _blob(self, batch: UploadBatch) -> Path:
        path = Path(batch.upload).resolve()
        if not (path.parent.parent == self.incoming and path.suffix == ".part" and path.is_file()):
            raise CdadError("Part of the upload did not arrive. Please add the images again.")
        return path

    def _check(self, name: str, batches: list[UploadBatch], blobs: list[Path]) -> None:
        sizes = [blob.stat().st_size for blob in blobs]
        if sizes != [sum(size for _, size in batch.files) for batch in batches]:
            raise CdadError("The upload was cut short. Please add the images again.")
        listing = Listing(name, self.limits)
        listing.check_size(sum(sizes), "total_megabytes")
        if sum(len(batch.files) for batch in batches) > self.limits.files:
            raise listing.past("files", f"more than {self.limits.files:,} files")

    def _check_room(self, owner: str, blobs: list[Path]) -> None:
        size = sum(file.stat().st_size for file in (*blobs, *(self.root / owner).glob("*/*")))
        if size > _FULL_UPLOADS_PER_OWNER * self.limits.total_megabytes * MEGABYTE:
            raise CdadError("Your uploads fill the room that you have here. Remove some first.")


def _stem_and_ending(name: str) -> tuple[str, str]:
    stem = without_archive_ending(name)
    return stem, name[len(stem) :]


def is_same_upload(one: Path, other: Path) -> bool:
    """A run keeps a link to its upload, or else a copy with the same size and time."""
    try:
        return len({(info.st_size, info.st_mtime_ns) for info in (one.stat(), other.stat())}) == 1
    except OSError:
        return False


def _pack(batches: list[UploadBatch], blobs: list[Path], path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for batch, blob in zip(batches, blobs, strict=True):
            with blob.open("rb") as stream:
                for name, size in batch.files:
                    entry = zipfile.ZipInfo(f"{path.stem}/{name[:4000]}")
                    with archive.open(entry, "w", force_zip64=size > 2**30) as member:
                        for start in range(0, size, 2**20):
                            member.write(stream.read(min(2**20, size - start)))


def remove_older(root: Path, seconds: float) -> None:
    """The folders that the server made there, which have random names."""
    for folder in root.glob(f"*/{HEX * 32}*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > seconds:
                shutil.rmtree(folder)
