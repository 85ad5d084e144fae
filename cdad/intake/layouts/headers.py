"""Find a table's header among its rows."""

import re

from cdad.common.errors import CdadError
from cdad.intake.containers.shards import FILE_COLUMN
from cdad.intake.layouts.finder import Finder
from cdad.intake.pixels.formats import IMAGE_ENDINGS

# Likeliest first. Headings are compared in lower case, without spaces and punctuation.
FILE_HEADINGS = [
    re.compile(pattern)
    for pattern in (
        FILE_COLUMN.replace(" ", ""),
        "filename|filepath",
        r"(image|img|file|photo|picture)(file|name|path|id)*s?|path|fname",
        "id|name",
    )
]


def cut_header(
    path: str, rows: list[list[str]], file: int, finder: Finder
) -> tuple[list[str], list[list[str]]]:
    """The header is above the first image. Titles may be above it, and missing images below."""
    first = next(n for n, row in enumerate(rows) if finder.knows(row[file]))
    above = [n for n in range(first + 1) if sum(map(bool, rows[n])) > 1 or not any(rows[first][1:])]
    named = [n for n in above if any(h.fullmatch(plain(rows[n][file])) for h in FILE_HEADINGS)]
    unlike = [n for n in above if n < first and not _like_a_file(rows[n][file], rows[first][file])]
    if not (named or unlike):
        return [""] * len(rows[0]), rows[min(above, default=0) :]
    header = rows[(named or unlike)[-1]]
    rows = [row for row in rows[(named or unlike)[-1] + 1 :] if row != header]
    last = max(n for n, name in enumerate(header) if name)
    if longer := next((r for r in rows if any(r[last + 1 :]) and finder.knows(r[file])), None):
        raise CdadError(
            f"The row of {longer[file]} in {path} has more cells than the header. "
            "Give each column a heading, and put quotes around a label that holds the separator."
        )
    return header, rows


def _like_a_file(cell: str, example: str) -> bool:
    if example.lower().endswith(IMAGE_ENDINGS):
        return cell.lower().endswith(IMAGE_ENDINGS)
    return any(map(str.isdigit, cell))


def distinct_headings(header: list[str]) -> list[str]:
    """A column goes by its number if there is no header, or its heading is taken in any case."""
    folded = [name.casefold() for name in header]
    return [
        str(n + 1) if not any(header) else f"{name} ({n + 1})" if folded[n] in folded[:n] else name
        for n, name in enumerate(header)
    ]


def plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())
