"""Parquet files with the images inside, as the Hugging Face Hub keeps them."""

import io
import re
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from cdad.common.errors import CdadError
from cdad.intake.containers.entries import Entry, Listing, is_parquet
from cdad.intake.containers.members import Spool
from cdad.intake.tables import Table, arrow_table

if TYPE_CHECKING:
    import pyarrow.parquet as pq

FILE_COLUMN = "file in shard"
_ROWS_AT_ONCE = 8
Unpacked = tuple[list[tuple[str, int, int]], Table] | None  # Each image's path, start and size.


def unpack_shards(listing: Listing, spool: Spool) -> None:
    """Put each shard's images in its place, as `shard.parquet#row-name`."""
    for shard in [entry for entry in listing.entries if is_parquet(entry.path)]:
        found = spool.once(shard.stamp, partial(_unpack, shard, listing, spool))
        if found is None:
            continue
        images, table = found
        listing.entries.remove(shard)
        listing.size -= shard.size
        for path, start, size in images:
            listing.add(Entry.opened_by(spool.opener(start, size), path, size, shard.stamp))
        listing.shards.append(table)


def _unpack(shard: Entry, listing: Listing, spool: Spool) -> Unpacked:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with spool.seekable(shard)() as file:
            parquet = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            if column := _image_column(parquet):
                return _copy_images(parquet, column, shard.path, spool, listing)
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        if re.search(r"-\d+-of-\d+", shard.path):  # Any other is left for a table that is damaged.
            raise CdadError(
                f"{shard.path} in {listing.name} is not a Parquet file, or was cut short. "
                "Download it again. A Git clone needs `git lfs pull`."
            ) from error
    return None


def _image_column(parquet: "pq.ParquetFile") -> str | None:
    """Bytes, alone or beside a path. Of several, one called `image` goes before a mask."""
    leaves = [parquet.schema.column(n) for n in range(len(parquet.schema))]
    names = [
        leaf.path.removesuffix(".bytes")
        for leaf in leaves
        if leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE"
    ]
    names = [name for name in names if name in parquet.schema_arrow.names]
    return min(names, key=lambda name: name.lower() not in ("image", "img"), default=None)


def _copy_images(
    parquet: "pq.ParquetFile", column: str, shard: str, spool: Spool, listing: Listing
) -> Unpacked:
    facts = parquet.metadata
    listing.check_count(len(listing.entries) + facts.num_rows - 1)
    unpacked = sum(facts.row_group(n).total_byte_size for n in range(facts.num_row_groups))
    listing.check_size(unpacked, "unpacked_megabytes")
    paths: list[str] = []
    images, total = [], listing.size
    for batch in parquet.iter_batches(_ROWS_AT_ONCE, columns=[column], use_threads=False):
        for cell in batch.column(0).to_pylist():
            data, name = (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, "")
            name = re.split(r"[/\\]", name or "")[-1]
            paths.append(f"{shard}#{len(paths):06}" + (f"-{name}" if name else ""))
            if data:
                images.append((paths[-1], *spool.append(io.BytesIO(data))))
                total += len(data)
                listing.check_size(total, "unpacked_megabytes")
    if not images:
        return None
    table = arrow_table(shard, parquet, leaving=column)
    cells = table.rows or [[] for _ in paths]
    rows = [[path, *row] for path, row in zip(paths, cells, strict=True)]
    return images, replace(table, header=[FILE_COLUMN, *(table.header or [])], rows=rows)
