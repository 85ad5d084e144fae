"""Take a batch out of a project, for good."""

from cdad.common.errors import CdadError
from cdad.encode import cache
from cdad.project.batches import digests_in
from cdad.project.editor import Editor
from cdad.project.edits.cleaning import stranded_by
from cdad.project.edits.corrections import bring_back, finish, images
from cdad.project.log import Entry
from cdad.project.sorting import Sorting
from cdad.project.store import Project


def remove_batch(editor: Editor, name: str) -> Entry:
    batch = editor.project.batch(name)
    stranded, digests = stranded_by(editor.project, batch), digests_in(editor.project.path)

    def without(now: Sorting, project: Project) -> Sorting:
        if not len(project.target):
            raise CdadError(f"{name} is the only batch to sort. Delete the run instead.")
        if len(rows := project.target.find(stranded)[0]):
            now = bring_back(now, rows)
        return finish(now, f"Removed the batch {name}, with {images(range(batch.count))}")

    entry = editor.rearrange("removal", without, removed=[batch])
    cache.forget(digests - digests_in(editor.project.path))
    return entry
