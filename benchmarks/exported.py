"""Export a run's two models, and compare them with `predict` on further images.

    python -m benchmarks.exported RUN MORE FOREIGN [--python OTHER_PYTHON] [--formats ...]

The run's pile and MORE have class subfolders, and FOREIGN holds images of something else.
Each model is run by its own example, with `--python` in an environment of its own.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import cdad
from benchmarks.counting import with_truth
from cdad.project.opening import open_project


def answers(python: str, folder: Path, files: list[str]) -> tuple[np.ndarray, float]:
    started = time.perf_counter()
    printed = subprocess.check_output([python, folder / "example.py", *files], text=True)
    names = [line.split("\t")[1] for line in printed.splitlines()]
    return np.array(names), time.perf_counter() - started


def main(path: Path, more: Path, foreign: Path, python: str, formats: list[str]) -> None:
    run, (assignments, truth) = cdad.Run.open(path), with_truth(path)
    classes = (own.partition("/")[0] for own in open_project(path).target.paths)
    name_of = {
        name: assignments.category(id_).name for name, id_ in zip(classes, truth, strict=True)
    }
    found = run.predict(more)
    files = list(found["path"])
    right = np.array([name_of.get(Path(file).parent.name) for file in files])
    expected = found["category"].mask(found["flag"] != "", found["flag"])
    strangers = run.predict(foreign)
    print(
        f"predict: {len(files)} images, {np.mean(expected == right):.1%} right, "
        f"{np.mean(strangers['flag'] != ''):.0%} of the foreign ones no-fit",
        flush=True,
    )
    for format in formats:
        with tempfile.TemporaryDirectory() as scratch:
            started = time.perf_counter()
            folder = run.export(Path(scratch) / "model", format)
            writing, loading = time.perf_counter() - started, answers(python, folder, [])[1]
            names, seconds = answers(python, folder, files)
            unfit = answers(python, folder, list(strangers["path"]))[0] == "no-fit"
            print(
                f"{format}: {np.mean(names == expected):.1%} agree, {np.mean(names == right):.1%} "
                f"right, {(folder / 'model.onnx').stat().st_size / 1e6:.0f} MB, "
                f"{1000 * (seconds - loading) / len(files):.0f} ms an image, "
                f"written in {writing:.0f} s, {unfit.mean():.0%} of the foreign ones no-fit",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("more", type=Path)
    parser.add_argument("foreign", type=Path)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--formats", nargs="+", default=["onnx", "onnx-small"])
    given = parser.parse_args()
    main(given.run, given.more, given.foreign, given.python, given.formats)
