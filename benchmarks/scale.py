"""Time the stages after the backbone, and the page's calls, on synthetic embeddings.

    python -m benchmarks.scale [--images 100000] [--classes 345] [--known 250] [--keep FOLDER]

Training is left out: it sees a sample of fixed size, however many images there are. Both backbones
are loaded and used once, so that the peak memory is that of a whole run. With `--keep`, a project
that is already in that folder is not made again.
"""

import argparse
import os
import resource
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from starlette.testclient import TestClient
from starlette.types import Receive, Scope, Send

from benchmarks.processes import RSS_PER_GIGABYTE, browsing, serving
from cdad.common import atomic
from cdad.common.locations import VOCABULARY
from cdad.encode.backbones.backbone import STATISTICS, load_backbone
from cdad.encode.backbones.text import everyday_nouns, read_vectors
from cdad.encode.encoder import Encoder
from cdad.encode.hardware import choose_hardware
from cdad.encode.runner import Runner
from cdad.intake.pixels.decode import thumbnail
from cdad.intake.thumbnails import Thumbnails
from cdad.jobs.job import OWNER, Job
from cdad.model.clustering import Clusterer
from cdad.model.embeddings import Embeddings, Task
from cdad.model.geometry import unit
from cdad.model.umap_process import start_umap
from cdad.model.vocabulary import Vocabulary
from cdad.pipeline.apply import join
from cdad.pipeline.model import Embedded, Model
from cdad.pipeline.storing import Arrival, create_project, store_fitted
from cdad.pipeline.words import first_suggestions, later_suggestions
from cdad.project.arrays import load_space
from cdad.project.assignments import first_assignments
from cdad.project.batches import Details, NewBatch, Role
from cdad.project.editor import Editor
from cdad.project.folder import BATCHES, MANIFEST, MODELS, WORDS, new_key
from cdad.project.opening import open_project
from cdad.settings import CANDIDATES, load_config
from cdad.ui.access import Caller
from cdad.ui.calls.app import app
from cdad.ui.site import Site

_LABELLED = 10_000
_BATCH, _PART, _EDITS = 1000, 4096, 9
_AUXILIARY_WIDTH = 384


