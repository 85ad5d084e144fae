"""The members of a tar file. A compressed one can only be read in order, so it is unpacked once."""

import io
import lzma
import tarfile
import zlib
from pathlib import Path

from cdad.errors import CdadError
from cdad.intake.entries import ARCHIVED_LINK, MEGABYTE, Listing, Member, is_clutter
from cdad.intake.formats import HEAD_BYTES, format_of
from cdad.intake.spool import Spool, shared
from cdad.intake.tables import is_table

_FOLDERS_A_FILE = 4  # Folders and clutter are not files, but reading them must end too.
Place = tuple[int, int] | str  # In the spool, or the reason why it is not there.


def tar_members(location: Path, listing: Listing) -> list[Member]:
    info = location.stat()
    key = (location, info.st_size, info.st_mtime_ns, listing.limits)
    try:
        spool = shared(key, lambda: _unpack(location, listing))
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise CdadError(
            f"{listing.name} is not a tar file, or was cut short. "
            "Download it again, or give the folder that holds the images."
        ) from error
    return [
        Member(name, size, str(key[2]), place if isinstance(place, str) else spool.opener(*place))
        for name, size, place in spool.index
    ]


def _unpack(location: Path, listing: Listing) -> Spool:
    with tarfile.open(location, encoding="utf-8") as archive:
        plain = isinstance(archive.fileobj, io.BufferedReader)
        spool = Spool(location.open("rb") if plain else None)
        found: dict[str, tuple[str, int, Place]] = {}
        total = 0
        for number, info in enumerate(archive):
            if info.islnk() and info.linkname in found:  # A second name for an earlier member.
                found[info.name] = (info.name, *found[info.linkname][1:])
            total += found[info.name][1] if info.islnk() and info.name in found else info.size
            listing.check_size(total, "unpacked_megabytes")
            listing.check_count(max(len(found), number // _FOLDERS_A_FILE))
            if not (info.isdir() or is_clutter(info.name) or (info.name in found and info.islnk())):
                found[info.name] = (
                    info.name,
                    info.size,
                    _place(archive, info, spool, plain, listing),
                )
        # tarfile takes a missing header for the end. The true end is blocks of zeros.
        assert archive.fileobj
        archive.fileobj.seek(archive.offset)
        if set(archive.fileobj.read(MEGABYTE)) != {0}:
            raise EOFError
    spool.index = list(found.values())
    return spool


def _place(
    archive: tarfile.TarFile, info: tarfile.TarInfo, spool: Spool, plain: bool, listing: Listing
) -> Place:
    if info.issym() or info.islnk():
        return ARCHIVED_LINK
    if not info.isreg() or info.issparse():
        return "not an ordinary file"
    if plain:
        return info.offset_data, info.size
    content = archive.extractfile(info)
    assert isinstance(content, io.BufferedReader)
    head = content.peek(HEAD_BYTES)[:HEAD_BYTES]
    wanted = listing.takes(info.name, info.size) and (format_of(head) or is_table(info.name))
    return spool.append(content if wanted else io.BytesIO(head))
