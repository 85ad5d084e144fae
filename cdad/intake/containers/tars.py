"""The members of a tar file. A compressed one can only be read in order, so it is unpacked once."""

import io
import lzma
import tarfile
import zlib
from functools import partial

from cdad.intake.containers.entries import (
    ARCHIVED_LINK,
    MEGABYTE,
    BadArchive,
    Listing,
    Member,
    Opener,
    is_archive,
    is_clutter,
)
from cdad.intake.containers.spool import Spool, slice_of
from cdad.intake.pixels.formats import HEAD_BYTES, format_of
from cdad.intake.tables.reader import may_be_table

_FOLDERS_A_FILE = 4  # Folders and clutter are not files, but reading them must end too.
Place = tuple[int, int] | str  # In the file or the spool, or the reason why it is not there.


def tar_members(
    file: Opener, name: str, stamp: str, listing: Listing, spool: Spool
) -> list[Member]:
    try:
        plain, found = spool.once(stamp, partial(_unpack, file, listing, spool))
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if getattr(error, "errno", None):
            raise
        advice = "Download it again, or give the folder that holds the images"
        raise BadArchive(name, f"is not a tar file, or was cut short. {advice}") from error
    opener = partial(slice_of, file) if plain else spool.opener
    return [
        Member(path, size, stamp, place if isinstance(place, str) else opener(*place))
        for path, size, place in found
    ]


def _unpack(
    file: Opener, listing: Listing, spool: Spool
) -> tuple[bool, list[tuple[str, int, Place]]]:
    with file() as packed, tarfile.open(fileobj=packed, encoding="utf-8") as archive:
        plain = archive.fileobj is packed
        found: dict[str, tuple[str, int, Place]] = {}
        total = 0
        for number, info in enumerate(archive):
            if info.islnk() and info.linkname in found:  # A second name for an earlier member.
                found[info.name] = (info.name, *found[info.linkname][1:])
            total += found[info.name][1] if info.islnk() and info.name in found else info.size
            listing.check_room(max(len(found), number // _FOLDERS_A_FILE), total)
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
    return plain, list(found.values())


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
    useful = format_of(head) or may_be_table(info.name) or is_archive(info.name)
    wanted = useful and listing.takes(info.name, info.size)
    return spool.append(content if wanted else io.BytesIO(head))
