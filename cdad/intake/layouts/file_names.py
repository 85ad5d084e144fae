"""Labels in the files' own names, as in cat.1.jpg, green_001.jpg and 12-red fox.png."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection

from cdad.intake.layouts.classes import clean_name
from cdad.intake.layouts.splits import split_kind
from cdad.intake.pixels.formats import IMAGE_ENDINGS

# What cameras, phones and programs call any picture.
_ANY_PICTURE = re.compile(
    r"im(g[a-z]?|ages?)?|dsc[a-z]?|dcim|pxl|dji|gopr|mvimg|pano|sam|cimg|pict?|pictures?|photos?"
    r"|foto|bild|screen|shot|screenshot|capture|scan|frame|file|sample|untitled|download|copy"
    r"|whatsapp|wa|at|am|pm|jpe?g|png|rf|tile|slice|page|cam|camera|edited|resized|aug",
    re.IGNORECASE,
)
_HASH = re.compile(r"(?<![^\W_])(?=[a-f]*[0-9])[0-9a-f]{6,}(?![^\W_])", re.IGNORECASE)
_WORDS = re.compile(r"[^\W\d_]+(?:[ _'’-]+[^\W\d_]+)*")
_FEWEST = 2  # Images under a name, for it to be a class and not one picture's title.


def name_labels(paths: Collection[str], asked: bool = False) -> dict[str, str]:
    """By path. Unless `asked`, there are none but where most files are named in this way."""
    labels = {path: label for path in paths if (label := _label(path))}
    if asked:
        return labels
    counts = Counter(labels.values())
    repeated = [count for name, count in counts.items() if count >= _FEWEST and len(name) > 1]
    is_plain = len(repeated) > 1 and sum(repeated) >= max(0.9 * len(labels), len(paths) / 2)
    return labels if is_plain else {}


def _label(path: str) -> str | None:
    """The one run of words among the numbers."""
    name = clean_name(path.rpartition("/")[2])
    stem = posixpath.splitext(name)[0] if name.lower().endswith(IMAGE_ENDINGS) else name
    runs = [run for found in _WORDS.findall(_HASH.sub("0", stem)) if (run := _trimmed(found))]
    if len(runs) > 1:  # train_001_cat.jpg is a cat, and train_001.jpg beside car_001.jpg a train.
        runs = [run for run in runs if len(run) > 1 and not split_kind(run)]
    return runs[0] if len(runs) == 1 else None


def _trimmed(run: str) -> str:
    words = [w for w in re.finditer(r"[^\W_]+", run) if not _ANY_PICTURE.fullmatch(w[0])]
    return run[words[0].start() : words[-1].end()] if words else ""
