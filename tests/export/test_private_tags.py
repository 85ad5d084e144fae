"""No converted or published file gives away a place or a patient."""

import io
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import blob, encoded, write
from image_files import dicom, tiff
from PIL import Image, PngImagePlugin

import cdad
from cdad.export.pictures import Converter, holds_place_or_patient
from cdad.intake.pixels.decode import decode
from cdad.intake.pixels.formats import format_of

IMAGE, SECRET = blob("red", 0).crop((0, 0, 48, 30)), b"Ambleside"
DEEP = np.asarray(IMAGE.convert("L")).astype(np.uint16) * 16
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><a photoshop:City="%b"/></x:xmpmeta>' % SECRET
ADOBE = imagecodecs.cms_profile("adobergb")
CONVERTER = Converter(10**6, ())


def located(format, orientation=1, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    exif[0x8825] = {1: "N", 2: (54.0, 25.0, 0.0), 18: SECRET.decode()}
    return encoded(IMAGE, format, exif=exif.tobytes(), **options)


def with_text(key):
    notes = PngImagePlugin.PngInfo()
    notes.add_text(key, SECRET.decode())
    return encoded(IMAGE, pnginfo=notes)


def behind_the_pixels():
    body, plain = b"tEXtexif:GPSLatitude\0" + SECRET, encoded(IMAGE)
    chunk = (len(body) - 4).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)
    return plain[:-12] + chunk + plain[-12:]


def with_segment(code, content, *, between_scans=False):
    plain = encoded(IMAGE, "JPEG", progressive=True)
    at = plain.rindex(b"\xff\xda") if between_scans else 2
    return plain[:at] + bytes([255, code]) + (len(content) + 2).to_bytes(2) + content + plain[at:]


IPTC = b"\x1c\x02\x5a" + len(SECRET).to_bytes(2) + SECRET
PHOTOSHOP = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + len(IPTC).to_bytes(4) + IPTC
GEO = [(33922, "d", 6, (0, 0, 0, -2.96, 54.43, 0)), (34737, "s", 0, SECRET.decode())]
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF")
IN_TAGS = {
    **{f"GPS in a {f}": located(f) for f in FORMATS},
    **{f"GPS in a turned {f}": located(f, 6) for f in FORMATS},
    **{f"XMP in a {f}": encoded(IMAGE, f, xmp=XMP) for f in ("JPEG", "WEBP", "HEIF", "AVIF")},
    "GPS beside a profile in a JPEG": located("JPEG", icc_profile=ADOBE),
    "GPS beside a profile in a PNG": located("PNG", icc_profile=ADOBE),
    "IPTC": with_segment(0xED, PHOTOSHOP),
    "a patient in a PNG": with_text("dcm:Patient'sName"),
    "text behind the pixels": behind_the_pixels(),
    "GeoTIFF": tiff(DEEP, extratags=GEO),
    "DICOM": dicom(DEEP, PatientName=SECRET.decode()),
}
ELSEWHERE = {
    "a comment in a JPEG": encoded(IMAGE, "JPEG", comment=SECRET),
    "a comment in a GIF": encoded(IMAGE, "GIF", comment=SECRET),
    "a comment in a PPM": encoded(IMAGE, "PPM").replace(b"P6\n", b"P6\n# %b\n" % SECRET),
    "a title in a PNG": with_text("Title"),
    "a description in a TIFF": tiff(DEEP, description=SECRET.decode()),
    "between scans": with_segment(0xFE, SECRET, between_scans=True),
    "in a second picture": encoded(IMAGE, "JPEG") + located("JPEG"),
    "in place of the end marker": encoded(IMAGE, "JPEG")[:-2] + SECRET,
    **{f"behind a {f}": encoded(IMAGE, f) + SECRET for f in ("PNG", "WEBP")},
}
TAGGED = IN_TAGS | ELSEWHERE


def differs(one, other):
    return np.abs(np.asarray(one, int) - np.asarray(other)).mean()


@pytest.mark.parametrize("name", TAGGED)
def test_tags_are_left_out_and_the_picture_stays(name):
    data = TAGGED[name]
    assert SECRET in data and holds_place_or_patient(data) == (name in IN_TAGS)
    shown, plain = decode(data, 10**6), CONVERTER.plain(data)
    published, is_converted = CONVERTER.publishable(data)
    for file in (plain, published):
        assert SECRET not in file and not holds_place_or_patient(file)
    assert differs(Image.open(io.BytesIO(plain)).convert("RGB"), shown) < 5
    assert differs(decode(published, 10**6), shown) <= 5 * is_converted
    if format_of(data) in ("JPEG", "PNG", "TIFF") and "end marker" not in name:
        assert not is_converted and format_of(published) == format_of(data)


@pytest.mark.parametrize("format", [*FORMATS, "GIF", "BMP", "PPM"])
def test_a_file_without_tags_is_published_as_it_is(format):
    data = encoded(IMAGE, format)
    assert CONVERTER.publishable(data) == (data, False) and not holds_place_or_patient(data)


def test_a_published_stack_keeps_every_value():
    values = np.stack([np.stack([DEEP + n] * 4) for n in range(5)])
    data = tiff(values, imagej=True, metadata={"axes": "ZCYX", "Info": SECRET.decode()})
    published = CONVERTER.publishable(data)[0]
    assert np.array_equal(tifffile.imread(io.BytesIO(published)), values)
    assert SECRET.decode().encode("utf-16-le") in data and b"ImageJ" not in published


def test_each_export_leaves_the_tags_out_or_counts_them(finished, cli, tmp_path):
    names = ("GPS in a JPEG", "GPS in a turned JPEG", "GPS in a PNG", "DICOM")
    files = {name: TAGGED[name] for name in names} | {"clean": encoded(IMAGE)}
    run = cdad.apply(finished, write(tmp_path / "pile", files), tmp_path / "run")

    def export(format, *flags):
        out = tmp_path / f"{format}{len(flags)}"
        code, _, said = cli("export", run.path, out, "--format", format, *flags)
        written = [file.read_bytes() for file in (out, *out.rglob("*")) if file.is_file()]
        assert code == 0 and written
        return sum(SECRET in data for data in written), " ".join(said.split())

    for format in ("folders", "label-studio", "fiftyone"):
        tagged, said = export(format)
        assert tagged == 4 and "4 image(s) hold a place or a patient's name" in said
        tagged, said = export(format, "--convert")
        assert tagged == 0 and "hold a place" not in said
    tagged, said = export("imagefolder")
    assert tagged == 0 and "1 image(s) were converted" in said
    assert not any(SECRET in file.read_bytes() for file in run.path.glob("thumbnails/*"))
