"""Videos as cameras, phones and editors write them."""

import io
import json
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
from films import as_coco, scenes, shots
from helpers import encoded, write
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from cdad.common.errors import CdadError
from cdad.intake.cuts import Cutter, part_of
from cdad.intake.inputs import open_pile
from cdad.intake.pixels.box import SHARES, Box
from cdad.intake.pixels.formats import Unreadable
from cdad.intake.pixels.video import Video
from cdad.intake.scan import Scanner
from cdad.settings import load_config

LIMITS = load_config().limits
FILM = [np.asarray(picture) for picture in shots(["red", "green", "blue", "red"])]
CORNER = np.zeros((32, 48, 3), np.uint8)
CORNER[:16, :16] = 200, 40, 40


def film(frames=FILM, format="mp4", codec="libx264", *, times=None, sound=0, **how):
    """At ten frames a second. `prepare` may change the stream."""
    with av.open(buffer := io.BytesIO(), "w", format, options=how.get("options")) as container:
        container.metadata.update(how.get("tags", {}))
        stream = container.add_stream(codec, 10)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = how.get("pixels", "yuv420p")
        how.get("prepare", bool)(stream)
        if sound:
            audio = container.add_stream("mp2", 32000, layout="mono")
            silence = np.zeros((1, 32000 * sound), np.int16)
            samples = av.AudioFrame.from_ndarray(silence, "s16", "mono")
            samples.sample_rate, samples.pts = 32000, 0
            container.mux([*audio.encode(samples), *audio.encode()])
        for time, values in zip(times or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(values, how.get("given", "rgb24"))
            frame.pts, frame.time_base = time, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return buffer.getvalue()


def setting(**values):
    return lambda stream: [setattr(stream.codec_context, *each) for each in values.items()]


def first(data):
    return next(Video(data, LIMITS).pictures([0]))[2]


def remarks_on(data):
    remarks = []
    list(Video(data, LIMITS).sketches(remarks.append))
    return remarks


def scanned(tmp_path, files):
    with open_pile(write(tmp_path / "pile", files), load_config(), None) as listing:
        scanner = Scanner(tmp_path / "scratch", bool)
        scanner.scale_alike(side := scanner.target(listing))
    return side


APPLE = {
    "creation_time": "2024-05-12T06:59:58Z",
    "com.apple.quicktime.creationdate": "2024-05-11T23:59:58-0700",
    "com.apple.quicktime.make": "Apple",
    "com.apple.quicktime.model": "iPhone 15",
}


@pytest.mark.parametrize(
    ("format", "tags", "camera"),
    [
        ("mp4", {"creation_time": "2024-05-11T23:59:58Z", "date": "2020-01-01"}, ""),
        ("matroska", {"creation_time": "2024-05-11T23:59:58Z", "date": "spring"}, ""),
        ("avi", {"date": "2024-05-11 23:59:58"}, ""),
        ("mov", APPLE, "Apple iPhone 15"),
    ],
)
def test_a_frame_has_the_time_at_which_it_was_filmed(tmp_path, format, tags, camera):
    options = {"movflags": "use_metadata_tags"} if camera else {}
    side = scanned(tmp_path, {"clip": film(FILM, format, tags=tags, options=options)})
    captures = {picture.cut.frame: picture.capture for picture in side.pictures}
    assert captures[0] == ("2024-05-11 23:59:58", camera)
    assert captures[30] == ("2024-05-12 00:00:01", camera)


def test_a_camcorders_date_is_in_its_stream_and_none_is_made_up():
    user_data = {"x264-params": "keyint=10"}
    plain = film(FILM, "mpegts", prepare=setting(options=user_data))
    date = b"MDPM\x02\x18\x02\x20\x24\x05\x19\x11\x12\x00\x00\x03"
    at = plain.index(b"x264 - core")
    assert first(plain).capture == ("", "")
    dated = plain[:at] + date + plain[at + len(date) :]
    assert first(dated).capture.capture_time == "2024-05-11 12:00:00"


@settings(max_examples=30)
@given(st.sampled_from([0, 90, 180, -90]), st.booleans(), st.sampled_from(["1", "4/3", "1/2"]))
def test_a_frame_is_turned_mirrored_and_stretched_as_in_a_player(angle, mirrored, shape):
    def prepare(stream):
        stream.set_display_rotation(angle, hflip=mirrored)
        stream.codec_context.sample_aspect_ratio = Fraction(shape)

    expected = Image.fromarray(CORNER).resize((int(48 * Fraction(shape)), 32))
    expected = expected.rotate(angle, expand=True)
    expected = ImageOps.mirror(expected) if mirrored else expected
    image = first(film([CORNER], prepare=prepare)).image
    assert image.size == expected.size
    assert np.abs(np.asarray(image, int) - expected).mean() < 4


@pytest.mark.parametrize(
    "box",
    [
        Box(0, (0, 0, 16, 16), None, frame=0),
        Box(0, (0, 0, 16, 16), (48, 32), frame=0),
        Box(0, (0, 0, 32, 16), (96, 32), frame=0),
        Box(0, (0, 0, 1 / 3, 1 / 2), SHARES, frame=0),
    ],
)
def test_a_box_keeps_its_place_in_a_stretched_frame(box):
    data = film([CORNER], prepare=setting(sample_aspect_ratio=Fraction(2)))
    ((_, cut, whole),) = Cutter("a.mp4", data, "", LIMITS, ()).by_boxes([box])
    assert cut.box == (0, 0, 32, 16)
    in_stored_pixels = replace(cut, size=(48, 32), box=(16, 0, 16, 16))
    assert np.asarray(part_of(whole, in_stored_pixels).image).mean() < 10


@pytest.mark.parametrize(("format", "bands"), [("gray16le", ()), ("rgb48le", (3,))])
def test_deep_videos_share_one_scale_and_show_their_changes(tmp_path, format, bands):
    ramp = np.broadcast_to(np.linspace(0, 1, 48), (*bands, 32, 48)).T
    files = {
        f"{top}.mkv": film(
            [np.ascontiguousarray(each * top, np.uint16) for each in (ramp, ramp, 1 - ramp)],
            *("matroska", "ffv1"),
            times=[0, 10, 20],
            pixels=format,
            given=format,
        )
        for top in (1000, 4000)
    }
    peaks = {p.path: p.pixels(48).max() for p in scanned(tmp_path, files).pictures}
    expected = {f"{top}.mkv#frame={n}": 255 * top / 4095 for top in (1000, 4000) for n in (0, 2)}
    assert peaks == pytest.approx(expected, abs=2)


@pytest.mark.parametrize(
    "how",
    [
        *({"prepare": setting(colorspace=number)} for number in (3, 8, 10, 14)),
        {"prepare": setting(color_trc=3, color_primaries=3)},
        {"pixels": "yuv420p10le"},
        {"format": "avi", "codec": "mjpeg", "pixels": "yuvj420p"},
    ],
)
def test_no_colour_tag_stops_the_scan(tmp_path, how):
    (picture,) = scanned(tmp_path, {"clip": film([CORNER], **how)}).pictures
    assert picture.pixels(48)[:, 5, 5] == pytest.approx((200, 40, 40), abs=6)


def test_the_colour_matrix_and_wide_primaries_are_applied():
    narrow, wide = (first(film([CORNER], prepare=setting(color_primaries=n))) for n in (1, 9))
    assert wide.image.getpixel((5, 5))[0] > narrow.image.getpixel((5, 5))[0] + 20
    hd = first(film([CORNER], prepare=setting(colorspace=1)))
    assert hd.image.getpixel((5, 5))[1] > narrow.image.getpixel((5, 5))[1] + 8


HEALTHY = {
    "an edit list hides its start": {"times": range(-25, 15)},
    "it starts late": {"format": "matroska", "times": range(100, 140)},
    "frames were dropped": {"format": "avi", "codec": "mpeg4", "times": range(0, 120, 3)},
    "its rate varies": {"times": [*range(39), 200], "codec": "mpeg4"},
    **{f"{f} with longer sound": {"format": f, "sound": 9} for f in ("matroska", "mp4", "avi")},
    "asf with longer sound": {"format": "asf", "codec": "wmv2", "sound": 9},
    "it states no length": {"format": "matroska", "options": {"live": "1"}},
}


@pytest.mark.parametrize("case", HEALTHY)
def test_a_healthy_video_is_not_called_damaged(case):
    assert not remarks_on(film(**HEALTHY[case]))


def test_a_broadcast_that_starts_between_whole_frames_is_not_damaged():
    data = film(FILM, "mpegts", prepare=setting(options={"g": "20", "sc_threshold": "0"}))
    assert not remarks_on(data[: 3 * 188] + data[20 * 188 :])


def test_a_video_with_a_hole_is_damaged():
    data = bytearray(film(FILM, "mov", "mjpeg", pixels="yuvj420p"))
    third = len(data) // 3
    data[third : 2 * third] = bytes(third)
    assert remarks_on(bytes(data))


@pytest.mark.parametrize("format", ["avi", "mpegts"])
def test_the_times_of_frames_rise_evenly(format):
    data = film(FILM, format, prepare=setting(options={"bf": "3", "b_strategy": "0"}))
    data += data if format == "mpegts" else b""  # Joined, as a camcorder's files are.
    times = [seconds for _, seconds, _ in Video(data, LIMITS).sketches(print)]
    assert np.diff(times) == pytest.approx(0.1)


def test_a_video_that_states_no_length_is_refused_before_it_is_decoded():
    limits = LIMITS.model_copy(update={"video_minutes": 0.5})
    live = {"format": "matroska", "options": {"live": "1"}}
    with pytest.raises(Unreadable, match="video_minutes"):
        Video(film(times=range(0, 400, 10), **live), limits)
    assert Video(film(times=range(900, 940), **live), limits).stated_seconds == pytest.approx(4)


def test_only_a_live_photo_is_skipped_for_its_name(tmp_path):
    long, photo = range(0, 200, 5), encoded(Image.fromarray(CORNER), "JPEG")
    marked = {
        "tags": {"com.apple.quicktime.content.identifier": "A1"},
        "options": {"movflags": "use_metadata_tags"},
    }
    films = {
        "short.MOV": film(FILM[:30], "mov"),
        "marked.MOV": film(FILM, "mov", times=long, **marked),
        "long.MOV": film(FILM, "mov", times=long),
    }
    side = scanned(tmp_path, films | {name.replace("MOV", "JPG"): photo for name in films})
    assert {path for path, why in side.skipped if "Live" in why} == {"short.MOV", "marked.MOV"}
    assert sum(picture.file == "long.MOV" for picture in side.pictures) == 4


def test_too_many_boxes_are_refused_before_any_image_is_read(tmp_path):
    files = as_coco(scenes())
    assert len(files) < 10 < len(json.loads(files["labels.json"])["annotations"])
    config = load_config({"limits.files": 10})
    with (
        pytest.raises(CdadError, match=r"more than 10 boxes.*limits\.files"),
        open_pile(write(tmp_path / "pile", files), config, None),
    ):
        pass
