"""Junk, duplicates, doubtful labels and outliers, planted among crops of photographs."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import blob, encoded, source_files, target_files, write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFilter
from projects import categories, opened
from skimage import data

import cdad
from cdad.intake.pixels.decode import thumbnail
from cdad.intake.thumbnails import TRAITS, measure
from cdad.model.geometry import nearest, nearest_in_cells, unit
from cdad.model.outliers import FOREIGN, REASONS, Images, JunkDetector
from cdad.project.duplicates import sameness
from cdad.queries.checks import source_labels

PHOTOS = [
    Image.fromarray(each()).convert("RGB") for each in (data.astronaut, data.coffee, data.cat)
]
SEEDS = st.integers(0, 10_000)


def photo(seed):
    rng, whole = np.random.default_rng(seed), PHOTOS[seed % len(PHOTOS)]
    left, top = rng.integers(np.subtract(whole.size, 200))
    return whole.crop((left, top, left + 200, top + 200))


def scene(number):
    """No two overlap."""
    whole, (top, left) = PHOTOS[number % 3], divmod(number // 3, 3)
    return whole.crop((150 * left, 100 * top, 150 * left + 150, 100 * top + 100)).resize((200, 200))


def grain(level, spread, seed=0, side=48):
    values = np.random.default_rng(seed).normal(level, spread, (side, side, 3))
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))


def junk(seed=0):
    return {
        "black": grain(5, 2, seed),
        "blank": Image.new("RGB", (48, 48), (250 - seed,) * 3),
        "noise": grain(128, 70, seed),
        "blurred": blob("red", 900 + seed).filter(ImageFilter.GaussianBlur(4)),
    }


def junk_files(seed=0):
    return {f"junk/{why}.png": encoded(image) for why, image in junk(seed).items()}


def traits_of(images):
    return np.frombuffer(b"".join(measure(thumbnail(image)) for image in images), TRAITS)


def flaws_of(images, labelled=(), labels=()):
    pile, source = Images(traits_of(images)), Images(traits_of(labelled))
    return [REASONS[n] for n in JunkDetector(pile, source, np.array(labels, int)).reasons(pile)]


def bright_field(seed, speck=0):
    """Near white, darker towards a corner, and with grain. A `speck` is a faint organism."""
    rng, (down, across) = np.random.default_rng(seed), np.mgrid[0:1:96j, 0:1:96j]
    values = rng.normal(253 - 22 * np.hypot(down - rng.random(), across) ** 3 / 2.8, 1.5)
    values[40:46, 50:54] -= speck
    return Image.fromarray(values.clip(0, 255).astype(np.uint8)).convert("RGB")


@given(SEEDS)
def test_a_near_white_empty_frame_is_junk_and_one_with_a_speck_is_not(seed):
    frames = [bright_field(seed), bright_field(seed, speck=90)]
    assert flaws_of([*map(photo, range(4)), *frames])[4:] == ["empty", ""]


def test_each_flaw_has_its_name_and_photos_have_none():
    assert flaws_of([*map(photo, range(30)), *junk().values()]) == [""] * 30 + list(junk())
    large = [
        grain(128, 70, side=900),
        grain(240, 2, side=500),
        photo(1).filter(ImageFilter.GaussianBlur(7)),
    ]
    assert all(flaws_of([*map(photo, range(9)), *large])[9:])


def test_what_a_class_or_the_whole_pile_looks_like_is_no_flaw():
    nights, photos = [grain(5, 2, seed) for seed in range(4)], list(map(photo, range(6)))
    assert not any(flaws_of(nights + photos[:2]))
    assert not any(
        flaws_of(photos + [each.filter(ImageFilter.GaussianBlur(7)) for each in photos[:3]])
    )
    assert not any(flaws_of(photos + nights[:1], photos[:3] + nights[1:], [0, 0, 0, 1, 1, 1]))


@given(st.integers(1, 5), st.integers(1, 300))
def test_any_size_can_be_measured(short, long):
    for size in ((short, long), (long, short)):
        (traits,) = np.frombuffer(measure(thumbnail(photo(0).resize(size))), TRAITS)
        assert all(np.isfinite(traits[name]).all() for name in TRAITS.names)


def is_same(one, other):
    return sameness([thumbnail(one), thumbnail(other)], np.array([[0, 1]]))[0] > 0


@given(SEEDS, st.lists(st.integers(0, 12), min_size=4, max_size=4), st.floats(0.5, 2))
def test_a_cropped_resized_and_recompressed_copy_is_the_same_picture(seed, cuts, factor):
    left, top, right, bottom = cuts
    copy = photo(seed).crop((left, top, 200 - right, 200 - bottom))
    copy = copy.resize((round(factor * copy.width), round(factor * copy.height)))
    assert is_same(photo(seed), Image.open(io.BytesIO(encoded(copy, "JPEG", quality=60))))


@given(SEEDS)
def test_one_scene_with_something_else_in_it_is_another_picture(seed):
    visited = photo(seed)
    ImageDraw.Draw(visited).ellipse((80, 90, 115, 110), "white", "black", 4)
    assert not is_same(photo(seed), visited) and not is_same(photo(seed), photo(seed + 1))


def detector_of(kinds, soft=0, labelled=slice(0)):
    """With its pile of (spread, count) kinds, whose last `soft` images are out of focus."""
    rng = np.random.default_rng(0)
    rows = [rng.normal(rng.normal(size=64), spread, (count, 64)) for spread, count in kinds]
    sharp, blurred = traits_of([photo(0), photo(0).filter(ImageFilter.GaussianBlur(9))])
    embeddings = unit(np.vstack(rows))
    pile = Images(np.array([sharp] * (len(embeddings) - soft) + [blurred] * soft), embeddings)
    source = Images(pile.traits[labelled], embeddings[labelled])
    return JunkDetector(pile, source, np.zeros(len(source.traits), int)), pile


def test_scattered_strangers_are_junk_and_a_close_few_are_a_category():
    kinds = (0.2, 400), (0.2, 4), (1, 8)
    detector, pile = detector_of(kinds)
    distances = detector.strangeness(pile.embeddings)
    assert (distances[400:] > 1).all() and np.mean(distances[:400] > 1) < 0.01
    assert detector.reasons(pile).tolist() == [0] * 404 + [FOREIGN] * 8
    taught = detector_of(kinds, labelled=slice(400, 404))[0]
    assert not np.any(taught.strangeness(pile.embeddings[400:404]) > 1)
    detector.checked = np.array([411])
    assert np.flatnonzero(detector.reasons(pile)).tolist() == list(range(404, 411))


def test_a_kind_that_is_soft_by_nature_is_not_blurred():
    detector, pile = detector_of([(0.3, 200), (1, 4), (0.2, 12)], soft=16)
    assert [REASONS[n] for n in detector.reasons(pile)[200:]] == ["blurred"] * 4 + [""] * 12


@given(st.lists(st.integers(0, 127), min_size=1, max_size=6))
def test_an_image_is_judged_alone_as_it_is_in_the_pile(rows):
    detector, pile = detector_of([(0.3, 100), (0.2, 4), (1, 8), (1, 4), (0.2, 12)], soft=16)
    stored = pile.embeddings[rows].astype(np.float16).astype(np.float32)
    alone = detector.reasons(Images(pile.traits[rows], stored))
    assert np.array_equal(alone, detector.reasons(pile)[rows])


def test_a_large_pool_gives_up_its_close_pairs():
    rng = np.random.default_rng(0)
    pool = unit(rng.normal(size=(9000, 16)))
    queries = unit(pool[:500] + rng.normal(0, 0.04, (500, 16)))
    assert (
        np.mean(nearest_in_cells(queries, pool, 2)[0][:, 0] == nearest(queries, pool, 1)[0][:, 0])
        > 0.98
    )


@pytest.fixture(scope="module")
def dirty(source, tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dirty")
    return cdad.discover(
        source, write(folder / "t", target_files() | junk_files()), folder / "run", tiny
    )


@pytest.fixture
def with_junk(dirty, tmp_path):
    return cdad.Run.open(shutil.copytree(dirty.path, tmp_path / "dirty"))


def of_kind(run, kind):
    return run.findings().query("kind == @kind").set_index("path")


def test_junk_is_listed_and_changes_nothing_for_the_rest(dirty, finished):
    found = of_kind(dirty, "junk")
    assert found["reason"].to_dict() == {f"junk/{why}.png": why for why in junk()}
    table = dirty.assignments().set_index("path")
    assert set(table.loc[found.index, "flag"]) == {"no-fit"}
    pairs = set(zip(table["category"].drop(found.index), categories(finished), strict=True))
    assert len(pairs) == len(set(table["category"])) == 5 and ("red", "red") in pairs
    assert not set(dirty.questions(64)["path"]) & set(found.index)
    assert len(found) == opened(dirty).assignments().flawed.sum()
    assert dirty.findings()["score"].is_monotonic_decreasing


def test_junk_founds_no_category_in_later_batches_or_refits(with_junk, tmp_path):
    before = set(categories(with_junk))
    more = {
        f"{seed}{path}": file for seed in range(1, 5) for path, file in junk_files(seed).items()
    }
    cdad.apply(with_junk, write(tmp_path / "more", more | target_files(2, 500)), discover=True)
    with_junk.confirm("red/0.png")
    with_junk.refit()
    table = with_junk.assignments()
    assert set(table["category"]) == before
    assert table["flag"].eq("no-fit").equals(table["path"].str.contains("junk/"))
    with_junk.set_aside(of_kind(with_junk, "junk").index)
    assert of_kind(with_junk, "junk").empty and set(with_junk.assignments()["flag"]) == {
        "",
        "set-aside",
    }


def test_a_later_batch_takes_a_foreign_image_for_junk_until_its_kind_is_known(run, tmp_path):
    night = blob("blue", 1, ground=(0, 0, 0)).convert("L").point(lambda level: 60 * (level > 0))
    cdad.apply(run, write(tmp_path / "one", {"night.png": encoded(night)}))
    assert of_kind(run, "junk")["reason"].to_dict() == {"one/night.png": "nothing like the rest"}
    assert run.counts().set_index("category")["count"]["no-fit"] == 1
    run.move("one/night.png", "night")
    again = night.point(lambda level: level + 4)
    cdad.apply(run, write(tmp_path / "two", {"night.png": encoded(again)}))
    assert of_kind(run, "junk").empty


@pytest.fixture
def with_copies(tiny, tmp_path):
    labelled = {f"{'ab'[n % 2]}/{n}.png": encoded(scene(n)) for n in range(12, 20)}
    pile = {f"{n}.png": encoded(scene(n)) for n in range(12)}
    pile |= {
        "z/small.jpg": encoded(scene(1).resize((110, 110)), "JPEG"),
        "z/cut.png": encoded(scene(2).crop((8, 2, 195, 190))),
        "z/same.png": pile["3.png"],
        "z/labelled.jpg": encoded(scene(12), "JPEG", quality=40),
    }
    folders = write(tmp_path / "s", labelled), write(tmp_path / "t", pile)
    return cdad.discover(*folders, tmp_path / "run", tiny)


def test_later_copies_are_named_and_go_alone(with_copies, tmp_path):
    run = with_copies
    twins = {"z/small.jpg": "1.png", "z/cut.png": "2.png", "z/same.png": "3.png"}
    twins |= {"z/labelled.jpg": "a/12.png"}
    assert of_kind(run, "duplicate")["other"].to_dict() == twins
    cdad.apply(run, write(tmp_path / "0", {"again.jpg": encoded(scene(4), "JPEG")}))
    twins |= {"0/again.jpg": "4.png"}
    assert of_kind(run, "duplicate")["other"].to_dict() == twins

    run.set_aside(twins)
    run.move("3.png", "moved")
    assert set(run.assignments().query("flag == 'set-aside'")["path"]) == set(twins)
    assert of_kind(run, "duplicate").empty and run.counts()["count"].sum() == 12
    # A duplicate is no example of junk.
    again = {f"{n}.jpg": encoded(scene(n).resize((150, 150)), "JPEG") for n in (1, 2, 4)}
    later = cdad.apply(run, write(tmp_path / "1", again)).assignments().query("batch == '1'")
    assert "set-aside" not in set(later["flag"])


def test_the_better_copy_stays_and_can_be_swapped(with_copies, tmp_path):
    run, large = with_copies, scene(21).resize((900, 900))
    sizes = {"a.jpg": 300, "b.jpg": 900, "c.jpg": 500}  # All have thumbnails of one size.
    more = {name: encoded(large.resize((n, n)), "JPEG", quality=95) for name, n in sizes.items()}
    cdad.apply(run, write(tmp_path / "more", more))

    def kept():
        return of_kind(run, "duplicate")["other"].filter(like="more/").to_dict()

    assert kept() == dict.fromkeys(("more/a.jpg", "more/c.jpg"), "more/b.jpg")
    (tmp_path / "stations.csv").write_text("file,station\nc.jpg,ridge\n")
    run.add_metadata(tmp_path / "stations.csv", batch="more")
    assert set(kept().values()) == {"more/c.jpg"}
    run.set_aside("more/c.jpg")
    assert set(kept().values()) == {"more/b.jpg"} and opened(run).assignments().spare.sum() == 1


def test_copies_come_back_when_the_batch_that_they_gave_way_to_goes(with_copies, tmp_path):
    run = with_copies
    cdad.apply(run, write(tmp_path / "more", {"large.png": encoded(scene(1).resize((400, 400)))}))
    run.set_aside(of_kind(run, "duplicate").index)
    aside = set(run.assignments().query("flag == 'set-aside'")["path"])
    run.remove_batch("more")
    assert aside - set(run.assignments().query("flag == 'set-aside'")["path"]) == {"1.png"}


def test_a_folder_that_is_both_sides_is_no_copy_of_itself(tiny, tmp_path):
    both = write(tmp_path / "s", {f"{'ab'[n % 2]}/{n}.png": encoded(scene(n)) for n in range(10)})
    assert of_kind(cdad.discover(both, both, tmp_path / "run", tiny), "duplicate").empty


def test_a_wrong_label_and_a_slip_name_the_likelier_class(tiny, target, tmp_path, cli):
    labelled = source_files() | {"blue/odd.png": encoded(blob("red", 40))}
    run = cdad.discover(write(tmp_path / "s", labelled), target, tmp_path / "run", tiny)
    run.confirm([f"green/{n}.png" for n in range(5)])
    run.move("green/7.png", "blue")
    found = of_kind(run, "label")[["side", "other"]].T.to_dict("list")
    assert found == {"blue/odd.png": ["source", "red"], "green/7.png": ["target", "green"]}
    printed = pd.read_csv(io.StringIO(cli("findings", run.path, "--csv")[1]))
    assert list(printed)[:5] == ["side", "path", "kind", "score", "other"]
    assert "blue/odd.png" in cli("findings", run.path)[1]
    report = run.export(tmp_path / "report.html", "report").read_text("utf-8")
    assert "Doubtful labels: 2" in report
    run.relabel("blue/odd.png", "red")
    run.move("green/7.png", "green")
    assert of_kind(run, "label").empty


def test_a_wrong_label_in_a_class_of_four_is_found_though_it_was_learned(tiny, target, tmp_path):
    labelled = source_files(4) | {"blue/3.png": encoded(blob("red", 40))}
    project = opened(cdad.discover(write(tmp_path / "s", labelled), target, tmp_path / "run", tiny))
    assignments = project.assignments()
    # As after a long training, which tells the classes apart just as they were labelled.
    project.source.features = unit(np.eye(3)[assignments.source] - 1 / 3)
    (found,) = source_labels.check(project, assignments).findings
    assert project.source.paths[found.row] == "blue/3.png"
    assert assignments.names()[found.likelier] == "red"


def test_a_stray_is_its_categorys_outlier(run):
    run.split("yellow" if "yellow" in set(categories(run)) else "new-1", 12)
    name = categories(run)[categories(run).str.fullmatch("new-3")].index[0]
    run.merge(["new-3"], "blue")
    assert of_kind(run, "outlier").index[0] == name
    run.confirm(name)
    assert name not in of_kind(run, "outlier").index
