"""Find the class folders in a tree, past the wrappers, splits and copies around them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from cdad.intake.layouts.classes import clean_name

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
Content = Callable[[str], Hashable]  # Of the file at a path. Equal for copies.


def are_lots(names: Collection[str]) -> bool:
    return all(map(_LOT.fullmatch, names))


def words_of(name: str, digits: bool = False) -> str:
    """In lower case, with a space between them: TrainSet_2 gives "train set"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    return " ".join(re.findall(r"[^\W\d_]+|\d+" if digits else r"[^\W\d_]+", spaced))


def is_only_a_holder(name: str) -> bool:
    """Whether a folder's name, such as `images` or `test set`, says nothing of what is shown."""
    return bool(words_of(name)) and not _parse_split(name)[1]


def split_kind(name: str) -> str | None:
    """Which split a file or folder is named after, whatever else its name says."""
    return _parse_split(name)[0]


def split_folders(names: Collection[str]) -> dict[str, str]:
    """Those of these sibling folders that are named as splits, with their kinds.

    Further words count against it, as in bullet_train, unless another split shares them.
    """
    named = {name: read for name in names if (read := _parse_split(name))[0]}
    kinds: dict[str, set[str | None]] = {}
    for kind, rest in named.values():
        kinds.setdefault(rest, set()).add(kind)
    certain = any(len(found) > 1 for found in kinds.values())
    return {
        name: kind
        for name, (kind, rest) in named.items()
        if kind and (not rest or len(kinds[rest]) > 1 or (certain and len(named) == len(names)))
    }


def _parse_split(name: str) -> tuple[str | None, str]:
    """The split's kind, and the words that have nothing to do with it."""
    kind, rest = None, []
    for word in words_of(name).split():
        if match := _WORD.fullmatch(word):
            kind = kind or _KIND_OF.get(match[1])
        else:
            rest.append(word)
    return kind, " ".join(rest)


@dataclass(eq=False)
class _Folder:
    name: str = ""
    place: str = ""
    folders: dict[str, "_Folder"] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)

    def every_file(self) -> list[str]:
        return self.files + [path for f in self.folders.values() for path in f.every_file()]

    def chain(self) -> Iterator["_Folder"]:
        """Itself, then each folder that is alone in the one before."""
        yield self
        if len(self.folders) == 1:
            yield from next(iter(self.folders.values())).chain()

    def subclasses(self) -> list["_Folder"]:
        """Its subfolders, or theirs where they are only called `images`, `train` or the like."""
        return [
            found
            for folder in self.folders.values()
            for found in (folder.subclasses() if is_only_a_holder(folder.name) else [folder])
        ]


@dataclass
class _Reading:
    classes: list[_Folder]
    splits: list[_Folder] = field(default_factory=list)
    doubt: str = ""
    warnings: list[str] = field(default_factory=list)

    @property
    def names(self) -> set[str]:
        """Of the classes, if there is more than one."""
        names = {folder.name.casefold() for folder in self.classes}
        return names if len(self.classes) > 1 and self.classes != self.splits else set()


@dataclass(frozen=True)
class Layout:
    labels: dict[str, str]  # By path. A file outside every class folder has none.
    copies: dict[str, str]  # By path, the class folder that its own repeats.
    splits: list[str]
    doubt: str  # Why `labels` may not be the classes at all.
    only_splits: bool
    joined: list[str]  # The subfolders that count as the class folder that they are in.
    warnings: list[str]


def folder_classes(
    paths: Sequence[str], content: Content = str, depth: int = 1
) -> list[str | None]:
    """Each path's class, or None for a file outside the class folders."""
    layout = read_layout(paths, content, depth)
    return [None if layout.only_splits else layout.labels.get(path) for path in paths]


def read_layout(paths: Iterable[str], content: Content, depth: int = 1) -> Layout:
    reading = _read(_tree(paths), content)
    labels: dict[str, str] = {}
    copies: dict[str, str] = {}
    for name, folders in _by_name(reading.classes).items():
        for number, folder in enumerate(folders):
            labels |= dict.fromkeys(folder.every_file(), name)
            if first := next((f for f in folders[:number] if _same(f, folder, content)), None):
                copies |= dict.fromkeys(folder.every_file(), first.place)
    classes = _by_name(reading.classes)
    for _ in range(depth - 1):
        classes = _deeper(classes, labels)
    joined = [inner.place for same in classes.values() for f in same for inner in f.subclasses()]
    splits = list(dict.fromkeys(folder.name for folder in reading.splits))
    only_splits = bool(splits) and reading.classes == reading.splits
    warnings = reading.warnings if depth == 1 or splits else []
    return Layout(labels, copies, splits, reading.doubt, only_splits, joined, warnings)


def _deeper(classes: dict[str, list[_Folder]], labels: dict[str, str]) -> dict[str, list[_Folder]]:
    """The next level's classes, which take over their files in `labels`.

    photo/dog and sketch/dog are one class where all have the same subfolders. Otherwise the
    `other` of two parents are two, each named with its parent.
    """
    below = {
        name: _by_name([inner for folder in folders for inner in folder.subclasses()])
        for name, folders in classes.items()
    }
    levels = [set(inner) for inner in below.values()]
    are_alike = all(_alike(levels[0], other) for other in levels[1:])
    uses = Counter(name for level in levels for name in level)
    uses.update(parent for parent, inner in below.items() if not inner)
    found: dict[str, list[_Folder]] = {}
    for parent, inner in below.items():
        for name, folders in inner.items():
            label = name if are_alike or uses[name] == 1 else f"{parent}/{name}"
            found.setdefault(label, []).extend(folders)
            labels |= {path: label for folder in folders for path in folder.every_file()}
    return found


