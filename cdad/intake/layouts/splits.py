"""Recognise folders that are no classes: splits such as Val2017, and lots such as camera1."""

import re
from collections.abc import Collection

_KINDS = {
    "train": "train training trainval trn entrainement entrenamiento treino treinamento",
    "val": "val valid validation validate validating dev validacion",
    "test": "test tests testing tst eval evaluation holdout prueba teste",
    "rest": "pred predict prediction predictions inference unlabeled unlabelled extra fold",
}
_KIND_OF = {word: kind for kind, words in _KINDS.items() for word in words.split()}
_FILLER = "sets?|data|dataset|images?|imgs?|split|dir|folder|files|samples|pics|photos"
_WORD = re.compile(f"({'|'.join(_KIND_OF)})?({_FILLER}|v)?")
# Where, when or in which piece pictures came, and not what they show.
_LOT = re.compile(
    r"(.*[\W_])?(part|batch|chunk|shard|images?|imgs?|photos?|cam|camera|trap|card|site|station"
    r"|session|visit|folder|upload|archive|dis[ck])[\W_]*\d+\)?"
    r"|(cam|camera|site|station|trap|part|batch)[\W_]+[a-z]|dcim|\d{3}(?-i:[A-Z_]{4}[A-Z0-9]|_\d{4})"
    r"|(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d([\W_].*)?|.*-\d{8}T\d{6}Z[-\d]*",
    re.IGNORECASE,
)


def are_lots(names: Collection[str]) -> bool:
    return all(map(_LOT.fullmatch, names))


def words_of(name: str, digits: bool = False) -> str:
    """In lower case, with a space between them: TrainSet_2 gives "train set"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    return " ".join(re.findall(r"[^\W\d_]+" + r"|\d+" * digits, spaced))


def is_only_a_holder(name: str) -> bool:
    """Whether a folder's name, such as `images` or `test set`, says nothing of what is shown."""
    return bool(words_of(name)) and not _read(name)[1]


def split_kind(name: str) -> str | None:
    """Which split a file or folder is named after, whatever else its name says."""
    return _read(name)[0]


def split_folders(names: Collection[str]) -> dict[str, str]:
    """Those of these sibling folders that are named as splits, with their kinds.

    Further words count against it, as in bullet_train, unless another split shares them.
    """
    named = {name: read for name in names if (read := _read(name))[0]}
    kinds: dict[str, set[str | None]] = {}
    for kind, rest in named.values():
        kinds.setdefault(rest, set()).add(kind)
    certain = any(len(found) > 1 for found in kinds.values())
    return {
        name: kind
        for name, (kind, rest) in named.items()
        if kind and (not rest or len(kinds[rest]) > 1 or (certain and len(named) == len(names)))
    }


def _read(name: str) -> tuple[str | None, str]:
    """The split's kind, and the words that have nothing to do with it."""
    kind, rest = None, []
    for word in words_of(name).split():
        if match := _WORD.fullmatch(word):
            kind = kind or _KIND_OF.get(match[1])
        else:
            rest.append(word)
    return kind, " ".join(rest)
