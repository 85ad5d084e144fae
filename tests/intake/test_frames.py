import io
from fractions import Fraction

import av
import numpy as np
import pytest
from films import shots, stack, video
from helpers import COLOURS, blob, encoded, write
from hypothesis import given
from hypothesis import strategies as st
from image_files import dicom
from PIL import Image

from cdad.intake.inputs import open_pile
from cdad.intake.pixels.frames import changes
from cdad.intake.scan import Scanner
from cdad.settings import load_config

FILM = shots(["red", "green", "blue", "red"])
PAGES = [blob(colour, 0) for colour in ("red", "red", "green", "blue", "blue")]


@pytest.fixture
def read(tmp_path):
    def read(files, which=None, **limits):
        pile = write(tmp_path / "pile", files | {"photo.png": encoded(PAGES[0])})
        config = load_config({"input.frames": which, "limits": limits})
        with open_pile(pile, config, None) as listing:
            scanner = Scanner(tmp_path / "scratch", bool)
            scanner.scale_alike(side := scanner.target(listing))
        pictures = {picture.path: picture for picture in side.pictures}
        assert pictures.pop("photo.png")
        return pictures, dict(side.skipped)

    return read


def colours(pictures):
    """By frame."""
    return {
        picture.cut.frame: min(
            COLOURS, key=lambda c: np.abs(picture.pixels(9)[:, 4, 4] - np.array(COLOURS[c])).sum()
        )
        for picture in pictures.values()
    }


@pytest.mark.parametrize(
    ("format", "codec"),
    [
        *(("mp4", "libx264"), ("mov", "mpeg4"), ("avi", "mpeg4"), ("webm", "libvpx")),
        *(("asf", "wmv2"), ("mpegts", "libx264"), ("flv", "flv"), ("vob", "mpeg2video")),
    ],
)
def test_a_video_gives_the_frames_where_it_changes(read, format, codec):
    pictures, skipped = read({"clip": video(FILM, format, codec, rate=25)})
    assert colours(pictures) == {0: "red", 10: "green", 20: "blue", 30: "red"} and not skipped
    assert pictures["clip#frame=20"].cut.seconds == pytest.approx(0.8, abs=0.05)


def test_a_small_animal_is_a_change_and_steady_movement_gives_one_frame_a_second(read):
    ground = Image.effect_noise((40, 30), 30).resize((320, 240)).convert("RGB")
    film = [ground] * 20
    for step in range(60):
        film.append(ground.copy())
        film[-1].paste((20, 10, 0), (4 * step, 100, 4 * step + 30, 125))
    frames = sorted(colours(read({"trap.mp4": video(film)})[0]))
    assert frames == [0, 20, 30, 40, 50, 60, 70]


@given(st.lists(st.integers(0, 3), min_size=1, max_size=12))
def test_pages_are_taken_exactly_where_they_differ_from_the_one_before(levels):
    sketches = [
        (n, None, np.full((4, 4, 3), 60 * level, np.uint8)) for n, level in enumerate(levels)
    ]
    assert list(changes(sketches)) == np.flatnonzero(np.diff(levels, prepend=-1)).tolist()


def test_a_phones_video_is_upright(read):
    with av.open(buffer := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("mpeg4", 10)
        stream.width, stream.height = 96, 48
        stream.set_display_rotation(-90)
        lying = Image.new("RGB", (96, 48))
        lying.paste("white", (0, 0, 48, 48))
        container.mux([*stream.encode(av.VideoFrame.from_image(lying)), *stream.encode()])
    (picture,) = read({"a.mp4": buffer.getvalue()})[0].values()
    assert picture.cut.size == (48, 96)
    assert picture.pixels(8)[0, 0, 4] > 200 > 50 > picture.pixels(8)[0, 7, 4]


@pytest.mark.parametrize("format", ["mp4", "avi", "matroska"])
def test_a_cut_off_video_keeps_its_earlier_frames(read, tmp_path, format):
    whole, index_first = tmp_path / "whole", {"movflags": "faststart"}
    with (
        av.open(str(whole), "w", format, options=index_first) as out,
        av.open(io.BytesIO(video(FILM))) as film,
    ):
        stream = out.add_stream_from_template(film.streams.video[0])
        stream.time_base = Fraction(1, 10)  # Else an AVI's last third is nothing but its index.
        for packet in (p for p in film.demux() if p.size):
            packet.stream = stream
            out.mux(packet)
    pictures, skipped = read({"clip": whole.read_bytes()[: whole.stat().st_size * 2 // 3]})
    assert colours(pictures).items() >= {0: "red", 10: "green"}.items()
    assert "cut short. Its frames up to" in skipped["clip"]


def test_videos_that_give_nothing_say_why(read):
    files = {
        "cut.mp4": video(FILM)[:3000],
        "long.mp4": video(FILM, rate=1),
        "photo.jpg": encoded(PAGES[2], "JPEG"),
    }
    pictures, skipped = read(files | {"photo.MOV": video(FILM, "mov")}, video_minutes=0.5)
    assert list(pictures) == ["photo.jpg"]
    assert "cut short" in skipped["cut.mp4"] and "Live Photo" in skipped["photo.MOV"]
    assert "0.5 minutes" in skipped["long.mp4"] and "limits.video_minutes" in skipped["long.mp4"]
    assert "limits.pixels" in read({"wide.mp4": video(FILM)}, pixels=3000)[1]["wide.mp4"]
    assert "input.frames is none" in read({}, "none")[1]["wide.mp4"]


def test_past_the_limit_the_frames_are_spread_over_the_whole(read):
    assert len(read({"a.mp4": video(FILM)}, "all")[0]) == 40
    assert sorted(colours(read({}, "all", frames=4)[0])) == [0, 13, 26, 39]
    pictures, skipped = read({}, frames=2)
    assert sorted(colours(pictures)) == [0, 30]
    assert "4 different frames, and the limit is 2 (limits.frames)" in skipped["a.mp4"]


@pytest.mark.parametrize(
    "data",
    [
        stack(PAGES),
        encoded(
            PAGES[0],
            "TIFF",
            save_all=True,
            append_images=[PAGES[1], *(p.resize((30, 70)) for p in PAGES[2:])],
        ),
        encoded(PAGES[0].quantize(), "TIFF", save_all=True, append_images=PAGES[1:]),
        dicom(np.stack(PAGES), "RGB"),
    ],
    ids=["stack", "scan", "palette", "dicom"],
)
def test_a_multi_page_file_is_one_row_unless_asked(read, data):
    assert list(read({"a": data})[0]) == ["a"]
    every = dict(enumerate(["red", "red", "green", "blue", "blue"]))
    assert colours(read({}, "all")[0]) == every
    assert colours(read({}, "changes")[0]) == {n: every[n] for n in (0, 2, 3)}


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}])
def test_the_slices_of_a_deep_stack_share_one_scale(read, options):
    ramp = np.tile(np.linspace(0, 1, 40), (36, 1))
    slices = [(ramp * 800 * n).astype(np.uint16) for n in range(1, 6)]
    pictures = read({"z.tif": stack(slices, **options)}, "all")[0]
    peaks = [pictures[f"z.tif#frame={n}"].pixels(40).max() for n in range(5)]
    assert peaks == pytest.approx([255 * 800 * n / 4095 for n in range(1, 6)], abs=2)
