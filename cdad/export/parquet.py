"""The table with its embeddings and thumbnails, for pandas, Embedding Atlas and `datasets`."""

import json
from pathlib import Path

import pandas as pd

from cdad.project.store import Project
from cdad.project.table import cells_of

_ROWS_A_GROUP = 2000


def write(path: Path, project: Project, table: pd.DataFrame) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    image = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    schema = pa.Schema.from_pandas(table, preserve_index=False)
    schema = schema.append(pa.field("embedding", pa.list_(pa.float32())))
    schema = schema.append(pa.field("image", image))
    features = {"info": {"features": {"image": {"_type": "Image"}}}}
    schema = schema.with_metadata({"huggingface": json.dumps(features)})
    with path.open("wb") as file, pq.ParquetWriter(file, schema) as writer:
        for start in range(0, len(table), _ROWS_A_GROUP):
            part = table.iloc[start : start + _ROWS_A_GROUP]
            rows = part.index.to_numpy()
            more = {
                "embedding": list(project.target.features[rows]),
                "image": [
                    {"bytes": jpeg, "path": None} for jpeg in project.target.thumbnails(rows)
                ],
            }
            writer.write_table(pa.Table.from_pydict(cells_of(part) | more, schema))
