"""Find what is damaged in a project, and restore it from the backups, the images or the rest."""

import io
import json
import tempfile
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image

from cdad.common import atomic
from cdad.common.errors import CdadError, Damaged, plain_file_errors
from cdad.intake import thumbnails
from cdad.intake.cuts import Cut, Cutter
from cdad.intake.pixels.decode import show, thumbnail
from cdad.intake.pixels.formats import Unreadable
from cdad.intake.thumbnails import Thumbnails
from cdad.model.layout import layout
from cdad.project import folder
from cdad.project.arrays import (
    AFTER,
    BEFORE,
    FEATURES,
    MAP,
    SORTINGS,
    UNTRAINED,
    save_arrays,
    save_rows,
)
from cdad.project.batches import CONTENT, TRAITS, Batch, Items, content_of
from cdad.project.database import Database
from cdad.project.folder import (
    ASSIGNMENTS,
    BACKUPS,
    DATABASE,
    FORMAT,
    MANIFEST,
    MODELS,
    THUMBNAILS,
    WORDS,
)
from cdad.project.inherited import Inherited, inherited_keys
from cdad.project.opening import format_of, open_project
from cdad.project.originals import originals_of
from cdad.project.store import LAYOUT, MODEL, Project
from cdad.project.table import NUMBERS, SHARES, catch_up
from cdad.project.upkeep import WORK_LOCK, complete_commit, keys_in

_NO_WORDS = "It was given up, and with it the suggested names."
_DISPENSABLE = {
    UNTRAINED: "It was given up, and with it the map from before training.",
    SORTINGS: "It was given up, and with it the comparison with the untrained sorting.",
    "subjects": "It was given up, so the batch's images count as whole pictures.",
    NUMBERS: _NO_WORDS,
    SHARES: _NO_WORDS,
}
_NO_MODEL = "It cannot be restored. Copy it back from elsewhere, or train the run again."
_LOST = "It cannot be restored. Copy it back from elsewhere."
_GREY = thumbnail(Image.new("RGB", (64, 64), "grey"))
_FORGET_LOST_SCENES = """
UPDATE items SET cut = json_remove(cut, '$.scene')
WHERE batch = ? AND json_extract(cut, '$.scene[0]') + json_extract(cut, '$.scene[1]') > ?
"""


@dataclass(frozen=True)
class Damage:
    file: str  # In the project's folder.
    outcome: str = ""  # Of a repair.
    is_mended: bool = False

    def __str__(self) -> str:
        tense = "was" if self.is_mended else "is"
        return f"{self.file} {tense} missing or damaged. {self.outcome}".strip()


def check(path: Path, *, repair: bool = False) -> list[Damage]:
    """Read every file that a project uses, and return those that are not as they were written.

    Without `repair` it changes nothing, and can look no further than a damaged database.
    """
    with plain_file_errors():
        _bring_up_to_date(path)
        if not repair:
            is_sound = _is_sound(path / DATABASE)
            return list(map(Damage, _damaged_files(path) if is_sound else [DATABASE]))
        with FileLock(path / WORK_LOCK):
            found = [] if _is_sound(path / DATABASE) else [_restore_database(path)]
            if found and not found[0].is_mended:
                return found
            found += [_mend(path, name) for name in _damaged_files(path)]
        if any(damage.is_mended for damage in found):
            database = Database(path / DATABASE)
            database.set_fact(LAYOUT, folder.new_key())  # Whoever has it open reads it again.
            database.set_fact(ASSIGNMENTS, None)
            catch_up(open_project(path))
        return found


def _bring_up_to_date(path: Path) -> None:
    """Converts or refuses another format, unless it is damage that makes the manifest say so."""
    complete_commit(path)
    with suppress(Damaged):
        if format_of(path) == FORMAT:
            return
    with suppress(Damaged, ValueError):
        if json.loads(_copy_of(path, MANIFEST) or "{}").get("format") == FORMAT:
            return
    try:
        open_project(path)
    except Damaged as error:
        if not folder.backups_of(path):
            raise CdadError(
                f"The run's file {error.file} is missing or damaged, and it has no backup."
            ) from error


