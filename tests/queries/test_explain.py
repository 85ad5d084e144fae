"""`Run.explain`: the evidence, the heat and the fills."""

import numpy as np
import pytest
from helpers import blob, encoded, write
from PIL import Image

import cdad


def test_the_evidence_is_what_the_rule_used(run):
    found = run.explain("red/0.png")
    assert found["reason"].startswith("It is in red because 10 of its 10 neighbours are there")
    assert found["runner_up"] not in (None, "red") and found["untrained"] == "red"
    for paths in (found["neighbours"], found["labelled"], found["typical"]):
        assert {path.split("/")[0] for path in paths} == {"red"}
    assert "red/0.png" not in found["neighbours"]


def test_the_reason_owns_up_to_what_speaks_against(run):
    run.move("red/0.png", "blue")
    run.set_aside("red/1.png")
    found = run.explain("red/0.png")
    assert found["reason"].startswith("It is in blue because a person put it there, although 0 of")
    assert found["runner_up"] == "red" and "red has a nearer centre" in found["reason"]
    assert run.explain("red/1.png")["reason"] == "It was set aside, so it is in no category."


def test_heat_follows_the_category_and_all_has_the_originals_shape(run, tmp_path):
    halves = [blob(colour, 7, (225, 225, 225), side=200) for colour in ("red", "blue")]
    pair = Image.fromarray(np.hstack(halves))
    cdad.apply(run, write(tmp_path / "more", {"pair.png": encoded(pair)}))
    for half, (category, against) in enumerate([("red", "blue"), ("blue", "red")]):
        found = run.explain("more/pair.png", category, against=against, hole=(half, 0))
        assert np.hsplit(found["heat"], 2)[half].sum() > 0.7 * found["heat"].sum() > 0
        assert found["heat"].shape == found["hole"].shape == (200, 400)
        assert found["hole"][:100, 200 * half :][:, :200].all() and found["hole"].mean() == 0.25
        assert {fill.size for fill in found["fills"].values()} == {pair.size}


def test_the_companion_can_be_chosen_and_mistakes_are_named(run):
    found = run.explain("red/0.png", companion="blue/3.png", hole=(0.5, 0.5))
    assert found["companions"]["similar"] == "blue/3.png"
    assert (
        found["fills"]["similar"] != run.explain("red/0.png", hole=(0.5, 0.5))["fills"]["similar"]
    )
    for mistake, said in (({"category": "fox"}, "no category"), ({"hole": (30, 9)}, "from 0 to 1")):
        with pytest.raises(cdad.CdadError, match=said):
            run.explain("red/0.png", **mistake)
