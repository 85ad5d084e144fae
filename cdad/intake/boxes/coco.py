"""COCO's JSON."""

from typing import Any

from cdad.intake.boxes.marked import Marked, canvas_of
from cdad.intake.pixels.formats import Unreadable


def read(document: Any) -> list[Marked] | None:
    """None if it is something else, such as classes for whole images."""
    match document:
        case {"images": [*images], "annotations": [*marks]} if any(m.get("bbox") for m in marks):
            names = {str(c["id"]): c["name"] for c in document.get("categories", ())}
        case _:
            return None
    sizes = {str(image["id"]): (image.get("width"), image.get("height")) for image in images}
    found = {str(image["id"]): Marked(str(image["file_name"])) for image in images}
    for mark in marks:
        id_, category = str(mark.get("image_id")), str(mark.get("category_id"))
        marked = found.setdefault(id_, Marked(f"the image with the id {id_}"))
        with marked.reading(mark.get("bbox")):
            if mark.get("iscrowd") in (1, "1"):
                raise Unreadable("a box around a crowd, and no single object")
            if names and category not in names:
                raise Unreadable(
                    f"a box of the class {category}, which is not among the categories"
                )
            x, y, width, height = map(float, mark["bbox"])
            marked.add((x, y, width, height), canvas_of(*sizes[id_]), names.get(category, category))
    return list(found.values())
