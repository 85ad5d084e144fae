"""Class folders as downloads arrange them."""

import itertools

import pytest
from helpers import KNOWN, blob, classes_read, encoded, read_inputs, source_files, write
from hypothesis import given
from hypothesis import strategies as st

from cdad import CdadError
from cdad.intake.layouts.folders import folder_classes

FILES = source_files(6)
RIGHT = dict.fromkeys(KNOWN, 6)


def spread(*patterns):
    """The images dealt out over the patterns, in which {} is the class and the file."""
    turns = itertools.cycle(patterns)
    return {next(turns).format(*path.split("/")): data for path, data in FILES.items()}


def flat(folder):
    return {f"{folder}/{n}.png": data for n, data in enumerate(source_files(2).values())}


LAYOUTS = {
    "three splits": spread("train/{}/{}", "val/{}/{}", "test/{}/{}"),
    "capitals": spread("Training/{}/{}", "Testing/{}/{}"),
    "with more words": spread("Training Data/{}/{}", "ValidationSet/{}/{}", "test_v2/{}/{}"),
    "with a prefix": spread("seg_train/seg_train/{}/{}", "seg_test/seg_test/{}/{}")
    | flat("seg_pred/seg_pred"),
    "with years": spread("a/b/train2019/{}/{}", "a/b/val2019/{}/{}"),
    "public and private": spread("train/{}/{}", "public_test/{}/{}", "private_test/{}/{}"),
    "downloaded apart": spread("archive/train/{}/{}", "archive (1)/test/{}/{}"),
    "folds": spread("fold1/{}/{}", "fold2/{}/{}"),
    "numbered": spread("train1/{}/{}", "train2/{}/{}"),
    "inside the classes": spread("{}/train/{}", "{}/test/{}"),
    "around images": spread("train/images/{}/{}", "valid/images/{}/{}"),
    "images inside": spread("train/{}/images/{}") | flat("val/images") | flat("test/images"),
    "one is flat": spread("train/{}/{}", "dev/{}/{}") | flat("test"),
    "one is unknown": spread("train/{}/{}") | flat("test/unknown"),
    "beside samples": spread("set/train/{}/{}", "set/val/{}/{}") | flat("samples"),
    "beside more": spread("train/{}/{}", "val/{}/{}", "hard/{}/{}"),
    "for each style": spread(
        "day/train/{}/{}",
        "day/val/{}/{}",
        "night/train/{}/{}",
        "night/val/{}/{}",
        "day/val/{}/{}",
        "day/val/{}/{}",
    ),
    "twice, inside": spread("train/{}/{}", "test/{}/{}") | spread("x/train/{}/{}", "x/test/{}/{}"),
    "twice, beside": spread("x/train/{}/{}", "x/val/{}/{}")
    | spread("y/x/train/{}/{}", "y/x/val/{}/{}"),
    "twice, without splits": FILES | spread("colours/{}/{}"),
    "a copy, without splits": spread("colours/{}/{}") | spread("colours (1)/{}/{}"),
    "with notes": spread("images/{}/{}") | {"docs/read.txt": b"x", "masks/a.xml": b"<a/>"},
    "in lots": spread("batch1/{}/{}", "batch2/{}/{}"),
    "by day": spread("2024-05-01/{}/{}", "2024-05-02/{}/{}"),
    "beside unknown ones": FILES | flat("unknown"),
    "bins": FILES | spread("#recycle/{}/{}") | spread("{}/@Recycle/{}") | flat("$RECYCLE.BIN"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_classes_are_found(tmp_path, name):
    assert classes_read(write(tmp_path, LAYOUTS[name])) == RIGHT


def test_a_split_may_lack_classes_or_spell_them_in_another_case(tmp_path):
    files = FILES | {"Red/9.png": FILES["red/0.png"]}
    files = {
        f"{'test' if path[0] == 'R' else 'train'}/{path}": data for path, data in files.items()
    }
    assert classes_read(write(tmp_path, files)) == RIGHT | {"red": 7}


@pytest.mark.parametrize(
    "names",
    [
        ("train", "car", "bus"),
        ("train", "car"),
        ("bullet_train", "freight train"),
        ("train", "test_tube"),
        ("train", "test", "exam"),
        ("valley", "contest", "trainer"),
    ],
)
@pytest.mark.parametrize("inside", ["", "2023/"])
def test_classes_that_only_sound_like_splits(names, inside):
    paths = [f"{name}/{inside}1.png" for name in names]
    assert folder_classes(paths) == list(names)


def test_classes_with_the_same_subfolders_are_not_copies(tmp_path):
    assert classes_read(write(tmp_path, spread("{}/2023/{}", "{}/2024/{}"))) == RIGHT


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        (spread("photo/{}/{}", "sketch/{}/{}"), "If those are the classes, give one folder"),
        (spread("train/{}/{}") | flat("test/a") | flat("test/b"), "test shares no class"),
    ],
)
def test_a_layout_that_may_be_a_mistake_gets_a_warning(tmp_path, files, warning):
    (found,) = read_inputs(write(tmp_path, files))[0].warnings
    assert warning in found


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (flat("train") | flat("test"), "test and train look like splits"),
        (spread("train/{}/{}") | flat("new"), "train may be a class beside new, or a split"),
        (
            spread("a/train/{}/{}", "a/test/{}/{}") | spread("b/train/x{}/{}", "b/test/x{}/{}"),
            "a and b each hold splits",
        ),
    ],
)
def test_an_ambiguous_layout_is_refused_with_the_cause_and_can_be_settled(tmp_path, files, cause):
    with pytest.raises(CdadError, match=f"{cause}.*input.labels_from"):
        classes_read(write(tmp_path, files))
    tops = {path.split("/")[0] for path in files}
    assert set(classes_read(tmp_path, labels_from="folders")) == tops


