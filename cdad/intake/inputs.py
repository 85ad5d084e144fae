"""Open a run's source and target together, which may be one partly labelled place."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cdad.common.errors import CdadError
from cdad.intake.containers.entries import Listing
from cdad.intake.containers.listing import open_listing
from cdad.intake.layouts.classes import check_classes
from cdad.intake.layouts.labels import Labelling, labelled, read_labels
from cdad.intake.layouts.masks import MASK
from cdad.intake.metadata import with_captures_of_empty, with_metadata
from cdad.intake.splitting import with_boxes, with_frames
from cdad.intake.tables.reader import may_be_table
from cdad.settings.config import Config, Input


@contextmanager
def open_input(location: Path, config: Config, side: str) -> Iterator[Listing]:
    with open_listing(location, config.limits, zip_encoding=config.input.zip_encoding) as listing:
        yield with_boxes(with_frames(listing, config.input), config.input, side)


@contextmanager
def open_inputs(
    source: Path | None,
    target: Path,
    config: Config,
    metadata: Path | None = None,
    of_source: Input | None = None,
) -> Iterator[tuple[Listing | None, Listing]]:
    """A hopeless input is refused here, before anything is decoded.

    `of_source` is how the source is read, if that is not as `config` says.
    """
    if source is None:
        with open_pile(target, config, metadata) as pile:
            yield None, pile
        return
    reading = config.model_copy(update={"input": of_source or config.input})
    side = "target" if source == target and config.input.box_file else "source"
    with open_input(source, reading, side) as listing:
        if source.is_file() and may_be_table(source.name) and not listing.shards:
            raise CdadError(
                f"{source} is a table without images. Give the images as the source, "
                "and the table with --labels."
            )
        labelling = read_labels(listing, reading.input)
        if source == target:
            known, pile = divided(listing, labelling)
            check_source(known)
            pile = with_captures_of_empty(with_metadata(pile, config.input, metadata))
            yield _announced(known), _announced(pile)
            return
        check_source(known := labelled(listing, labelling))
        with open_pile(target, config, metadata) as pile:
            yield _announced(known), pile


@contextmanager
def open_pile(location: Path, config: Config, metadata: Path | None) -> Iterator[Listing]:
    with open_input(location, config, "target") as pile:
        check_target(pile)
        for warning in pile.warnings:
            logging.getLogger("cdad").warning(warning)
        yield _announced(with_captures_of_empty(with_metadata(pile, config.input, metadata)))


def _announced(listing: Listing) -> Listing:
    for note in listing.notes:
        logging.getLogger("cdad").info(note)
    return listing


def divided(listing: Listing, labelling: Labelling) -> tuple[Listing, Listing]:
    """The images with a label, and the others. If there are no others, all are sorted."""
    if not labelling.rest:
        examples = [
            entry
            for entry in listing.entries
            if labelling.left_out.get(entry.path) != MASK and entry.path not in labelling.tables
        ]
        return labelled(listing, labelling), replace(
            listing, entries=examples, notes=[], warnings=[]
        )
    rest = [entry for entry in listing.entries if entry.path in labelling.rest]
    note = f"The {len(rest):,} images without a label are the ones to sort."
    pile = Listing(listing.name, listing.limits, rest, notes=[note])
    pile.boxes, pile.frames, pile.empty = listing.boxes, listing.frames, listing.empty
    empty = {entry.path for entry in listing.empty}
    pile.skipped = [(path, why) for path, why in listing.skipped if path in empty]
    return labelled(listing, labelling, rest_is_sorted=True), pile


def check_source(source: Listing) -> None:
    found = [label for entry in source.entries for label in source.labels_of(entry.path)]
    try:
        check_classes(found, source.name, source.limits.classes)
    except CdadError as error:
        # What was left out may be just what is missing.
        limited = [f"{p} is {why}." for p, why in sorted(source.skipped) if "(limits." in why]
        failed = [
            warning
            for warning in source.warnings
            if warning.startswith("No image of") or " box" in warning
        ]
        raise CdadError(" ".join([str(error), *limited[:1], *failed[:1], *source.notes])) from None


def check_target(listing: Listing) -> None:
    if not listing.entries:
        why = listing.first_skipped()
        raise CdadError(
            f"{listing.name} has no images to sort{why}. Give a folder or ZIP of images."
        )
