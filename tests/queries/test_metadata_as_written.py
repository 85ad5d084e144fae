"""A cell stays as it was written, a guess is no label, and an empty picture still counts."""

import json
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from films import as_megadetector, scene, scenes
from helpers import classes_read, encoded, source_files, target_files, write
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

import cdad
from cdad.common.errors import Unclear
from cdad.intake.values import numbers_of, times_of
from cdad.project.columns import Column

PATHS = list(target_files())


def add(run, folder, **columns):
    cells = {name: np.resize(own, len(PATHS)) for name, own in columns.items()}
    pd.DataFrame({"file": PATHS} | cells).to_csv(folder / "a.csv", index=False)
    run.add_metadata(folder / "a.csv")


def levels(run, name):
    return list(run.counts(name).groupby(name, sort=False)["count"].sum().items())


def test_ids_that_look_like_numbers_stay_apart(run, tmp_path):
    plots = ["1.1", "1.10", "1.2", "1.20", "2.1"]
    add(run, tmp_path, plot=plots[::-1], depth=["10.00", "-2.50"], line=["2", "2.1"])
    assert levels(run, "plot") == [(plot, 12) for plot in plots]
    assert levels(run, "depth") == [("-2.50", 30), ("10.00", 30)]
    assert set(run.assignments()["plot"]) == set(plots)
    for file in (run.path / "assignments.csv", run.export(tmp_path / "out.csv", "csv")):
        found = pd.read_csv(file, dtype=str).set_index("path").loc[PATHS[1]]
        assert found[["plot", "depth", "line"]].tolist() == ["1.20", "-2.50", "2.1"]
        assert set(pd.read_csv(file, dtype=str)["line"]) == {"2", "2.1"}


@given(st.sets(st.from_regex(r"-?[012]([.,][01]{1,2})?", fullmatch=True), min_size=1, max_size=20))
def test_cells_that_differ_are_never_one_value(cells):
    column = Column(["", *sorted(cells)], np.arange(1, len(cells) + 1))
    assert column.series().nunique() == len(cells)
    assert column.series(as_written=True).tolist() == sorted(cells)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "−7"], [1234.5, -7]),
        (["1.234", "5,5"], [1234, 5.5]),
        (["1 234,5", "2"], [1234.5, 2]),
        (["1'234.5", "1.234"], [1234.5, 1.234]),
        (["1,5", "2.5"], [1.5, 2.5]),
        (["1,234", "5"], None),
        (["(2.25)", "3-", "１．５"], [-2.25, -3, 1.5]),
        (["1E5", "5"], None),
    ],
)
def test_numbers_in_other_spellings(cells, numbers):
    found = numbers_of(cells)
    assert (found if found is None else found.tolist()) == numbers


@given(
    st.lists(st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)), max_size=3),
    st.sampled_from(
        [
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%Y:%m:%d",
            "%Y/%m/%d",
            "%Y%m%d",
            "%d-%b-%y",
            "%B %d, %Y",
        ]
    ),
    st.sampled_from([" %H:%M:%S", "T%H:%M:%S+02:00", ", %I:%M:%S %p"]),
)
def test_a_time_is_the_same_in_any_spelling(times, day, hour):
    times = [datetime(2024, 4, 28, 0, 5), *times]
    found = times_of([*(time.strftime(day + hour) for time in times), "NA"])
    assert found.days == [*(str(time.date()) for time in times), ""]
    assert found.seconds[:-1] == [3600 * t.hour + 60 * t.minute + t.second for t in times]


