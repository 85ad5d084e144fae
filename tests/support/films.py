"""Videos, stacks and detection sets of coloured patches."""

import io
import json

import av
import numpy as np
import tifffile
from helpers import KNOWN, blob, encoded
from PIL import Image

SIZE, SIDE = (200, 120), 48


def video(pictures, format="mp4", codec="mpeg4", rate=10, **options):
    with av.open(buffer := io.BytesIO(), "w", format, options=options) as container:
        stream = container.add_stream(codec, rate)
        (stream.width, stream.height), stream.bit_rate = pictures[0].size, 2_000_000
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    return buffer.getvalue()


def shots(colours, frames=10, seed=200):
    """Each colour stands still for so many frames, under a little grain."""
    rng, pictures = np.random.default_rng(seed), []
    for number, colour in enumerate(colours):
        still = np.asarray(blob(colour, seed + number, (225, 225, 225), 64))
        grainy = (still + rng.normal(0, 3, (frames, *still.shape))).clip(0, 255)
        pictures += map(Image.fromarray, grainy.astype(np.uint8))
    return pictures


def stack(pages, **options):
    tifffile.imwrite(buffer := io.BytesIO(), np.stack(list(map(np.asarray, pages))), **options)
    return buffer.getvalue()


def scene(colours, seed):
    """With each patch's colour and its left, top, width and height."""
    picture, boxes = Image.new("RGB", SIZE, (120, 120, 120)), []
    for number, colour in enumerate(colours):
        left, top = 5 + 64 * number + seed % 7, 10 + seed % 50
        picture.paste(blob(colour, seed, (240, 240, 240), SIDE), (left, top))
        boxes.append((colour, (left, top, SIDE, SIDE)))
    return picture, boxes


def scenes(colours=KNOWN, count=6, first=0):
    return {
        f"{n}": scene([colours[(n + k) % len(colours)] for k in range(3)], n)
        for n in range(first, first + count)
    }


def shares(box):
    return [value / SIZE[n % 2] for n, value in enumerate(box)]


def as_yolo(scenes):
    names = sorted({name for _, boxes in scenes.values() for name, _ in boxes})
    files = {"data.yaml": f"train: images/train\nnames: {names}\n".encode()}
    for number, (stem, (picture, boxes)) in enumerate(scenes.items()):
        split, lines = "val" if number == 0 else "train", []
        for name, box in boxes:
            x, y, width, height = shares(box)
            lines.append(f"{names.index(name)} {x + width / 2} {y + height / 2} {width} {height}")
        files[f"images/{split}/{stem}.png"] = encoded(picture)
        files[f"labels/{split}/{stem}.txt"] = "\n".join(lines).encode()
    return files


def as_coco(scenes):
    names = sorted({name for _, boxes in scenes.values() for name, _ in boxes})
    document = {
        "categories": [{"id": 7 + n, "name": name} for n, name in enumerate(names)],
        "images": [
            {"id": int(stem), "file_name": f"{stem}.png", "width": SIZE[0], "height": SIZE[1]}
            for stem in scenes
        ],
        "annotations": [
            {"image_id": int(stem), "category_id": 7 + names.index(name), "bbox": box}
            for stem, (_, boxes) in scenes.items()
            for name, box in boxes
        ],
    }
    return _pictures(scenes, "data") | {"labels.json": json.dumps(document).encode()}


def as_voc(scenes):
    files = _pictures(scenes, "JPEGImages")
    for stem, (_, boxes) in scenes.items():
        objects = "".join(
            f"<object><name>{name}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin>"
            f"<xmax>{x + width}</xmax><ymax>{y + height}</ymax></bndbox></object>"
            for name, (x, y, width, height) in boxes
        )
        size = f"<size><width>{SIZE[0]}</width><height>{SIZE[1]}</height></size>"
        text = f"<annotation><filename>old.jpg</filename>{size}{objects}</annotation>"
        files[f"Annotations/{stem}.xml"] = text.encode()
    return files


def as_megadetector(scenes):
    faint = {"category": "1", "conf": 0.03, "bbox": [0, 0, 0.5, 0.5]}
    images = [
        {
            "file": f"site\\{stem}.png",
            "detections": [
                faint,
                *({"category": "1", "conf": 0.9, "bbox": shares(b)} for _, b in boxes),
            ],
        }
        for stem, (_, boxes) in scenes.items()
    ]
    document = {"detection_categories": {"1": "animal"}, "images": images}
    return _pictures(scenes, "site") | {"md.json": json.dumps(document).encode()}


def _pictures(scenes, folder):
    return {f"{folder}/{stem}.png": encoded(picture) for stem, (picture, _) in scenes.items()}
