"""The JSON and XML of detectors and labelling tools. Each form is known by its structure."""

import math
import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from cdad.intake.boxes.marked import (
    UNNAMED,
    USUAL_THRESHOLD,
    Marked,
    Unusable,
    around,
    canvas_of,
    centred,
    cornered,
    ellipse,
    paired,
    score_of,
    sized,
    turned,
)
from cdad.intake.pixels.box import SHARES, Rectangle
from cdad.intake.pixels.formats import Unreadable

Form = tuple[str, list[Marked]]  # What it is called, and what the file says of each image.
_EARLY_MEGADETECTOR = re.compile(r"(md|megadetector)?[\W_]*v[234](?!\d)", re.IGNORECASE)
_EARLY_THRESHOLD = 0.8
_NO_AREA = "a point or a line, around which there is no box"


def read_json(document: Any) -> Form | None:
    """None if it is of no form that is known here."""
    match document:
        case {"images": [*images], "annotations": [*marks]} if any(map(_has_a_place, marks)):
            return "COCO", _coco(images, marks, document.get("categories") or [])
        case {"images": [*images]} if _any_has(images, "file", "detections"):
            return "MegaDetector", list(_megadetector(images, "file", document))
        case {"predictions": [*images]} if _any_has(images, "filepath", "detections"):
            return "SpeciesNet", list(_megadetector(images, "filepath", document))
        case {"annotations": [*images]} if _any_has(images, "img_id", "bbox"):
            names = document.get("categories") or document.get("det_categories") or {}
            return "PyTorch-Wildlife", [_pytorch_wildlife(image, names) for image in images]
        case {"shapes": [*_], "imagePath": _}:
            return "LabelMe", [_labelme(document)]
        case {"_via_img_metadata": dict(images)}:
            return read_json(images)
        case dict() if _any_has(list(document.values()), "filename", "regions"):
            return "VIA", list(map(_via, document.values()))
        case [*images] if _any_has(images, "file", "detections"):
            return "MegaDetector", list(map(_megadetector_command, images))
        case [*marks] if _any_has(marks, "image_id", "bbox", "score"):
            return "COCO", _coco_results(marks)
        case [*images] if any(map(_is_create_ml, images)):
            return "CreateML", list(map(_create_ml, images))
        case [*tasks] if _any_has(tasks):
            marks = [marked for task in tasks if (marked := _label_studio(task))]
            return ("Label Studio", marks) if any(m.boxes or m.faults for m in marks) else None
        case {"task": dict(task), "result": [*_]}:  # One answer, as it is saved to a storage.
            return read_json([task | {"annotations": [document]}])
    return None


def read_xml(text: str) -> Form | None:
    root = ElementTree.fromstring(text.lstrip())
    if root.tag == "annotation":
        return "Pascal VOC", [_voc(root)]
    if root.tag == "annotations" and root.find("track") is not None:
        return "CVAT", [_cvat_video(root)]
    if root.tag == "annotations":
        marks = list(map(_cvat_image, root.findall("image")))
        return ("CVAT", marks) if any(marked.boxes for marked in marks) else None
    return None


def _any_has(records: list[Any], *keys: str) -> bool:
    return any(isinstance(record, dict) and record.keys() >= set(keys) for record in records)


def _has_a_place(mark: dict[str, Any]) -> bool:
    return any(mark.get(key) for key in ("bbox", "bbox_relative", "segmentation"))


