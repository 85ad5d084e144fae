"""The columns that say which file, frame and box an item is."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from cdad.intake.cuts import Cut
from cdad.intake.metadata import CUT_COLUMNS
from cdad.project.columns import Column

FILE = CUT_COLUMNS[0]


def cells_of(cut: Cut) -> dict[str, str]:
    values = cut.file, cut.frame, cut.seconds, *(cut.box or [None] * 4), cut.name, cut.score
    return {
        name: value if isinstance(value, str) else f"{value:.10g}"
        for name, value in zip(CUT_COLUMNS, values, strict=True)
        if value not in (None, "")
    }


def names_among(cuts: Iterable[Cut | None]) -> list[str]:
    used = {name for cut in cuts if cut for name in cells_of(cut)}
    return [name for name in CUT_COLUMNS if name in used]


def column_of(cells: Sequence[str]) -> Column:
    codes, texts = pd.factorize(np.array(["", *cells], object))
    return Column(texts.tolist(), codes[1:].astype(np.int32))