def test_days_are_in_order_unless_that_would_be_a_guess(run, tmp_path, caplog):
    caplog.set_level("INFO", "cdad")
    plain = [f"{day}/2024 06:{n:02}" for n in range(20) for day in ("11/06", "28/04", "02/05")]
    add(run, tmp_path, plain=plain, unclear=["01/02/2024 6:00", "01/02/2024 7:00", "02/01/2024"])
    assert levels(run, "plain") == [(f"2024-{day}", 20) for day in ("04-28", "05-02", "06-11")]
    assert levels(run, "unclear") == [("01/02/2024", 40), ("02/01/2024", 20)]
    assert "under unclear, such as 02/01/2024, do not show whether the day" in caplog.text
    assert set(run.assignments()["plain"]) == set(plain) and not times_of(["1.2.10", "1.2.11"])


def test_what_looks_alike_in_a_spreadsheet_is_one(run, tmp_path):
    add(run, tmp_path, station=["old"])
    add(run, tmp_path, Station=["north ridge", "north\xa0ridge", "north ridge\u200b"])
    assert levels(run, "STATION") == [("north ridge", 60)] and "Station" not in run.assignments()


@pytest.mark.parametrize(
    ("label", "status", "checked", "guessed"),
    [
        ("object_annotation_category", "object_annotation_status", "validated", "predicted"),
        ("species", "classificationMethod", "human", "machine"),
        ("species", "identified_by", "A. Doe", "Computer vision"),
        ("label", "verified", "TRUE", "FALSE"),
    ],
)
def test_a_machines_guess_is_no_label(tmp_path, label, status, checked, guessed):
    files = {f"{n}.png": data for n, data in enumerate(source_files(2).values())}
    rows = [("0.png", checked, "a"), ("1.png", checked, "b"), ("2.png", guessed, "b")]
    table = pd.DataFrame(rows, columns=["img_file_name", status, label]).assign(site="x")
    source = write(tmp_path, files | {"export.tsv": table.to_csv(sep="\t").encode()})
    assert classes_read(source) == {"a": 1, "b": 1}


def test_predictions_are_no_labels_unless_they_are_asked_for(tmp_path):
    files = {f"{n}.png": data for n, data in enumerate(source_files(2).values())}
    rows = "file,predicted_class\n" + "".join(f"{n}.png,{'ab'[n % 2]}\n" for n in range(6))
    with pytest.raises(Unclear, match="a model's guesses"):
        classes_read(source := write(tmp_path / "a", files | {"out.csv": rows.encode()}))
    assert classes_read(source, label_column="predicted_class") == {"a": 3, "b": 3}
    tasks = [
        {"data": {"image": f"{n}.png"}, kind: [{"result": [{"value": {"choices": ["ab"[n % 2]]}}]}]}
        for n, kind in enumerate(["annotations"] * 2 + ["predictions"] * 4)
    ]
    source = write(tmp_path / "b", files | {"tasks.json": json.dumps(tasks).encode()})
    assert classes_read(source) == {"a": 1, "b": 1}


def test_a_station_that_saw_nothing_has_zeros(run, tmp_path, caplog):
    caplog.set_level("INFO", "cdad")
    files, tags = as_megadetector(scenes(count=2) | {"9": scene([], 0)}), Image.Exif()
    tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2026:05:03 07:08:09"
    files["site/9.png"] = encoded(scene([], 0)[0], "JPEG", exif=tags)
    files["stations.csv"] = b"file,station\n0.png,creek\n1.png,marsh\n9.png,ridge\n"
    cdad.apply(run, write(tmp_path / "traps", files))
    assert levels(run, "station") == [("creek", 3), ("marsh", 3), ("ridge", 0), ("", 60)]
    assert levels(run, "capture_time") == [("2026-05-03", 0), ("", 66)]
    assert ("traps/site/9.png", 0) in levels(run, "file") and "name no image" not in caplog.text
    later = write(tmp_path, {"later.csv": b"file,station\ntraps/site/9.png,peak\n"}) / "later.csv"
    run.add_metadata(later)
    assert levels(cdad.Run.open(run.path), "station")[2] == ("peak", 0)
    run.undo()
    assert levels(run, "station")[2] == ("ridge", 0)
    run.remove_batch("traps")
    assert all(count for _, count in levels(run, "file"))
