"""Decide where a source's labels come from: its boxes, folders, tables or its files' names."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from cdad.common.errors import CdadError, Unclear
from cdad.intake.containers.entries import BY_BOX, READ_ERRORS, Entry, Listing
from cdad.intake.containers.listing import file_entry
from cdad.intake.layouts.classes import clean_name, marks_among, some, usual_spellings
from cdad.intake.layouts.folders import (
    Layout,
    are_lots,
    is_only_a_holder,
    read_layout,
    split_folders,
    split_kind,
)
from cdad.intake.layouts.masks import MASK, find_masks
from cdad.intake.layouts.table_labels import TableLabels, Tables
from cdad.intake.pixels.formats import IMAGE_ENDINGS
from cdad.settings import Input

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
LOOSE = "not inside a class folder"
_FOLDERS = {"folders": "folders (each is a class)"}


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


@dataclass
class Labelling:
    labels: dict[str, str]  # By path.
    rest: dict[str, str]  # The images without a label, and why.
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # Neither to learn from nor to sort.
    tables: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def include(self, other: "Labelling", places: dict[str, str]) -> None:
        """`places` gives the paths here of those of its files that are taken over."""
        for name in ("labels", "rest", "left_out"):
            theirs = getattr(other, name).items()
            getattr(self, name).update({places[p]: value for p, value in theirs if p in places})
        self.tables += [places.get(path, path) for path in other.tables]
        self.notes += [note for note in other.notes if note not in self.notes]
        self.warnings += other.warnings

    def leave_out_masks(self, masks: set[str]) -> None:
        for path in masks:
            self.labels.pop(path, None)
            self.rest.pop(path, None)
        self.left_out |= dict.fromkeys(masks, MASK)
        if masks:
            said = f"{len(masks):,} masks, such as {min(masks)}, are not used"
            self.notes.append(f"{said}: they are neither examples nor class labels.")


def read_labels(listing: Listing, options: Input, given: Sequence[Entry] = ()) -> Labelling:
    """`given` are tables from outside the listing, which are then the only ones to be read."""
    images = {entry.path: entry for entry in listing.entries if entry.seems_an_image()}
    masks = find_masks(images, listing.limits.pixels)
    images = {path: entry for path, entry in images.items() if path not in masks}
    given = [_given(Path(options.labels), listing)] if options.labels else given
    given = [table for table in given if table.path not in listing.box_tables]
    without_boxes = partial(_read, listing, images, options, given, has_masks=bool(masks))
    is_settled = given or options.labels_from or options.label_column is not None
    labelling = None
    if is_settled and listing.box_tables and not given:  # The settings may be about that table.
        with suppress(CdadError):
            labelling = without_boxes()
        is_settled = False
    if not (labelling or is_settled):
        labelling = _from_boxes(listing, images, without_boxes)
    labelling = labelling or without_boxes()
    labelling.leave_out_masks(masks)
    return labelling


def _from_boxes(
    listing: Listing, images: dict[str, Entry], without_boxes: Callable[[], Labelling]
) -> Labelling | None:
    """Boxes that are all called alike, as `object`, take their files' classes if there are any."""
    drawn = {p: boxes for p, boxes in listing.boxes.items() if all(b.score is None for b in boxes)}
    if not (names := {box.name for boxes in drawn.values() for box in boxes}):
        return None
    if len(names) == 1:
        with suppress(CdadError):
            if len(set((other := without_boxes()).labels.values())) > 1:
                return other
    rest = {path: "has no box with a class" for path in images if path not in drawn}
    return Labelling(dict.fromkeys(drawn, BY_BOX), rest, ["The classes are the boxes' names."])