@contextmanager
def timing(name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / RSS_PER_GIGABYTE
    print(f"{name:32}{time.perf_counter() - started:8.2f} s   peak {peak:.1f} GB", flush=True)


class World:
    """Each class is a noun's direction, plus the domain's style, plus noise as large as both."""

    def __init__(self, classes: int) -> None:
        self.rng, self.nouns = (
            np.random.default_rng(0),
            read_vectors(next(VOCABULARY.glob("*.npz"))),
        )
        chosen = self.rng.choice(len(self.nouns), classes, replace=False)
        content = unit(self.nouns - self.nouns.mean(axis=0))[chosen]
        styles = unit(self.rng.standard_normal((2, content.shape[1])))
        self._styled = {"source": content + styles[0], "target": content + styles[1]}

    def embeddings(self, role: Role, labels: np.ndarray) -> Embeddings:
        styled = self._styled[role]

        def kind(of: np.ndarray, width: int | None = None) -> np.ndarray:
            noise = unit(self.rng.standard_normal((len(of), styled.shape[1]), dtype=np.float32))
            return unit((styled[of] + 1.2 * noise)[:, :width])

        def part(of: np.ndarray) -> Embeddings:
            before = kind(of)
            middle = np.hstack([kind(of) for _ in range(STATISTICS)], dtype=np.float16)
            auxiliary = np.hstack([kind(of, _AUXILIARY_WIDTH) for _ in range(3)], dtype=np.float16)
            return Embeddings(before, unit(before + 0.01 * kind(of)), middle, auxiliary)

        whole = part(labels[:1]).blank(len(labels))
        for rows in np.split(np.arange(len(labels)), range(_PART, len(labels), _PART)):
            whole.put(rows, part(labels[rows]))
        return whole

    def batch(self, role: Role, name: str, labels: np.ndarray, path: Path, prefix: str) -> NewBatch:
        """Its images share one thumbnail."""
        files = [f"c{label:04}/{row}.jpg" for row, label in enumerate(labels)]
        digests, thumbnails = [os.urandom(16).hex() for _ in files], Thumbnails(path / new_key())
        thumbnails.put("", thumbnail(Image.effect_noise((24, 24), 20).resize((224, 224))))
        thumbnails.places = dict.fromkeys(digests, thumbnails.places[""])
        thumbnails.traits = dict.fromkeys(digests, thumbnails.traits[""])
        return NewBatch(role, name, files, digests, thumbnails, Details(prefix)).store(path)


def build(
    path: Path, world: World, primary: Runner, truth: np.ndarray, known: int, batches: int = 1
) -> None:
    path.mkdir(parents=True, exist_ok=True)
    config, labels = load_config(backbone="siglip-base"), np.arange(_LABELLED) % known
    rows, names = np.arange(len(truth)), [f"c{number:04}" for number in range(known)]
    task = Task(world.embeddings("source", labels), labels, world.embeddings("target", truth))
    vocabulary = Vocabulary(world.nouns.astype(np.float32), np.zeros(len(everyday_nouns())))
    model = Model(config, Encoder(primary), Clusterer(vocabulary))
    start_umap()
    with timing("clustering, the map and saving"):
        with timing("  clustering"):
            clustering = model.clusterer.cluster(task)
            model.space, found = clustering.space, clustering.predictions
            examples = clustering.space.features(task.source, "source")
            model.source = Embedded(task.source, examples, labels < 0, np.zeros((0, 4)))
            model.target = Embedded(task.target, clustering.features, rows < 0, np.zeros((0, 4)))
        with timing("  names"):
            words = first_suggestions(primary, task.target, config)
        with timing("  the map, and the arrays"):
            added = [world.batch("source", "labelled", labels, path, "")]
            assert words
            atomic.write_json(path / WORDS, words.words)
            folder, parts = path / MODELS / new_key(), {}
            for number, part in enumerate(np.array_split(rows, batches)):
                name, prefix = f"pile{number}", f"pile{number}/" if number else ""
                added.append(batch := world.batch("target", name, truth[part], path, prefix))
                words.save(path / BATCHES / batch.key, part)
                parts[batch.key] = part
            store_fitted(folder, model, found.labels, {added[0].key: np.arange(_LABELLED)}, parts)
            del model, task, clustering
        with timing("  the database and the CSV"):
            facts = {"classes": names, "warnings": [], "backbone": primary.backbone.name}
            assignments = first_assignments(names, labels, found, rows)
            editor = Editor(create_project(path, config, facts | {"companion": "dinov2-small"}))
            editor.rearrange("start", lambda *_: assignments, added=added, model=folder.name)


def page_calls(site: Site, job: Job) -> Callable[..., Any]:
    """Makes the page's calls about that run, in this process."""

    async def as_the_owner(scope: Scope, receive: Receive, send: Send) -> None:
        await app({**scope, "caller": Caller(OWNER, site)}, receive, send)

    def call(name: str, /, **arguments: Any) -> Any:
        reply = TestClient(as_the_owner).post(f"/{name}", json={"run": job.id} | arguments)
        return reply.raise_for_status().json()

    return call


def time_the_calls(site: Site, job: Job) -> None:
    call = page_calls(site, job)

    def move() -> None:
        tile = next(tiles)
        call("move", images=[(tile["row"], 0)], to={"id": 1, "name": "c0001", "stamp": 0})

    def answer() -> None:
        """Truly, with the name of the first image's folder."""
        name, items = question["items"][0]["path"].split("/")[0], question["items"]
        cards = (card for card in shown["overview"]["cards"] if card["name"] == name)
        images = [(item["row"], item["label"]) for item in items if item["path"].startswith(name)]
        seen = question["version"]
        call("answer", seen=seen, images=images, to=next(cards, name), left_out=[], skipped=[])

    def note(name: str, work: Any) -> Any:
        started = time.perf_counter()
        result = work()
        seconds.setdefault(name, []).append(time.perf_counter() - started)
        return result

    with timing("page: open"):
        shown = call("review", query={})
    with timing("page: warm up, unseen"):
        call("warm_up")
    with timing("page: the map"):
        call("points", layout="umap", when="after")
    with timing("page: a category"):
        listed = call("review", query={"category": 0}, known=shown["overview"]["version"])
    seconds: dict[str, list[float]] = {}
    tiles = iter(listed["gallery"]["items"])
    for _ in range(_EDITS):
        note("an edit", move)
        shown = note("the cards after it", lambda: call("review", query={"category": 0}))
    for _ in range(_EDITS):
        (question,) = note("a question", lambda: call("question", skipped=[]))["questions"]
        note("an answer", answer)
        shown = call("review", query={})
    for name, each in seconds.items():
        usual = (
            f"{statistics.median(each):8.2f} s   the first {each[0]:.2f}, at most {max(each):.2f}"
        )
        print(f"page: {name:26}{usual}")
    with timing("page: the first search"):
        call("review", query={"words": "a dog"}, known=shown["overview"]["version"])
    with timing("page: a search"):
        call("review", query={"words": "a leaf with holes"}, known=shown["overview"]["version"])
    with timing("page: the counts"):
        call("counts", by="batch", level="category")
    score = call("score")
    print(f"Named {score['named']:.1f} with {score['categories']} categories")


def main(images: int, classes: int, known: int, kept: Path, scratch: Path) -> None:
    os.environ["CDAD_HOME"], world = str(scratch), World(classes)
    runners = [Runner(load_backbone(name), choose_hardware(), 0) for name in CANDIDATES]
    for runner in runners:
        runner.compute(torch.zeros(8, 3, 224, 224, dtype=torch.uint8))
    if not (kept / MANIFEST).exists():
        build(kept, world, runners[0], world.rng.integers(classes, size=images), known)
    site = Site(load_config(), False, scratch)
    job = Job.create(site.queue.root, {"owner": OWNER, "name": "synthetic"}, {"run": kept})

    with serving() as url, browsing() as tab:
        tab.goto(url)
        tab.get_by_text("Try the demo").wait_for()
        with timing("Chromium: open"):
            tab.evaluate(f"location.hash = 'run={job.id}'")
            for shown in (".card", ".tile"):
                tab.locator(shown).first.wait_for(state="attached")
        name = tab.locator(".card strong").nth(1)
        with timing("Chromium: a category"):
            name.click()
            tab.locator(".gallery h2", has_text=name.inner_text()).wait_for()
    truth = world.rng.integers(classes, size=_BATCH)
    embedded = world.embeddings("target", truth)
    with timing(f"a batch of {_BATCH:,}"):
        project = open_project(job.run_path)
        batch = world.batch("target", "more", truth, project.path, "more/")
        features = load_space(project.model_folder).features(embedded, "target")
        words = later_suggestions(project, runners[0], embedded.before, features)
        seen = Embedded(embedded, features, truth < 0, np.zeros((_BATCH, 4)))
        Arrival(seen, np.arange(_BATCH), words).store_in(project, batch)
        join(Editor(project), batch, discover=True)
    Editor(open_project(job.run_path)).undo()
    time_the_calls(site, job)
    shutil.rmtree(job.path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in (("--images", 100_000), ("--classes", 345), ("--known", 250)):
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        folder = given.keep or Path(home) / "project"
        main(given.images, given.classes, given.known, folder, Path(home))