def _is_sound(database: Path) -> bool:
    with suppress(Damaged):
        Database(database).check()
        return True
    return False


def _is_intact(path: Path, name: str) -> bool:
    with suppress(Damaged):
        folder.verify(path, name)
        return True
    return False


def _damaged_files(path: Path) -> list[str]:
    """In the order in which they can be rebuilt from each other."""
    database = Database(path / DATABASE)
    with database.transaction():
        used = {database.fact(MODEL), *database.column("SELECT key FROM batches")}
        used.update(inherited_keys(database))
        names = database.column("SELECT path FROM files WHERE checksum NOT NULL ORDER BY path")
    found = [name for name in names if keys_in(name) <= used and not _is_intact(path, name)]
    order = [None, *_REBUILDERS]

    def turn(name: str) -> int:
        return order.index(stem) if (stem := Path(name).stem) in order else 0

    return sorted(found, key=turn)


def _copy_of(path: Path, name: str) -> bytes | None:
    found = Database(path / DATABASE).column("SELECT copy FROM files WHERE path = ?", name)
    return found[0] if found else None


def _restore_database(path: Path) -> Damage:
    backups = folder.backups_of(path, folder.identity(path)) or folder.backups_of(path)
    if not (backup := next(filter(_is_sound, backups), None)):
        return Damage(DATABASE, f"It has no sound backup. {_LOST}")
    database, aside = Database(path / DATABASE), f"{BACKUPS}/damaged-{folder.new_key()}.sqlite"
    for ending in ("", "-journal"):
        with suppress(FileNotFoundError):
            atomic.rename(path / f"{DATABASE}{ending}", path / f"{aside}{ending}")
    atomic.write_bytes(database.path, Database(backup).sound_copy())
    # What was due for removal then has gone, and a user's file may have taken its name.
    database.write("DELETE FROM files WHERE checksum IS NULL")
    ((time, action),) = database.rows("SELECT time, action FROM log ORDER BY id DESC LIMIT 1")
    last = f"“{action or 'The first sorting'}”, on {datetime.fromtimestamp(time):%Y-%m-%d at %H:%M}"
    outcome = f"It was restored from a backup whose last change is {last}."
    kept = f" The damaged file is now {aside}." if (path / aside).exists() else ""
    return Damage(DATABASE, outcome + kept, True)


def _mend(path: Path, name: str) -> Damage:
    file, stem = path / name, Path(name).stem
    if copy := _copy_of(path, name):
        atomic.write_bytes(file, copy)
        return Damage(name, "It was restored from the database's copy.", True)
    if stem in _DISPENSABLE:
        folder.discard(path, [name, WORDS] if _DISPENSABLE[stem] == _NO_WORDS else [name])
        folder.remove_discarded(path)
        return Damage(name, _DISPENSABLE[stem], True)
    project = Project(path)
    if file.parent.name in project.inherited.keys:
        if stem != THUMBNAILS:
            return Damage(name, _LOST)
        _keep_readable_thumbnails(project, file)
        return Damage(name, "Its unreadable thumbnails were given up.", True)
    batch = next((batch for batch in project.batches if batch.key == file.parent.name), None)
    if batch and stem in _REBUILDERS:
        rebuild, source = _REBUILDERS[stem]
        with suppress(CdadError):  # What it is derived from is lost too.
            if not _is_intact(path, name):  # One map mends them all.
                file.parent.mkdir(parents=True, exist_ok=True)
                rebuild(project, batch, file)
                folder.record(path, [file])
            return Damage(name, f"It was rebuilt from {source}.", True)
    return Damage(name, _NO_MODEL if name.startswith(MODELS) else _LOST)


def _keep_readable_thumbnails(project: Project, file: Path) -> None:
    """Inherited examples have no originals. One without a thumbnail still has its features."""
    inherited = project.inherited
    part = inherited.parts[inherited.keys.index(file.parent.name)]
    rows = np.flatnonzero(inherited.has_thumbnail).tolist()
    readable = {inherited.digests[row] for row in rows if _readable_thumbnail(inherited, row)}
    kept = {digest: place for digest, place in part.thumbnails.items() if digest in readable}
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()
    with project.database.transaction(writing=True) as connection:
        replace(part, thumbnails=kept).update(connection)
        folder.record(project.path, [file])


