"""Pascal VOC's XML, one file for each image."""

from xml.etree import ElementTree

from cdad.intake.boxes.marked import Marked, canvas_of


def read(text: str) -> list[Marked] | None:
    """Its corners are taken as the labelling tools write them, from 0."""
    root = ElementTree.fromstring(text.lstrip())
    if root.tag != "annotation":
        return None
    marked = Marked(None)
    for mark in root.findall("object"):
        corners = [mark.findtext(f"bndbox/{end}") for end in ("xmin", "ymin", "xmax", "ymax")]
        with marked.reading(corners):
            left, top, right, bottom = (float((end or "").replace(",", ".")) for end in corners)
            canvas = canvas_of(root.findtext("size/width"), root.findtext("size/height"))
            marked.add((left, top, right - left, bottom - top), canvas, mark.findtext("name", ""))
    return [marked]
