"""Tables about the pile, and what the files themselves say."""

import io
import json
import logging

import pandas as pd
import pytest
from helpers import COLOURS, blob, encoded, read_inputs, set_flags, target_files, write
from PIL import ExifTags, Image

import cdad
from cdad import CdadError

PATHS = list(target_files())


def stations(paths=PATHS, **more):
    table = pd.DataFrame({"file": paths, "station": [f"S{n % 3}" for n in range(len(paths))]})
    return table.assign(**more)


def saved(table, path, **options):
    table.to_csv(path, index=False, **options)
    return path


def column(run, name):
    return run.assignments().set_index("path")[name]


def test_a_table_in_the_pile_is_joined_and_changes_no_result(
    source, tiny, finished, tmp_path, caplog
):
    table = stations(depth=2.5, decimalLatitude=54.1, PatientName="Doe", site_name="Kiel")
    pile = write(tmp_path / "t", target_files() | {"notes.csv": b"day,rain\n1,0.5\n2,0.7\n"})
    saved(table, pile / "stations.csv")
    with caplog.at_level(logging.INFO, "cdad"):
        run = cdad.discover(source, pile, tmp_path / "run", tiny)
    found, own = run.assignments(), ["path", "category", "confidence"]
    assert found[own].equals(finished.assignments()[own])
    assert list(found)[13:] == ["group", "subfolder", "station", "depth", "site_name"]
    assert column(run, "station").to_dict() == table.set_index("file")["station"].to_dict()
    assert "decimalLatitude, PatientName in stations.csv may tell" in caplog.text
    assert pd.read_csv(run.path / "skipped.csv")["reason"].tolist() == [
        "not used as metadata: notes.csv names none of the images. It needs a column of file "
        "names such as blue/0.png"
    ]
    run.add_metadata(pile / "stations.csv")
    assert set(column(run, "decimalLatitude")) == {54.1}


def test_the_option_is_checked_before_the_work(cli, source, target, tiny, run, tmp_path):
    wrong = saved(stations([f"{n}.jpeg" for n in range(900, 905)]), tmp_path / "wrong.csv")
    flags = ["--out", tmp_path / "run", *set_flags(tiny), "--metadata"]
    code, _, said = cli("discover", source, target, *flags, wrong)
    assert code == 2 and "names none of the images" in said and not (tmp_path / "run").exists()
    assert cli("discover", source, target, *flags, saved(stations(), tmp_path / "s.csv"))[0] == 0
    more = target_files(1, 400)
    table = saved(stations(list(more), tide="low"), tmp_path / "more.csv")
    cli("apply", tmp_path / "run", write(tmp_path / "more", more), "--metadata", table)
    found = pd.read_csv(tmp_path / "run" / "assignments.csv")
    assert found["station"].notna().all() and found["tide"].notna().equals(found["batch"] == "more")


def test_later_tables_count_and_can_be_undone(run, cli, tmp_path):
    run.add_metadata(saved(stations(), tmp_path / "a.csv"))
    mended = saved(pd.DataFrame({"file": PATHS[:2], "station": ["X", ""]}), tmp_path / "b.csv")
    assert "gives station for 2 of the 60" in cli("metadata", run.path, mended)[2]
    assert column(run, "station")[PATHS[:3]].tolist() == ["X", "S1", "S2"]
    run.undo()
    assert column(run, "station")[PATHS[0]] == "S0"
    run.undo()
    assert "station" not in pd.read_csv(run.path / "assignments.csv")
    assert run.history()["action"][0] == "Added the metadata station"


def test_a_file_name_that_two_batches_have_needs_its_batch(run, tmp_path):
    more = target_files(1, 400)
    cdad.apply(run, write(tmp_path / "more", more))
    with pytest.raises(CdadError, match=r"could be (pile|more)/red/0\.png or"):
        run.add_metadata(table := saved(stations(list(more)), tmp_path / "a.csv"))
    run.add_metadata(table, batch="more")
    run.add_metadata(saved(stations(list(more), batch="pile", tide="low"), tmp_path / "b.csv"))
    found = run.assignments().query("station != ''")
    assert len(found) == 10 and found["tide"].eq("low").equals(found["batch"] == "pile")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "-2", ""], [1, -2, None]),
        (["1,5", "2", "NA"], [1.5, 2, None]),
        (["007", "8", "9"], ["007", "8", "9"]),
        (["1,234", "5", "6"], ["1,234", "5", "6"]),
        (["NA", "=1+1", "Süd"], ["NA", "=1+1", "Süd"]),
    ],
)
def test_numbers_are_numbers_and_text_stays_text(run, tmp_path, cells, values):
    run.add_metadata(saved(stations(PATHS[:3], **{"=x": cells}), tmp_path / "a.csv", sep=";"))
    assert [None if pd.isna(cell) else cell for cell in column(run, "=x")[PATHS[:3]]] == values
    assert ",=" not in (run.path / "assignments.csv").read_text("utf-8")