def _by_id(records: list[Any], key: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for record in records:
        if (first := found.setdefault(str(record["id"]), record))[key] != record[key]:
            raise Unusable(
                f"its ids repeat: {record['id']} is both {first[key]} and {record[key]}. "
                "If it was joined from several files, give those instead"
            )
    return found


def _coco(images: list[Any], marks: list[Any], categories: list[Any]) -> list[Marked]:
    """Also COCO Camera Traps, in which an image may have a class and no box. It is taken whole."""
    names = {id_: category["name"] for id_, category in _by_id(categories, "name").items()}
    by_id = _by_id(images, "file_name")
    # Some tools give each box that a person drew the score 1.
    is_detected = any(mark.get("score") not in (None, 1) for mark in marks)
    threshold = USUAL_THRESHOLD if is_detected else 0
    files = {id_: str(image["file_name"]) for id_, image in by_id.items()}
    found, whole = {file: Marked(file, threshold=threshold) for file in files.values()}, set()
    for mark in marks:
        id_, category = str(mark.get("image_id")), str(mark.get("category_id"))
        file, image = files.get(id_, f"the image with the id {id_}"), by_id.get(id_, {})
        if not _has_a_place(mark):
            if str(names.get(category)).casefold() not in ("empty", "blank"):
                whole.add(file)
            continue
        with (marked := found.setdefault(file, Marked(file))).reading(mark.get("bbox")):
            if mark.get("iscrowd") in (1, "1"):
                raise Unreadable("a box around a crowd, and no single object")
            if names and category not in names:
                raise Unreadable(
                    f"a box of the class {category}, which is not among the categories"
                )
            canvas = canvas_of(image.get("width"), image.get("height"))
            if mark.get("bbox"):
                place = sized(mark["bbox"])
            elif mark.get("bbox_relative"):
                place, canvas = sized(mark["bbox_relative"]), SHARES
            else:
                place = around(point for part in mark["segmentation"] for point in paired(part))
            score = score_of(mark.get("score")) if is_detected else None
            marked.add(place, canvas, names.get(category, category), score)
    return [m for file, m in found.items() if m.boxes or m.faults or file not in whole]


def _coco_results(marks: list[Any]) -> list[Marked]:
    files = {str(mark["image_id"]): mark.get("file_name") for mark in marks}
    if any(id_.isdecimal() and not file for id_, file in files.items()):
        raise Unusable("it gives its images only numbers. Add COCO's list of `images` to it")
    return _coco([{"id": id_, "file_name": file or id_} for id_, file in files.items()], marks, [])


def _megadetector(images: list[Any], key: str, document: dict[str, Any]) -> Iterator[Marked]:
    """Of images and videos. SpeciesNet has the same detections, with the file under another key."""
    names, info = document.get("detection_categories") or {}, document.get("info") or {}
    detector = info.get("detector_metadata") or {}
    version = str(detector.get("megadetector_version") or info.get("detector"))
    is_early = _EARLY_MEGADETECTOR.match(re.split(r"[/\\]", version)[-1])
    usual = _EARLY_THRESHOLD if is_early else USUAL_THRESHOLD
    threshold = float(detector.get("typical_detection_threshold") or usual)
    for image in images:
        if image.get("detections") is None:  # It failed there, so the image is taken whole.
            continue
        marked = Marked(str(image[key]), threshold=threshold)
        for mark in image["detections"]:
            with marked.reading(mark):
                kind, frame = str(mark.get("category", "")), mark.get("frame_number")
                score = float(mark["conf"])
                # A repeated false detection is taken back by a minus, or by an unlisted category.
                if score >= threshold and (kind in names or not names):
                    name, frame = names.get(kind, mark.get("label", kind)), frame and int(frame)
                    marked.add(sized(mark["bbox"]), SHARES, name, score, frame)
        yield marked


def _megadetector_command(image: dict[str, Any]) -> Marked:
    """Microsoft's `megadetector` command writes corners in pixels."""
    marked = Marked(str(image["file"]))
    for mark in image["detections"]:
        if "confidence" not in mark:
            raise Unusable("its list of images lacks the MegaDetector file that was around it")
        with marked.reading(mark):
            marked.add(cornered(mark["bbox"]), None, mark["category"], float(mark["confidence"]))
    return marked


def _pytorch_wildlife(image: dict[str, Any], names: dict[str, str]) -> Marked:
    marked = Marked(str(image["img_id"]))
    kinds, scores = (
        image[key if key in image else f"det_{key}"] for key in ("category", "confidence")
    )
    for corners, kind, score in zip(image["bbox"], kinds, scores, strict=True):
        with marked.reading(corners):
            marked.add(cornered(corners), None, names.get(str(kind), kind), float(score))
    return marked


def _labelme(document: dict[str, Any]) -> Marked:
    marked = Marked(None, or_else=str(document["imagePath"]))
    canvas = canvas_of(document.get("imageWidth"), document.get("imageHeight"))
    for shape in document["shapes"]:
        with marked.reading(shape):
            kind, points = shape.get("shape_type"), shape["points"]
            if kind in ("point", "points", "line", "linestrip"):
                raise Unreadable(_NO_AREA)
            place = around(points)
            if kind == "circle":
                (x, y), radius = points[0], math.dist(*points)
                place = ellipse(x, y, radius, radius)
            marked.add(place, canvas, shape["label"], score_of(shape.get("score")))
    return marked


def _via(image: dict[str, Any]) -> Marked:
    marked, regions = Marked(str(image["filename"])), image["regions"]
    for region in regions.values() if isinstance(regions, dict) else regions:
        with marked.reading(region):
            marked.add(_via_place(region["shape_attributes"]), None, _via_name(region))
    return marked


def _via_place(shape: dict[str, Any]) -> Rectangle:
    match shape["name"]:
        case "rect":
            return sized(shape[key] for key in ("x", "y", "width", "height"))
        case "polygon":
            return around(zip(shape["all_points_x"], shape["all_points_y"], strict=True))
        case "circle" | "ellipse":
            across, down = (shape.get(key, shape.get("r")) for key in ("rx", "ry"))
            degrees = math.degrees(shape.get("theta", 0))
            return ellipse(shape["cx"], shape["cy"], across, down, degrees)
    raise Unreadable(_NO_AREA)


def _via_name(region: dict[str, Any]) -> str:
    """Its users name the attributes. That of the class is known by its name, or is the first."""
    attributes = region.get("region_attributes") or {"": UNNAMED}
    key = min(
        attributes, key=lambda key: not re.search("label|class|categ|species|type", key, re.I)
    )
    value = attributes[key]
    return ", ".join(k for k in value if value[k]) if isinstance(value, dict) else value


def _is_create_ml(image: Any) -> bool:
    marks = isinstance(image, dict) and (image.get("annotations") or image.get("annotation"))
    return isinstance(marks, list) and _any_has(marks, "label", "coordinates")


def _create_ml(image: dict[str, Any]) -> Marked:
    marked = Marked(str(image.get("image") or image["imagefilename"]))
    for mark in image.get("annotations") or image.get("annotation") or ():
        with marked.reading(mark):
            place = centred(mark["coordinates"][key] for key in ("x", "y", "width", "height"))
            marked.add(place, None, mark["label"])
    return marked


def _label_studio(task: dict[str, Any]) -> Marked | None:
    """The last answer counts, or else the last prediction. None for a task with neither."""
    data, score = task.get("data", task), None
    if "data" not in task:  # As JSON-MIN and CSV have it.
        lists = [value for value in task.values() if isinstance(value, list)]
        results = [
            v | {"value": v} for own in lists if _any_has(own, "original_width") for v in own
        ]
    elif answers := [a for a in task.get("annotations") or () if not a.get("was_cancelled")]:
        results = answers[-1]["result"]
    elif _any_has(guesses := task.get("predictions") or [], "result"):
        results, score = guesses[-1]["result"], guesses[-1].get("score") or 1
    else:
        return None
    marked = Marked(data.get("image") or next((v for v in data.values() if isinstance(v, str)), ""))
    regions: dict[object, dict[str, Any]] = {}
    for number, result in enumerate(results):  # A shape and its class may be two results.
        regions.setdefault(result.get("id", number), {}).update(result | result.get("value", {}))
    for region in regions.values():
        if region.keys() & {"x", "points", "rle", "sequence"}:
            with marked.reading(region["value"]):
                width, height = float(region["original_width"]), float(region["original_height"])
                names = [v for k, v in region.items() if k.endswith(("labels", "choices")) and v]
                name = names[0][0] if names else UNNAMED
                place = _label_studio_place(region, width / 100, height / 100)
                marked.add(place, (width, height), name, score and region.get("score", score))
    return marked


def _label_studio_place(region: dict[str, Any], across: float, down: float) -> Rectangle:
    """Its lengths are hundredths of the picture's sides, of so many pixels each."""
    if "points" in region:
        return around((x * across, y * down) for x, y in region["points"])
    x, y, degrees = region["x"] * across, region["y"] * down, region.get("rotation", 0)
    if "radiusX" in region:
        return ellipse(x, y, region["radiusX"] * across, region["radiusY"] * down, degrees)
    if "height" not in region:
        raise Unreadable(_NO_AREA)
    return turned((x, y, region["width"] * across, region["height"] * down), degrees, (x, y))


def _voc(root: ElementTree.Element) -> Marked:
    """Its corners are taken as the labelling tools write them, from 0."""
    marked = Marked(None, or_else=root.findtext("filename"))
    for mark in root.findall("object"):
        corners = [mark.findtext(f"bndbox/{end}") for end in ("xmin", "ymin", "xmax", "ymax")]
        with marked.reading(corners):
            place = cornered((end or "").replace(",", ".") for end in corners)
            canvas = canvas_of(root.findtext("size/width"), root.findtext("size/height"))
            marked.add(place, canvas, mark.findtext("name", ""))
    return marked


def _cvat_image(image: ElementTree.Element) -> Marked:
    marked = Marked(image.attrib["name"])
    for shape in (shape for shape in image if shape.tag != "tag"):
        with marked.reading(shape.attrib):
            canvas = canvas_of(image.get("width"), image.get("height"))
            marked.add(_cvat_place(shape), canvas, shape.get("label"))
    return marked


def _cvat_video(root: ElementTree.Element) -> Marked:
    if not (file := root.findtext("meta//source")):
        raise Unusable('it does not name its video. Export it as "CVAT for images"')
    marked = Marked(file)
    canvas = canvas_of(*(root.findtext(f"meta//original_size/{s}") for s in ("width", "height")))
    for track in root.findall("track"):
        for shape in (shape for shape in track if shape.get("outside") != "1"):
            with marked.reading(shape.attrib):
                frame = int(shape.attrib["frame"])
                marked.add(_cvat_place(shape), canvas, track.get("label"), frame=frame)
    return marked


def _cvat_place(shape: ElementTree.Element) -> Rectangle:
    at, degrees = shape.attrib, float(shape.get("rotation", 0))
    match shape.tag:
        case "box":
            return turned(cornered(at[key] for key in ("xtl", "ytl", "xbr", "ybr")), degrees)
        case "polygon":
            return around(point.split(",") for point in at["points"].split(";"))
        case "ellipse":
            return ellipse(at["cx"], at["cy"], at["rx"], at["ry"], degrees)
        case "mask":
            return sized(at[key] for key in ("left", "top", "width", "height"))
    raise Unreadable(_NO_AREA)
