"""Keep what a browser uploaded as a ZIP, so that no name from a browser touches the disk."""

import re
import secrets
import shutil
import time
import zipfile
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, NonNegativeInt

from cdad.config import Limits
from cdad.errors import CdadError
from cdad.intake.listing import Listing
from cdad.runs.export.names import Names

_KEPT_PER_OWNER = 6
KEPT_SECONDS = 24 * 3600


class Batch(BaseModel):
    """Many files sent end to end as one upload, which is far faster than one upload each."""

    upload: str
    files: list[tuple[str, NonNegativeInt]]  # Relative path and size.


class Uploads:
    def __init__(self, root: Path, incoming: Path, limits: Limits) -> None:
        self.root = root
        self.incoming = incoming.resolve()
        self.limits = limits

    def receive(self, owner: str, name: str, batches: list[Batch], is_zip: bool) -> str:
        blobs = [self._blob(batch) for batch in batches]
        token = secrets.token_hex(16)
        folder = self.root / owner / token
        try:
            self._check(name, batches, blobs)
            self._tidy(owner)
            folder.mkdir(parents=True)
            if is_zip:
                shutil.move(blobs[0], folder / Names().file(name))
            else:
                _pack(batches, blobs, folder / "images.zip")
        except Exception:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        finally:
            for blob in blobs:
                blob.unlink(missing_ok=True)
        return token

    def find(self, owner: str, token: str) -> Path:
        if re.fullmatch("[0-9a-f]{32}", token):
            for file in (self.root / owner / token).glob("*"):
                return file
        raise CdadError("That upload is no longer on the server. Please add the images again.")

    def expire(self) -> None:
        hours = self.limits.keep_hours
        remove_older(self.root, min(KEPT_SECONDS, 3600 * hours) if hours else KEPT_SECONDS, "*/*")

    def _blob(self, batch: Batch) -> Path:
        path = Path(batch.upload).resolve()
        if not (path.parent.parent == self.incoming and path.suffix == ".part" and path.is_file()):
            raise CdadError("Part of the upload did not arrive. Please add the images again.")
        return path

    def _check(self, name: str, batches: list[Batch], blobs: list[Path]) -> None:
        sizes = [blob.stat().st_size for blob in blobs]
        if sizes != [sum(size for _, size in batch.files) for batch in batches]:
            raise CdadError("The upload was cut short. Please add the images again.")
        listing = Listing(name, self.limits)
        listing.check_size(sum(sizes), "total_megabytes")
        if sum(len(batch.files) for batch in batches) > self.limits.files:
            raise listing.past("files", f"more than {self.limits.files:,} files")

    def _tidy(self, owner: str) -> None:
        own = sorted((self.root / owner).glob("*"), key=lambda folder: -folder.stat().st_mtime)
        for folder in own[_KEPT_PER_OWNER - 1 :]:
            shutil.rmtree(folder, ignore_errors=True)


def _pack(batches: list[Batch], blobs: list[Path], path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for batch, blob in zip(batches, blobs, strict=True):
            with blob.open("rb") as stream:
                for name, size in batch.files:
                    entry = zipfile.ZipInfo(f"{path.stem}/{name[:4000]}")
                    with archive.open(entry, "w", force_zip64=size > 2**30) as member:
                        for start in range(0, size, 2**20):
                            member.write(stream.read(min(2**20, size - start)))


def remove_older(root: Path, seconds: float, pattern: str) -> None:
    for folder in root.glob(pattern):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > seconds:
                shutil.rmtree(folder)
