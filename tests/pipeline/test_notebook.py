"""The example notebook, cell by cell, with the real backbone."""

import re

import nbclient
import nbformat
from helpers import ROOT


def test_it_goes_from_two_folders_to_counts_and_a_model(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(ROOT / "examples" / "from_folders_to_a_model.ipynb", 4)
    nbclient.execute(notebook, cwd=ROOT / "examples", timeout=900)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    printed = "".join(output["text"] for output in outputs if output.get("name") == "stdout")
    assert int(re.search(r"Between (\d+)%", printed)[1]) >= 75
    assert re.search(r"^(.+)/.+ is \1$", printed, re.MULTILINE)
    assert len(list(tmp_path.glob("*/data/val/*"))) == 8