def _read(
    listing: Listing,
    images: dict[str, Entry],
    options: Input,
    given: Sequence[Entry],
    has_masks: bool,
) -> Labelling:
    def content(path: str) -> bytes | str:
        with suppress(*READ_ERRORS):
            return images[path].read()
        return path

    tables = Tables(listing, images, content, options)
    if given:
        return _from_tables(tables.given(given), images, options)
    if options.labels_from == "names":
        return _from_names(name_labels(images, asked=True), images, options)
    layout = read_layout(images, content, options.class_depth)
    if options.labels_from == "folders":
        return _from_folders(layout, images, options)
    if options.labels_from == "table" or options.label_column is not None:
        return _from_tables(tables.required(), images, options)

    names = set(layout.labels.values())
    has_folders = len(names) > 1 and not layout.doubt
    folders_say = has_folders and not are_lots(names)
    try:
        found = tables.inside(layout.labels if has_folders else {}, folders_say)
    except CdadError as error:
        if isinstance(error, Unclear) or not has_folders:
            raise
        other = f"Or are the folders ({some(sorted(names), 3)}) the classes?"
        raise Unclear(f"{error} {other}", "labels_from", _FOLDERS) from error
    if found and (not folders_say or _overrules(found, layout, listing.name)):
        return _from_tables(found, images, options)

    labelling = _without_a_table(layout, images, options, listing.name, folders_say, has_masks)
    labelling.notes += tables.notes[:3]
    if found:
        labelling.notes.append(f"{some(found.tables, 2)} is not used, since the folders count.")
        labelling.warnings += _disagreement(found, layout)
    return labelling


def _without_a_table(
    layout: Layout,
    images: dict[str, Entry],
    options: Input,
    place: str,
    folders_say: bool,
    has_masks: bool,
) -> Labelling:
    folders = set(layout.labels.values())
    named = {} if folders_say else name_labels(images)
    classes = set(named.values())
    # Files are also named after their split or their camera.
    pairs = {(layout.labels.get(path), name) for path, name in named.items()}
    if named and len(split_folders(classes)) < 2 and not len(pairs) == len(folders) == len(classes):
        if len(folders) > 1 and not layout.only_splits:
            raise Unclear(
                f"In {place}, the folders ({some(sorted(folders), 3)}) and the files' names "
                f"({some(sorted(classes), 3)}) give different classes. Which are the labels?",
                "labels_from",
                {"names": "names", "folders": "folders"},
            )
        return _from_names(named, images, options)
    if has_masks and (layout.only_splits or all(map(is_only_a_holder, folders))):
        return Labelling({}, dict.fromkeys(images, LOOSE))
    if layout.doubt:
        raise Unclear(
            f"In {place}, {layout.doubt}. Give the folder that holds the class folders, or "
            "add a table of labels. Or are these folders the classes?",
            "labels_from",
            _FOLDERS,
        )
    return _from_folders(layout, images, options)


def labelled(listing: Listing, labelling: Labelling, rest_is_sorted: bool = False) -> Listing:
    """The source. Files that are no images stay in it, to be skipped with their own reason."""
    unused = labelling.left_out | ({} if rest_is_sorted else labelling.rest)
    gone = {*labelling.rest, *labelling.left_out, *labelling.tables}
    warnings = [*listing.warnings, *labelling.warnings]
    if labelling.rest and not rest_is_sorted:
        warnings.append(rest_warning(labelling.rest))
    return replace(
        listing,
        entries=[entry for entry in listing.entries if entry.path not in gone],
        skipped=[*listing.skipped, *unused.items()],
        labels=labelling.labels,
        notes=[*listing.notes, *labelling.notes],
        warnings=warnings,
    )


def _given(file: Path, listing: Listing) -> Entry:
    if not file.is_file():
        raise CdadError(f"The table {file} does not exist. Check the path for a typing mistake.")
    entry = file_entry(file, file.name)
    inside = (e for e in listing.entries if file.as_posix().endswith(f"/{e.path}"))
    return next((e for e in inside if e.size == entry.size and e.read() == entry.read()), entry)


def _from_folders(layout: Layout, images: dict[str, Entry], options: Input) -> Labelling:
    note = "The classes are the folders' names"
    if layout.splits and not layout.only_splits:
        note += f", from inside the splits {some(layout.splits)}"
    elif like_splits := list(split_folders(set(layout.labels.values()))):
        note += f", even {some(like_splits)}"
    copies = f" {len(layout.copies):,} images are there twice, and are used once."
    labelling = Labelling(
        labels={path: name for path, name in layout.labels.items() if path not in layout.copies},
        rest={path: LOOSE for path in images if path not in layout.labels},
        notes=([f"{note}.{copies if layout.copies else ''}"] if layout.labels else []),
        left_out={path: f"a second copy of {place}" for path, place in layout.copies.items()},
        warnings=list(layout.warnings),
    )
    if layout.joined:
        labelling.notes.append(
            f"Subfolders, such as {some(sorted(layout.joined), 2)}, are joined under their class "
            f"folder. To make them the classes, set input.class_depth={options.class_depth + 1}."
        )
    if options.labels_from == "folders":
        return labelling
    names = set(labelling.labels.values())
    marks, _ = marks_among(names, "the folders", options, deliberate=True)
    # A folder called `unknown` beside one other is the second of two classes.
    _take_off(labelling, marks if len(names - marks) > 1 else set())
    _respell(labelling, usual_spellings(names - marks, "the folders", options, deliberate=False))
    return labelling


