"""Recognise the names of a data set's splits, such as train, Val2017 and seg_test."""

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
    for word in re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()):
        if match := _WORD.fullmatch(word):
            kind = kind or _KIND_OF.get(match[1])
        else:
            rest.append(word)
    return kind, " ".join(rest)
