"""MegaDetector's JSON, for images and videos."""

from typing import Any

from cdad.intake.boxes.marked import Marked
from cdad.intake.pixels.box import SHARES

_USUAL_THRESHOLD = 0.2  # Its makers' advice for version 5, if the file gives none.


def read(document: Any) -> list[Marked] | None:
    match document:
        case {"images": [*images]} if any("detections" in image for image in images):
            names = document.get("detection_categories", {})
        case _:
            return None
    detector = document.get("info", {}).get("detector_metadata", {})
    least, found = float(detector.get("typical_detection_threshold") or _USUAL_THRESHOLD), []
    for image in images:
        if image.get("detections") is None:  # It failed there, so the image is taken whole.
            continue
        marked = Marked(
            str(image["file"]), if_empty=f"it has no box with a score of {least:g} or more"
        )
        found.append(marked)
        for mark in image["detections"]:
            with marked.reading(mark):
                if (score := float(mark["conf"])) >= least:
                    x, y, width, height = map(float, mark["bbox"])
                    kind, frame = str(mark.get("category", "")), mark.get("frame_number")
                    frame = None if frame is None else int(frame)
                    marked.add((x, y, width, height), SHARES, names.get(kind, kind), score, frame)
    return found
