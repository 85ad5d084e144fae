"""Build assets/demo from two npm packages.

npm pack openmoji@17.0.0 @lobehub/fluent-emoji-3d@1.1.0     # then unpack both
pip install resvg-py pillow numpy
python assets/tools/make_demo.py FLUENT_FOLDER OPENMOJI_FOLDER assets/demo
"""

import io
import shutil
import sys
from pathlib import Path

import numpy as np
import resvg_py
from PIL import Image

KNOWN = {"thumb": "1f44d", "victory": "270c", "ok": "1f44c", "fist": "270a", "open hand": "270b"}
NEW = {"horns": "1f918", "crossed fingers": "1f91e", "call me": "1f919"}
SKIN_TONES = ("", "-1f3fb", "-1f3fc", "-1f3fd", "-1f3fe", "-1f3ff")
PAPERS = ("#ffffff", "#dbeafe", "#dcfce7", "#fae8ff")
OUTLINES, TARGET_PER_CLASS = 4, 16
SIDE, DRAWN_SIDE = 224, 180


def sticker(drawing: Path, rng: np.random.Generator) -> Image.Image:
    """At any angle, on a paper of any colour."""
    png = resvg_py.svg_to_bytes(svg_path=str(drawing), width=DRAWN_SIDE, height=DRAWN_SIDE)
    sign = Image.open(io.BytesIO(bytes(png))).convert("RGBA")
    sign = sign.rotate(rng.uniform(0, 360), Image.Resampling.BICUBIC, expand=True)
    paper = Image.new("RGB", (SIDE, SIDE), PAPERS[rng.integers(len(PAPERS))])
    paper.paste(sign, (SIDE // 2 - sign.width // 2, SIDE // 2 - sign.height // 2), sign)
    return paper


def main(fluent: Path, openmoji: Path, out: Path) -> None:
    rendered = {path.stem.removesuffix("-fe0f"): path for path in fluent.glob("assets/*.webp")}
    rng = np.random.default_rng(0)
    for name, code in (KNOWN | NEW).items():
        for number, tone in enumerate(SKIN_TONES if name in KNOWN else (), 1):
            (out / "source" / name).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(rendered[code + tone], out / "source" / name / f"{number}.webp")
        drawings = [openmoji / f"color/svg/{(code + tone).upper()}.svg" for tone in SKIN_TONES]
        drawings += [openmoji / f"black/svg/{code.upper()}.svg"] * OUTLINES
        (folder := out / "target" / name).mkdir(parents=True)
        for number in range(TARGET_PER_CLASS):
            image = sticker(drawings[number % len(drawings)], rng)
            image.save(folder / f"{number + 1}.webp", quality=90)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