@given(
    st.lists(st.sampled_from(["data", "my set", "v1.2"]), max_size=3),
    st.sampled_from(["{}", "{}_set", "{} images", "birds_{}", "{}2020"]),
    st.sampled_from([str.lower, str.upper, str.title]),
    st.lists(st.sampled_from(["val", "test", "validation", "eval"]), min_size=1, unique=True),
    st.lists(st.sampled_from(["cat", "train", "007", "test tube", "猫"]), min_size=3, unique=True),
)
def test_splits_never_change_the_classes(around, spelling, case, others, classes):
    splits = [case(spelling.format(name)) for name in ("train", *others)]
    paths = ["/".join([*around, s, name, f"{s}.jpg"]) for s in splits for name in classes]
    assert folder_classes(paths) == classes * len(splits)


def test_subfolders_are_joined_with_a_word_and_can_be_the_classes(tmp_path):
    parents = {"blue": "cool", "green": "cool", "red": "warm"}
    files = {f"{parents[path.split('/')[0]]}/{path}": data for path, data in FILES.items()}
    files |= {"grey/1.png": b"1", "cool/other/1.png": b"2", "warm/other/images/1.png": b"3"}
    write(
        tmp_path, {f"{s}/{p}": d + s.encode() for p, d in files.items() for s in ("train", "val")}
    )
    source, _ = read_inputs(tmp_path)
    assert set(source.labels.values()) == {"cool", "warm", "grey"}
    assert "are joined" in source.notes[1] and "input.class_depth=2" in source.notes[1]
    source, _ = read_inputs(tmp_path, class_depth=2)
    assert set(source.labels.values()) == {*KNOWN, "grey", "cool/other", "warm/other"}
    assert len(source.notes) == 1


def test_the_same_subfolders_everywhere_are_one_class_each_at_the_deeper_level(tmp_path):
    write(tmp_path, spread("day/{}/{}", "night/{}/{}"))
    assert classes_read(tmp_path, class_depth=2) == RIGHT


MASK = encoded(blob("red", 0).getchannel("G").point(lambda level: 255 * (level < 200)))


def masked(image, mask, data=MASK):
    return spread(image) | dict.fromkeys(spread(mask), data)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}/{}", "{}/mask_{}"),
        ("{}/{}", "{}/{:.1}_gt.png"),
        ("{}/{}", "{}/{:.1}_mask_1.png"),
        ("{}/{}", "{}/masks/{}"),
        ("{}/images/{}", "{}/masks/{}"),
        ("{}/{}", "{} GT/{}"),
        ("images/{}/{}", "annotations/{}/{}"),
        ("test/{}/{}", "ground_truth/{}/{:.1}_mask.png"),
        ("segmentation/{}/{}", "segmentation/{}/{:.1}_mask.png"),
        ("{}/{}", "SegmentationClass/{}-{}"),
    ],
)
def test_masks_are_neither_classes_nor_examples(tmp_path, image, mask):
    source, pile = read_inputs(write(tmp_path, masked(image, mask)), tmp_path)
    assert source.labels == dict(zip(spread(image), sorted(KNOWN * 6), strict=True))
    assert {path for path, why in source.skipped if "a mask" in why} == set(spread(mask))
    assert {entry.path for entry in pile.entries} == set(spread(image))


@pytest.mark.parametrize("around", ["", "train/"])
def test_images_and_masks_alone_have_no_classes(tmp_path, around):
    files = flat(f"{around}images") | dict.fromkeys(flat(f"{around}masks"), MASK)
    files |= flat("val/images") | dict.fromkeys(flat("val/masks"), MASK) if around else {}
    with pytest.raises(CdadError, match=r"no class labels.*masks"):
        classes_read(write(tmp_path, files))


@pytest.mark.parametrize(
    "names",
    [("mask", "no_mask", "worn badly"), ("face", "face_mask", "hat"), ("label", "photo", "GT")],
)
def test_classes_that_only_sound_like_masks(tmp_path, names):
    files = {names[KNOWN.index(p.split("/")[0])] + p[-6:]: data for p, data in FILES.items()}
    assert classes_read(write(tmp_path, files)) == dict.fromkeys(names, 6)


@pytest.mark.parametrize(
    "pattern",
    [
        "{}.{}",
        "{}_00{}",
        "{} ({:.1}).png",
        "{}{}",
        "{1:.1}-{0}.png",
        "IMG_{1:.1}_{0}.png",
        "train/{}.{}",
        "{}_9f3a77c{}",
    ],
)
def test_labels_in_file_names(tmp_path, pattern):
    extra = flat("test") if "/" in pattern else {"IMG_1.png": b"x"}
    assert classes_read(write(tmp_path, spread(pattern) | extra)) == RIGHT


@pytest.mark.parametrize("names", [("IMG_", "DSC"), ("train_", "test_"), ("photo ", "Screenshot ")])
def test_what_cameras_call_files_is_no_label(tmp_path, names):
    files = {f"{names[n % 2]}{n}.png": data for n, data in enumerate(FILES.values())}
    with pytest.raises(CdadError, match="no class labels"):
        classes_read(write(tmp_path, files))


def test_folders_count_for_more_than_names_unless_they_are_cameras(tmp_path):
    assert classes_read(write(tmp_path / "a", spread("{}/left_{}", "{}/right_{}"))) == RIGHT
    assert classes_read(tmp_path / "a", labels_from="names") == {"left": 9, "right": 9}
    with pytest.raises(CdadError, match="labels_from=NAME: names, folders"):
        classes_read(write(tmp_path / "b", spread("cam1/{}.{}", "cam2/{}.{}")))
