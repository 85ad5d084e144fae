"""When and with what a photo was taken. No other tag is read: they may name a place or a person."""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from PIL import ExifTags, Image


class Capture(NamedTuple):
    capture_time: str = ""
    camera: str = ""


NO_CAPTURE = Capture()


def capture_of(image: Image.Image) -> Capture:
    time = camera = ""
    with suppress(Exception):  # EXIF may be junk.
        tags = image.getexif()
        camera = camera_name(tags.get(ExifTags.Base.Make), tags.get(ExifTags.Base.Model))
        taken = tags.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
        time = str(datetime.strptime(_text(taken), "%Y:%m:%d %H:%M:%S"))
    return Capture(time, camera) if time or camera else NO_CAPTURE


def camera_name(make: object, model: object) -> str:
    """From two tags, which may be junk. The make is left out where the model repeats it."""
    make, model = _text(make), _text(model)
    is_in_model = model.casefold().startswith(make.casefold().partition(" ")[0])
    return (model if is_in_model else f"{make} {model}").strip()


def _text(value: object) -> str:
    return "".join(filter(str.isprintable, value)).strip()[:100] if isinstance(value, str) else ""