def _from_tables(found: TableLabels, images: dict[str, Entry], options: Input) -> Labelling:
    place = some(found.tables, 2)
    labelling = Labelling(
        labels=found.labels,
        rest={
            path: found.reasons.get(path, f"has no label in {place}")
            for path in images
            if path not in found.labels
        },
        notes=[f"The labels are from {found.column} of {some(found.tables, 3)}."],
        tables=found.tables,
        warnings=found.warnings,
    )
    return labelling if found.is_ours else _tidied(labelling, place, options, found.is_typed)


def _from_names(labels: dict[str, str], images: dict[str, Entry], options: Input) -> Labelling:
    rest = {path: "has no label in its name" for path in images if path not in labels}
    notes = [
        f"The labels are from the files' names, as {labels[path]} from {path}."
        for path in sorted(labels)[:1]
    ]
    return _tidied(Labelling(labels, rest, notes), "the files' names", options, deliberate=True)


def _tidied(labelling: Labelling, place: str, options: Input, deliberate: bool) -> Labelling:
    names = set(labelling.labels.values())
    marks, kept = marks_among(names, place, options, deliberate)
    _take_off(labelling, marks)
    _respell(labelling, usual_spellings(names - marks, place, options, deliberate))
    if kept:
        labelling.warnings.append(
            f"{some(kept)} in {place} is taken for a class. "
            "If it means that an image has no label, set input.no_label=all."
        )
    return labelling


def _take_off(labelling: Labelling, marks: set[str]) -> None:
    marked = {path: name for path, name in labelling.labels.items() if name in marks}
    labelling.labels = {p: name for p, name in labelling.labels.items() if p not in marked}
    labelling.rest |= {path: f'"{name}" is no label' for path, name in marked.items()}
    if marks:
        labelling.notes.append(f"Taken as no label: {some(sorted(marks))}.")


def _respell(labelling: Labelling, usual: dict[str, str]) -> None:
    labelling.labels = {path: usual.get(name, name) for path, name in labelling.labels.items()}
    if usual:
        pairs = [f"{other} as {name}" for other, name in sorted(usual.items())]
        labelling.notes.append(f"Each number is one class, with {some(pairs, 3)}.")


def _overrules(found: TableLabels, layout: Layout, place: str) -> bool:
    """Whether a table counts for more than what look like class folders."""
    pairs = {(layout.labels.get(path, ""), label) for path, label in found.labels.items()}
    folders, labels = ({pair[n] for pair in pairs} for n in (0, 1))
    if found.is_a_guess and len(folders) < 2:
        return False
    if found.is_ours or len(folders) < 2 or len(split_folders(folders)) > 1:
        return len(labels) > 1
    shared = {name.casefold() for name in folders} & {name.casefold() for name in labels}
    if shared or len(labels) < 2 or len(pairs) == len(folders) >= len(labels):
        return False
    raise Unclear(
        f"In {place}, the folders ({some(sorted(folders - {''}), 3)}) and "
        f"{some(found.tables, 2)} ({some(sorted(labels), 3)}) give different classes. "
        "Which are the labels?",
        "labels_from",
        {"table": "table", "folders": "folders"},
    )


def _disagreement(found: TableLabels, layout: Layout) -> list[str]:
    names = {name.casefold() for name in layout.labels.values()}
    differing = [
        path
        for path, label in found.labels.items()
        if label.casefold() in names
        and label.casefold() != layout.labels.get(path, label).casefold()
    ]
    warning = (
        f"{some(found.tables, 2)} gives {len(differing):,} image(s) another class than their "
        f"folder, such as {min(differing, default='')}. The folders count, without --labels."
    )
    return [warning] if differing else []


def rest_warning(rest: dict[str, str]) -> str:
    reason = Counter(rest.values()).most_common(1)[0][0]
    example = min(path for path in rest if rest[path] == reason)
    if reason == LOOSE:
        return (
            f"{len(rest):,} loose file(s) beside the class folders are not used, such as {example}."
        )
    return f"{len(rest):,} image(s) are not used, such as {example} ({reason})."
