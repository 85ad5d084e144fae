"""That training learns, each loss by itself, and that it is undone, stopped and resumed safely."""

import needles
import numpy as np
import pytest
from needles import KNOWN, LABELS, LOSSES, TRUTH, only, precision, trained

from cdad.common.errors import Enough
from cdad.common.progress import HELD_OUT
from cdad.encode.backbones.trainable import merged_copy
from cdad.model.clustering import Clusterer
from cdad.model.geometry import means, unit
from cdad.train import objective, stepper
from cdad.train.selection import CheckpointSelection

UNGUARDED = {"train.guard": False}
HALF = np.arange(len(TRUTH)) < len(TRUTH) // 2


@pytest.mark.parametrize(
    ("loss", "told", "judged_on"),
    [
        ("source_contrast", None, TRUTH < KNOWN),
        ("target_contrast", None, slice(None)),
        ("self_training", HALF, ~HALF),
    ],
)
def test_a_loss_alone_brings_class_mates_together(tiny, loss, told, judged_on):
    data, result = trained(tiny, UNGUARDED | only(loss), told)
    before, after = (precision(e, judged_on) for e in (data.untrained.after, result.embeddings))
    assert before < 0.7 and after > before + 0.15


def test_alignment_alone_sharpens_the_known_and_not_the_new(tiny):
    def lead(embeddings):
        source, target = (unit(side - side.mean(axis=0)) for side in np.split(embeddings, [90]))
        closeness = (target @ unit(means(source, LABELS)).T).max(axis=1)
        return closeness[TRUTH < KNOWN].mean() - closeness[TRUTH >= KNOWN].mean()

    # With nothing else to hold it, the game swings about at a higher rate.
    settings = UNGUARDED | only("alignment") | {"train.steps": 120, "train.learning_rate": 0.002}
    runs = [trained(tiny, settings | {"seed": seed}, told=TRUTH >= 0) for seed in range(4)]
    gains = [lead(result.embeddings) - lead(data.untrained.after) for data, result in runs]
    assert np.mean(gains) > 0.2


@pytest.mark.parametrize("rank", [0, 8])
def test_all_losses_together_and_the_held_out_images_show_it(tiny, rank):
    data, result = trained(tiny, {"train.adapter_rank": rank})
    steps, accuracies = zip(*result.curves[HELD_OUT], strict=True)
    assert result.curves.keys() >= set(LOSSES)
    assert steps == (0, 20, 40, 60) and accuracies[-1] > accuracies[0]
    assert precision(result.embeddings) > precision(data.untrained.after) + 0.25
    np.testing.assert_allclose(
        data.embed_all(merged_copy(result.objective.trainable)), result.embeddings, atol=1e-4
    )
    assert (
        merged_copy(result.objective.trainable).state_dict().keys()
        == data.runner.backbone.trainable.state_dict().keys()
    )
    np.testing.assert_array_equal(
        data.embed_all(data.runner.backbone.trainable), data.untrained.after
    )


def test_pseudo_labels_follow_the_features(tiny):
    data, config = needles.prepare(tiny)
    seen = []

    class Watching(Clusterer):
        def cluster(self, task, space):
            seen.append(precision(np.concatenate([np.zeros((len(LABELS), 24)), task.target.after])))
            assert len(task.labels) == len(LABELS) - len(data.held_out) < len(LABELS)
            return super().cluster(task, space)

    needles.train(objective.CdadNet, data, Watching(), None, config, needles.silent)
    assert len(seen) == 4 and seen[-1] > seen[0] + 0.2


def test_held_out_images_are_never_drawn(tiny):
    data, _ = needles.prepare(tiny)
    drawn = np.concatenate([data.draw(48, np.random.default_rng(n))[0] for n in range(50)])
    assert set(drawn) == set(range(len(LABELS))) - set(data.held_out)
    assert np.bincount(LABELS[data.held_out]).tolist() == [6, 6, 6]


def test_harmful_training_is_taken_back(tiny, monkeypatch):
    def mixed_up(objective, tokens):
        return objective.trainable(tokens).roll(1, 0).flip(0)

    monkeypatch.setattr(objective.CdadNet, "through_trainable", mixed_up)
    data, result = trained(tiny, only("source_contrast"))
    assert (result.summary.kept, result.summary.done, result.summary.harm) == (0, 60, "accuracy")
    np.testing.assert_array_equal(result.embeddings, data.untrained.after)
    np.testing.assert_allclose(
        data.embed_all(merged_copy(result.objective.trainable)), data.untrained.after, atol=1e-5
    )


@pytest.mark.parametrize(
    ("accuracies", "kept"),
    [([0.8, 0.9, 0.9], 2), ([0.9, 0.85, 0.85], 2), ([0.9, 0.7, 0.6], 0), ([0.6, 0.95, 0.8], 1)],
)
def test_selection_keeps_the_latest_state_that_is_about_the_best(accuracies, kept):
    guard = CheckpointSelection(20)
    for step, accuracy in enumerate(accuracies):
        guard.accepts(step, (1.0, accuracy), 8)
    assert guard.kept_step == kept


@pytest.mark.parametrize(
    ("accuracy", "categories", "harm"), [(0.6, 7, ""), (0.6, 6, "collapse"), (0.9, 4, "")]
)
def test_categories_may_join_only_for_a_gain(accuracy, categories, harm):
    guard = CheckpointSelection(20)
    guard.accepts(0, (0.6,), 8)
    assert (guard.accepts(1, (accuracy,), categories), guard.harm) == (not harm, harm)


def raising(error, at):
    def report(update):
        if update.done == at:
            raise error

    return report


@pytest.mark.parametrize("error", [Enough, KeyboardInterrupt])
def test_a_stopped_training_keeps_what_it_has_learned(tiny, monkeypatch, error):
    monkeypatch.setattr(stepper, "SECONDS_WORTH_SAVING", 0)
    data, result = trained(tiny, report=raising(error, 30))
    assert (result.summary.planned, result.summary.done, result.summary.kept) == (60, 30, 30)
    assert precision(result.embeddings) > precision(data.untrained.after) + 0.15


def test_interrupting_a_short_training_ends_the_run(tiny, monkeypatch):
    monkeypatch.setattr(stepper, "SECONDS_WORTH_SAVING", np.inf)
    with pytest.raises(KeyboardInterrupt):
        trained(tiny, report=raising(KeyboardInterrupt, 5))


@pytest.mark.parametrize("optimiser", ["adam", "sgd"])
def test_a_killed_training_goes_on_to_the_same_result(tiny, home, monkeypatch, optimiser):
    monkeypatch.setattr(stepper, "SECONDS_WORTH_SAVING", 0)
    settings = {"train.optimiser": optimiser, "train.steps": 30, "train.epoch_steps": 10}
    unbroken, reported = trained(tiny, settings)[1], []
    with pytest.raises(SystemExit):
        trained(tiny, settings, report=raising(SystemExit, 25))
    trained(tiny, settings | {"seed": 1}, report=lambda update: reported.append(update.done))
    assert reported.pop(0) == 0
    reported.clear()
    resumed = trained(tiny, settings, report=lambda update: reported.append(update.done))[1]
    assert reported[0] == 20
    np.testing.assert_allclose(resumed.embeddings, unbroken.embeddings, atol=1e-5)
    assert resumed.curves[HELD_OUT] == unbroken.curves[HELD_OUT]
    assert not list(home.rglob("*.safetensors"))
