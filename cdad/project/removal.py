"""Take a batch out of a project, for good."""

from cdad.common.errors import CdadError
from cdad.project.editor import Editor
from cdad.project.edits.corrections import finish, images
from cdad.project.log import Entry
from cdad.project.sorting import Sorting
from cdad.project.store import Project


def remove_batch(editor: Editor, name: str) -> Entry:
    batch = editor.project.batch(name)

    def without(now: Sorting, project: Project) -> Sorting:
        if not len(project.target):
            raise CdadError(f"{name} is the only batch to sort. Delete the run instead.")
        return finish(now, f"Removed the batch {name}, with {images(range(batch.count))}")

    return editor.rearrange("removal", without, removed=[batch])
