"""Time each feature of a finished run through Python, the command line and the page's calls.

    python -m benchmarks.features RUN IMAGES --through python|page|commands

It works on a copy of RUN. IMAGES is a small folder of further images. Python and the page give
the first and the second call's seconds, and the command line those of a whole process.
"""

import argparse
import base64
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cdad
from benchmarks.processes import timed
from benchmarks.scale import page_calls
from cdad.jobs.job import OWNER, Job
from cdad.project.folder import new_key
from cdad.settings import load_config
from cdad.ui.site import Site

_FORMATS = ("csv", "parquet", "imagefolder", "fiftyone", "report", "onnx")
Timed = Iterator[tuple[str, Callable[[], object]]]


def in_python(run: cdad.Run, images: Path, scratch: Path) -> Timed:
    table, image = run.assignments(), min(images.iterdir())
    path, (first, second) = table["path"][0], table["category"].value_counts().index[:2]

    def undone(edit: Callable[[], object]) -> Callable[[], object]:
        return lambda: (edit(), run.undo())

    def export(format: str) -> None:
        run.export(scratch / new_key(), format)

    yield "open", lambda: cdad.Run.open(run.path).assignments()
    for name in ("questions", "findings", "counts", "quality", "compare", "evaluate"):
        yield name, getattr(run, name)
    yield "search", lambda: run.search("something round")
    yield "predict", lambda: run.predict(image)
    yield "explain", lambda: run.explain(path)
    yield from ((f"export {format}", partial(export, format)) for format in _FORMATS)
    yield "merge and undo", undone(lambda: run.merge([first], into=second))
    yield "split and undo", undone(lambda: run.split(first))
    yield "add a class and undo", undone(lambda: run.add_classes("teapot"))
    yield "a further batch", lambda: cdad.apply(run, images, batch=new_key())
    yield "retrain", run.retrain


def in_commands(run: Path, images: Path, scratch: Path) -> Timed:
    def command(name: str, *arguments: object) -> Callable[[], object]:
        return partial(timed, "cdad", name, run, *arguments)

    for name in ("findings", "counts", "quality", "compare", "evaluate", "check"):
        yield name, command(name)
    yield "search", command("search", "something round")
    yield "predict", command("predict", min(images.iterdir()))
    for format in _FORMATS:
        yield f"export {format}", command("export", scratch / new_key(), "--format", format)
    yield "a further batch", command("apply", images)


def on_the_page(run: Path, images: Path, scratch: Path) -> Timed:
    """Without the features that wait for a worker, which does what Python does."""
    os.environ["CDAD_HOME"] = str(scratch)  # Or its job would stay among the user's runs.
    site = Site(load_config(), False, scratch)
    call = page_calls(site, Job.create(site.queue.root, {"owner": OWNER, "name": ""}, {"run": run}))
    image = base64.b64encode(min(images.iterdir()).read_bytes()).decode()

    def undone(name: str, *roles: str, **arguments: object) -> None:
        """The first cards take the `roles`."""
        cards = call("review", query={})["overview"]["cards"]
        call(name, **dict(zip(roles, cards, strict=False)), **arguments)
        call("undo", seen=call("review", query={})["overview"]["version"])

    yield "open", partial(call, "review", query={})
    yield "questions", partial(call, "question", skipped=[])
    yield "findings", partial(call, "findings", page=0)
    yield "counts", partial(call, "counts", level="category")
    yield "quality", partial(call, "category_quality", level="category")
    yield "compare", partial(call, "compared_maps")
    yield "evaluate", partial(call, "score")
    yield "search", partial(call, "review", query={"words": "something round"})
    yield "predict", partial(call, "try_image", name="image", data=image)
    yield "explain", lambda: [call(name, row=0) for name in ("inspect", "heat", "inpaint")]
    for format in _FORMATS[:-1]:
        yield f"export {format}", partial(call, "download", format=format)
    yield "merge and undo", partial(undone, "merge", "category", "into")
    yield "split and undo", partial(undone, "split", "category", parts=2)
    yield "add a class and undo", partial(undone, "add_classes", names="teapot")


def seconds(work: Callable[[], object]) -> str:
    started = time.perf_counter()
    work()
    return f"{time.perf_counter() - started:.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("images", type=Path)
    interfaces = {
        "python": lambda run, *others: in_python(cdad.Run.open(run), *others),
        "page": on_the_page,
        "commands": in_commands,
    }
    parser.add_argument("--through", choices=interfaces, required=True)
    given = parser.parse_args()
    logging.getLogger("cdad").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(given.run, Path(folder, "run"))
        for feature, work in interfaces[given.through](copy, given.images, Path(folder)):
            times = [seconds(work) for _ in range(1 if given.through == "commands" else 2)]
            print(f"{feature:24}", *(f"{each:>8}" for each in times), flush=True)