def _content(project: Project, batch: Batch, file: Path) -> None:
    save_rows(file, content_of(project.items[batch.role].column(batch, "digest")))


def _thumbnails(project: Project, batch: Batch, file: Path) -> None:
    """Each that differs from its original's is appended anew. One that is lost is left grey."""
    items, store = project.items[batch.role], Thumbnails(file)
    limits, scales, size = project.config.limits, batch.details.scales, file.stat().st_size
    rows: dict[str, list[tuple[int, Cut | None]]] = defaultdict(list)
    for row, name, cut in zip(
        items.rows(batch), items.files(batch), items.cuts(batch), strict=True
    ):
        rows[name].append((row, cut))
    moved = []
    with ExitStack() as stack:
        read = originals_of(project, batch, stack)
        for name, own in rows.items():
            fresh: dict[Cut | None, bytes] = {}
            cuts = [cut for _, cut in own if cut]
            with suppress(Unreadable):
                if (data := read(name)) and cuts:
                    parts = Cutter(name, data, "", limits, scales).again(cuts)
                    fresh = {cut: thumbnail(shown.image) for cut, shown in parts}
                elif data:
                    fresh = {None: thumbnail(show(data, limits.pixels, scales=scales).image)}
            for row, cut in own:
                old = _readable_thumbnail(items, row)
                if (jpeg := fresh.get(cut) or old or _GREY) != old:
                    moved.append((*store.append(jpeg), int(items.ids[row])))
    with project.database.transaction(writing=True) as connection:
        statement = "UPDATE items SET thumbnail_start = ?, thumbnail_size = ? WHERE id = ?"
        connection.executemany(statement, moved)
        connection.execute(_FORGET_LOST_SCENES, (batch.key, size))


def _readable_thumbnail(items: Items | Inherited, row: int) -> bytes | None:
    with suppress(CdadError, OSError):
        Image.open(io.BytesIO(jpeg := items.thumbnail(row))).load()
        return jpeg
    return None


def _traits(project: Project, batch: Batch, file: Path) -> None:
    items = project.items[batch.role]
    jpegs = (_readable_thumbnail(items, row) for row in items.rows(batch))
    measured = (thumbnails.measure(jpeg) if jpeg else thumbnails.UNKNOWN for jpeg in jpegs)
    save_rows(file, np.frombuffer(b"".join(measured), thumbnails.TRAITS))


def _embedded(project: Project, batch: Batch, file: Path) -> None:
    from cdad.encode.hardware import choose_hardware  # These import torch.
    from cdad.pipeline.model import Model
    from cdad.pipeline.recall import recall

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=project.path)))
        pictures = recall(project, batch, project.config, stack, scratch, lambda: None)
        model = Model.load(project, choose_hardware("auto", project.config.precision))
        found = model.embed(pictures, domain=batch.role)
    arrays = {
        BEFORE: found.embeddings.before,
        AFTER: found.embeddings.after,
        FEATURES: found.features,
    }
    save_arrays(file.parent, np.arange(batch.count), **{file.stem: arrays[file.stem]})


def _map(project: Project, batch: Batch, file: Path) -> None:
    """The whole map is laid out again, since its batches must share one."""
    target = project.target.features[:]
    source = project.source.features[:].reshape(-1, target.shape[1])
    sides = layout(source, target, "umap", project.manifest["seed"])
    for items, places in zip((project.source, project.target), sides, strict=True):
        for each in items.batches:
            save_arrays(project.model_folder / each.key, items.rows(each), map=places)
            folder.record(project.path, [project.model_folder / each.key / file.name])


_REBUILDERS = {
    CONTENT: (_content, "the database"),
    THUMBNAILS: (_thumbnails, "the originals, as far as those were found"),
    TRAITS: (_traits, "the thumbnails"),
    **dict.fromkeys((BEFORE, AFTER, FEATURES), (_embedded, "the images")),
    MAP: (_map, "the features"),
}
