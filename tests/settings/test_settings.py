"""Settings and candidate names, as people type and save them."""

import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cdad import CdadError
from cdad.cli.options import read_words, resolve_settings
from cdad.common.text_files import as_text
from cdad.settings import load_config


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file").write_bytes(text.encode())
        return tmp_path / "file"

    return save


def test_values_mean_what_was_typed(saved):
    text = "seed: 010\nwords: [no, 007, 1.10, 12:30]\nlimits: {pixels: 2.5e8, keep_hours: ~}\n"
    config = load_config(saved(text + "train:\n  centre_domains: off\n"))
    assert (config.seed, config.words) == (10, ("no", "007", "1.10", "12:30"))
    assert (config.limits.pixels, config.limits.keep_hours) == (250_000_000, None)
    assert config.train.centre_domains is False
    assert resolve_settings("default", ["seed=0815"], {}).seed == 815


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n  steps: 5\nseed: 1\ntrain:\n  batch_size: 8\n", "train twice, on lines 1 and 4"),
        ("train:\n  steps: 5\n  steps: 6\n", "steps twice, on lines 2 and 3"),
        ("train.steps: 5\ntrain:\n  steps: 6\n", "train.steps twice"),
        ("seed: 2025-03-09", "seed cannot be '2025-03-09'.*integer"),
        ("seed: 2025-31-12", "seed cannot be '2025-31-12'.*integer"),
        ("seed: yes", "seed cannot be 'yes'"),
        ("input: {zip_encoding: japanese}", "Name an encoding"),
    ],
)
def test_a_config_that_cannot_mean_one_thing_is_refused(saved, text, message):
    with pytest.raises(CdadError, match=message):
        load_config(saved(text))


def test_a_date_as_a_seed_from_python():
    with pytest.raises(CdadError, match="seed cannot be 2025-03-09"):
        load_config(seed=datetime.date(2025, 3, 9))


@pytest.mark.parametrize(
    "text",
    [
        '["red panda", "café", "owl"]',
        '\ufeff[\r\n "red panda",\r\n "caf\\u00e9",\r\n "owl"\r\n]',
        '{"0": "red panda", "1": "café", "2": "owl"}',
        '{"red panda": 0, "café": 1, "owl": 2}',
        '{"labels": ["red panda", "café", "owl"]}',
        "0,red panda\n1,café\n2,owl\n",
        "id;animal\r\n1;red panda\r\n2;café\r\n;\r\n3;owl\r\n",
        "Name\tWhere\nred panda\ttree\ncafé\ttown\nowl\ttree\n",
        "Our animals\n\nid,name\n1,red panda\n2,café\n3,owl",
        "n01,red panda\nn02,café\nn03,owl",
        "red panda, café\nowl",
    ],
)
def test_candidate_names_in_json_and_tables(saved, text):
    assert read_words(saved(text)) == ["red panda", "café", "owl"]


def test_candidate_names_in_other_encodings(tmp_path):
    file = tmp_path / "names.txt"
    file.write_text("café\r\nowl", "utf-16")
    assert read_words(file) == ["café", "owl"]
    file.write_text("café\r\nowl", "cp1252")
    with pytest.raises(CdadError, match=r"text_encoding=NAME: cp1252 \([^)]*café\)"):
        read_words(file)
    assert read_words(file, "windows-1252") == ["café", "owl"]


@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufeff\0"), min_size=1))
def test_unicode_is_read_as_it_is(text):
    for saved_as in ("utf-8", "utf-8-sig", "utf-16"):
        assert as_text(text.encode(saved_as), "a.csv") == text


def test_lines_of_equal_length_are_not_a_table(saved):
    assert read_words(saved("fox, owl\nelk, bee")) == ["fox", "owl", "elk", "bee"]


@pytest.mark.parametrize("text", ['[{"name": "fox"}]', "['fox']", "1,fox,red\n2,owl,brown"])
def test_candidate_names_that_are_not_plain_are_refused(saved, text):
    with pytest.raises(CdadError, match="one name a line"):
        read_words(saved(text))