def test_unclear_tables_are_refused_with_the_cause(run, tmp_path):
    twice = saved(stations(PATHS[:2] * 2), tmp_path / "a.csv")
    with pytest.raises(CdadError, match=r"red/0\.png has two rows in a\.csv, with 'S0' and 'S2'"):
        run.add_metadata(twice)
    old = saved(stations(site="Süd"), tmp_path / "b.csv", encoding="cp1252")
    with pytest.raises(CdadError, match="not UTF-8"):
        run.add_metadata(old)
    assert run.history().empty
    run.add_metadata(old, encoding="cp1252")
    assert set(column(run, "site")) == {"Süd"}


def test_of_a_photos_tags_only_the_time_and_the_camera_are_read(run, tmp_path):
    def taken(day):
        tags, base = Image.Exif(), ExifTags.Base
        tags.update({base.Make: "NIKON CORPORATION", base.Model: "NIKON D5", base.Artist: "Doe"})
        tags.get_ifd(ExifTags.IFD.Exif)[base.DateTimeOriginal] = f"2026:05:0{day} 07:08:09"
        tags.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitude] = (54.0, 19.0, 0.0)
        return encoded(blob("red", 300 + day), "JPEG", exif=tags)

    cdad.apply(run, write(tmp_path / "photos", {f"{day}.jpg": taken(day) for day in (1, 2)}))
    found = run.assignments().set_index("path").loc["photos/2.jpg"].iloc[13:].to_dict()
    assert found == {"subfolder": "", "capture_time": "2026-05-02 07:08:09", "camera": "NIKON D5"}
    days = run.counts("capture_time")["capture_time"].unique().tolist()
    assert days == ["2026-05-01", "2026-05-02", ""]
    run.remove_batch("photos")
    assert "camera" not in run.assignments()


def test_every_export_carries_the_columns(run, tmp_path):
    more = {"depth (m)": [None, *range(59)], "label": "a", "category": "b"}
    run.add_metadata(saved(stations(**more), tmp_path / "a.csv"))
    run.group(["red"], "warm")
    wanted = {"station": "S1", "depth (m)": 0, "metadata_label": "a", "metadata_category": "b"}
    wanted |= {"group": "warm", "path": PATHS[1]}

    def exported(format):
        return run.export(tmp_path / format, format)

    def as_json(file):
        return json.loads(file.read_text(), parse_constant=pytest.fail)

    samples = as_json(exported("fiftyone") / "samples.json")["samples"]
    for table in (
        pd.read_csv(exported("csv")),
        pd.read_parquet(exported("parquet")),
        pd.read_csv(exported("folders") / "assignments.csv"),
        pd.read_parquet(exported("imagefolder") / "train" / "metadata.parquet"),
        pd.DataFrame(task["data"] for task in as_json(exported("label-studio") / "tasks.json")),
        pd.DataFrame(samples).rename(columns={"depth__m_": "depth (m)"}),
    ):
        assert table.loc[table["path"] == PATHS[1], list(wanted)].to_dict("records") == [wanted]
        assert table["depth (m)"].isna().sum() == 1
    assert "Counts by station" in exported("report").read_text("utf-8")
    labels = read_inputs(tmp_path / "folders")[0].labels
    assert set(labels.values()) == set(run.assignments()["category"])


def test_a_new_category_that_is_one_station_is_pointed_out(run, tmp_path):
    def warnings(**columns):
        run.add_metadata(saved(stations(**columns), tmp_path / "a.csv"))
        return " ".join(run.quality()["warnings"])

    assert not warnings(species=[colour for colour in COLOURS for _ in range(12)])
    name = column(run, "category")["purple/0.png"]
    cameras = ["far" if "purple" in path else f"near {n % 2}" for n, path in enumerate(PATHS)]
    assert f"All of {name} has the trap far." in warnings(trap=cameras)
    run.rename(name, "plum")
    assert not run.quality()["warnings"]


def test_measurements_are_counted_in_ranges(run, cli, tmp_path):
    run.add_metadata(saved(stations(depth=[n * 0.5 for n in range(60)]), tmp_path / "a.csv"))
    table = pd.read_csv(io.StringIO(cli("counts", run.path, "--by", "depth", "--csv")[1]))
    sizes = table.groupby("depth", sort=False)["count"].sum().to_dict()
    assert sizes == {f"{start} to {start + 5}": 10 for start in range(0, 30, 5)}
    assert (
        "no column called 'deep'. It has batch, sub" in cli("counts", run.path, "--by", "deep")[2]
    )