def _tree(paths: Iterable[str]) -> _Folder:
    root = _Folder()
    for path in sorted(paths):
        folder = root
        for part in path.split("/")[:-1]:
            name = clean_name(part) or part
            if name not in folder.folders:
                folder.folders[name] = _Folder(name, f"{folder.place}{name}/")
            folder = folder.folders[name]
        folder.files.append(path)
    return root


def _read(around: _Folder, content: Content) -> _Reading:
    folders = list(around.folders.values())
    if len(folders) == 1 and folders[0].folders:
        return _read(folders[0], content)
    inside = {folder: _read(folder, content) for folder in folders}
    holders = [folder for folder in folders if inside[folder].names]
    kinds = split_folders(around.folders)
    splits = [folder for folder in folders if folder.name in kinds]

    if len(splits) == len(folders) > 0 and not holders:
        names = " and ".join(kinds)
        return _Reading(splits, splits, f"{names} look like splits, and hold no class folders")
    if set(splits) & set(holders) and (splits == folders or len(set(kinds.values())) > 1):
        return _pooled([f for f in splits if f in holders], inside, splits)
    # Whatever else their names say, as in public_test, these are splits if they share classes.
    hinted = {f: split_kind(" ".join(link.name for link in f.chain())) for f in holders}
    hinted = {folder: kind for folder, kind in hinted.items() if kind}
    if len(set(hinted.values())) > 1 and _all_alike([inside[folder] for folder in hinted]):
        return _pooled(list(hinted), inside, list(hinted))

    whole_sets = [folder for folder in holders if inside[folder].splits]
    if 2 * sum(len(f.every_file()) for f in whole_sets) > len(around.every_file()):
        if _all_alike([inside[folder] for folder in whole_sets]):
            return _pooled(whole_sets, inside, splits)
        names = " and ".join(folder.name for folder in whole_sets[:3])
        return _Reading(folders, doubt=f"{names} each hold splits, with other classes in them")
    if len(folders) > 1 and holders == folders:
        readings = list(inside.values())
        in_lots = are_lots(around.folders) and not any(are_lots(r.names) for r in readings)
        if in_lots or _are_copies(readings, content):
            return replace(_pooled(folders, inside, []), warnings=[])

    own = {folder.name.casefold() for folder in folders}
    again = [folder for folder in holders if _alike(inside[folder].names, own)]
    classes = [f for f in folders if f not in again] + [c for f in again for c in inside[f].classes]
    if len(folders) == 2 and len(splits) == 1 and splits[0] in holders and not splits[0].files:
        (other,) = set(folders) - set(splits)
        if other not in holders or _alike(inside[other].names, inside[splits[0]].names):
            doubt = f"{splits[0].name} may be a class beside {other.name}, or a split"
            return _Reading(folders, doubt=doubt)
    found = _Reading(classes)
    if holders == folders and len(folders) > 1 and not again and _all_alike([*inside.values()]):
        example = inside[folders[0]].classes[0].name
        found.warnings.append(
            f"Each class folder has the same subfolders, such as {example}. "
            f"If those are the classes, give one folder, such as {folders[0].place}, "
            "or set input.class_depth=2."
        )
    return found


def _pooled(
    sets: list[_Folder], inside: dict[_Folder, _Reading], splits: list[_Folder]
) -> _Reading:
    """The classes of all `sets`, and whatever their siblings hold of those classes."""
    names = {name for folder in sets for name in inside[folder].names}
    pooled = _Reading([], list(splits))
    for folder, reading in inside.items():
        if folder in sets or _alike(reading.names, names):
            pooled.classes += reading.classes
            pooled.splits += reading.splits
            pooled.doubt = pooled.doubt or reading.doubt
        else:
            pooled.classes += [f for f in folder.chain() if f.name.casefold() in names][:1]
    for folder in sets[:-1] if len(sets) == 2 else sets:
        others = {name for other in sets if other is not folder for name in inside[other].names}
        if others and not others & inside[folder].names:
            pooled.warnings.append(
                f"{folder.name} shares no class with the other splits. Its subfolders, such as "
                f"{inside[folder].classes[0].name}, are taken as further classes."
            )
    return pooled


def _alike(some: set[str], others: set[str]) -> bool:
    shared = len(some & others)
    return shared > 1 and 2 * shared > min(len(some), len(others))


def _all_alike(readings: list[_Reading]) -> bool:
    return all(_alike(readings[0].names, other.names) for other in readings[1:])


def _are_copies(readings: list[_Reading], content: Content) -> bool:
    first = readings[0].classes
    return all(
        len(other.classes) == len(first)
        and all(_same(a, b, content) for a, b in zip(first, other.classes, strict=True))
        for other in readings[1:]
    )


def _same(one: _Folder, other: _Folder, content: Content) -> bool:
    """By the names of all their files, and the content of a few."""
    ours, theirs = one.every_file(), other.every_file()
    names = ([path.rpartition("/")[2] for path in paths] for paths in (ours, theirs))
    return (
        one.name.casefold() == other.name.casefold()
        and next(names) == next(names)
        and all(content(ours[n]) == content(theirs[n]) for n in {0, len(ours) // 2, -1})
    )


def _by_name(classes: list[_Folder]) -> dict[str, list[_Folder]]:
    """train/Dog and test/dog are one class. Dog and dog side by side are two."""
    spellings: dict[str, list[_Folder]] = {}
    for folder in sorted(classes, key=lambda f: (f.place.count("/"), -len(f.files), f.place)):
        spellings.setdefault(folder.name.casefold(), []).append(folder)
    found: dict[str, list[_Folder]] = {}
    for folders in spellings.values():
        apart = len({folder.place[: -len(folder.name) - 1] for folder in folders}) < len(folders)
        for folder in folders:
            found.setdefault((folder if apart else folders[0]).name, []).append(folder)
    return found
