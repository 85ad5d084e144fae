"""Build assets/demo from two npm packages.

npm pack openmoji@17.0.0 @lobehub/fluent-emoji-3d@1.1.0     # then unpack both
pip install resvg-py pillow
python assets/tools/make_demo.py FLUENT_FOLDER OPENMOJI_FOLDER assets/demo
"""

import io
import json
import re
import shutil
import sys
from pathlib import Path

import resvg_py
from PIL import Image

SOURCE_PER_CLASS = 8
TARGET_PER_CLASS = 14
KNOWN = {
    "bird": "animal-bird",
    "building": "place-building",
    "fruit": "food-fruit",
    "heart": "heart",
    "smiley": "face-smiling",
}
NEW = {"clock": "time", "hand": "hand-fingers", "vehicle": "transport-ground"}
# Unicode files these under a subgroup whose name they do not show.
STRAYS = re.compile(
    "feather|^wing|love letter|brick|rock|wood|construction|stadium|statue|tower|hourglass|station"
    "|stop$|motorway|track|drum|pump|^wheel|wheelchair|skate|light$|sign$",
    re.IGNORECASE,
)


def spread(items: list[dict[str, str]], count: int) -> list[dict[str, str]]:
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def destination(folder: Path, emoji: dict[str, str], suffix: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder / (re.sub(r"\W+", "-", emoji["annotation"].lower()) + suffix)


def main(fluent: Path, openmoji: Path, out: Path) -> None:
    catalogue = json.loads((openmoji / "data/openmoji.json").read_text(encoding="utf-8"))
    rendered = {path.stem.removesuffix("-fe0f"): path for path in fluent.glob("assets/*.webp")}
    for name, subgroup in (KNOWN | NEW).items():
        members = [
            emoji
            for emoji in catalogue
            if emoji["subgroups"].startswith(subgroup)
            and not emoji["skintone"]
            and emoji["hexcode"].lower() in rendered
            and not STRAYS.search(emoji["annotation"])
        ]
        for emoji in spread(members, SOURCE_PER_CLASS) if name in KNOWN else []:
            picture = rendered[emoji["hexcode"].lower()]
            shutil.copyfile(picture, destination(out / "source" / name, emoji, ".webp"))
        for emoji in spread(members, TARGET_PER_CLASS):
            drawing = openmoji / f"black/svg/{emoji['hexcode']}.svg"
            png = resvg_py.svg_to_bytes(svg_path=str(drawing), width=224, background="white")
            grey = Image.open(io.BytesIO(bytes(png))).convert("L")
            grey.save(destination(out / "target" / name, emoji, ".png"), optimize=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
