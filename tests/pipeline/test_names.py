"""Classes that are only a name, with real pretrained weights on line drawings."""

import shutil

import pytest
from helpers import DRAWINGS, write
from projects import categories, opened

import cdad
from cdad import CdadError
from cdad.pipeline.words import in_words
from cdad.settings import load_config

SETTINGS = {"backbone": "siglip-base", "train.steps": 0, "train.warmup_steps": 0}


def pictures(*kinds, part=slice(12)):
    return {
        f"{kind}/{file.name}": file.read_bytes()
        for kind in kinds
        for file in sorted((DRAWINGS / kind).iterdir())[part]
    }


def kinds_in(run, name):
    found = categories(run)
    return [path.split("/")[-2] for path in found.index[found == name]]


@pytest.fixture(scope="module")
def _named(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    pile = write(folder / "pile", pictures("bird", "clock", "heart", "hand", "building"))
    names = ["bird", "Clock", "clock", "heart", "vehicle"]
    return cdad.discover(None, pile, folder / "run", SETTINGS, classes=names, prompt="an emoji")


@pytest.fixture
def named(_named, tmp_path):
    return cdad.Run.open(shutil.copytree(_named.path, tmp_path / "run"))


def test_names_are_known_classes_without_a_source_and_the_rest_is_discovered(named):
    for name in ("bird", "Clock", "heart"):
        assert kinds_in(named, name) == [name.lower()] * 12
    assert not kinds_in(named, "vehicle")
    table = named.assignments()
    assert set(table.query("kind == 'known'")["category"]) == {"bird", "Clock", "heart"}
    assert table.query("kind == 'new'")["category"].nunique() == 2
    assert named.evaluate()["named"] == 100 and not table["checked"].any()


def test_a_name_waits_for_a_batch_that_has_its_images(named, tmp_path):
    later = pictures("vehicle") | pictures("bird", part=slice(12, 14))
    cdad.apply(named, write(tmp_path / "later", later), discover=True)
    run = cdad.Run.open(named.path)
    assert set(kinds_in(run, "vehicle")) == {"vehicle"} and len(kinds_in(run, "vehicle")) >= 10
    assert kinds_in(run, "bird") == ["bird"] * 14


def test_a_class_is_added_by_name_as_one_edit_that_spares_checked_images(named):
    spared = next(path for path in categories(named).index if path.startswith("hand"))
    named.move([spared], "bird")
    before = categories(named)
    named.add_classes("hand")
    assert kinds_in(named, "hand") == ["hand"] * 11 and categories(named)[spared] == "bird"
    named.undo()
    assert categories(named).equals(before)


def test_a_category_is_split_by_words(named):
    named.merge(["heart"], "bird")
    named.split("bird", by=["heart symbol", "bird"])
    assert kinds_in(named, "heart symbol") == ["heart"] * 12
    assert kinds_in(named, "bird") == ["bird"] * 12
    for words in (["bird"], ["Bird", "bird"], "bird, heart"):
        with pytest.raises(CdadError, match=r"two different|list of text"):
            named.split("bird", by=words)


def test_the_command_takes_a_file_of_names_beside_labelled_images(tmp_path, cli):
    source = write(tmp_path / "s", pictures("bird", "heart", part=slice(12, 16)))
    pile = write(tmp_path / "t", pictures("bird", "clock", "heart", "hand"))
    names = write(tmp_path, {"names.txt": b"BIRD\r\nclock\r\n"}) / "names.txt"
    options = "--classes", names, "--prompt", "an emoji of a {name}", "--backbone", "siglip-base"
    assert cli("discover", source, pile, "--out", tmp_path / "run", *options)[0] == 0
    run = cdad.Run.open(tmp_path / "run")
    assert kinds_in(run, "clock") == ["clock"] * 12 and kinds_in(run, "bird") == ["bird"] * 12
    assert opened(run).config.prompt == "an emoji of a {}"


def test_a_backbone_that_reads_no_words_says_so(source, target, tiny, tmp_path):
    with pytest.raises(CdadError, match="cannot read words"):
        cdad.discover(source, target, tmp_path / "run", tiny, classes=["yellow"])
    with pytest.raises(CdadError, match="classes"):
        cdad.discover(source, target, tmp_path / "run", tiny, classes="yellow")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("typed", "prompt"),
    [("", ""), (" a  coin: ", "a coin: {}"), ("a {0} coin", "a {} coin"), ("{a.__class__}", "{}")],
)
def test_a_prompt_always_has_a_place_for_the_name(typed, prompt):
    assert load_config({"prompt": typed}).prompt == prompt


@pytest.mark.parametrize(
    ("name", "words"), [("Apple___BlackRot2", "apple black rot 2"), ("7", "7"), ("n01440", "")]
)
def test_a_folders_name_is_read_as_words(name, words):
    assert in_words(name) == words
