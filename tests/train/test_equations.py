"""Each equation against a slow version written with loops."""

import math

import numpy as np
import pytest
import torch

from cdad.research import competitors
from cdad.train import losses
from cdad.train.losses import (
    log_profile,
    mine_neighbours,
    neighbour_contrast,
    prototype_contrast,
    prototypes,
)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def cos(a, b):
    return float(a @ b) / math.sqrt(float(a @ a) * float(b @ b))


def softmax(values, temperature=1):
    weights = [math.exp(float(value) / temperature) for value in values]
    return [weight / sum(weights) for weight in weights]


def profile(x, centres, temperature):
    return softmax([cos(x, centre) for centre in centres], temperature)


def close(value, expected):
    np.testing.assert_allclose(value.detach(), expected, rtol=1e-4, atol=1e-5)


def test_prototypes_are_detached_class_means():
    x, labels = torch.randn(6, 4, requires_grad=True), torch.tensor([0, 1, 0, 2, 1, 0])
    found = prototypes(x, labels, 3)
    close(found, [x[labels == c].mean(0).tolist() for c in range(3)])
    assert not found.requires_grad


def test_eq_1_and_2():
    x, centres = torch.randn(5, 4), torch.randn(3, 4)
    expected = [profile(row, centres, 0.1) for row in x]
    close(log_profile(x, centres, 0.1).exp(), expected)
    entropies = [-sum(math.log(p) / 3 for p in row) for row in expected]
    close(losses.uniform_cross_entropy(x, centres, 0.1), entropies)


def test_gradient_reversal_keeps_the_value():
    x = torch.tensor([2.0, 3.0], requires_grad=True)
    y = losses.scale_gradient(x, -1)
    y.square().sum().backward()
    assert y.tolist() == [2, 3]
    assert x.grad.tolist() == [-4, -6]


@pytest.mark.parametrize("temperature", [1, 0.1])
def test_eq_3(temperature):
    x, centres, labels = torch.randn(5, 4), torch.randn(3, 4), [0, 2, 1, 1, 0]
    terms = [-math.log(profile(x[i], centres, temperature)[labels[i]]) for i in range(5)]
    close(prototype_contrast(x, torch.tensor(labels), centres, temperature), np.mean(terms))


def test_mining_and_info_nce():
    profiles, projections = torch.rand(30, 4).softmax(1), torch.randn(30, 6)
    positive, negatives = mine_neighbours(profiles, anchors=15, negatives=20)
    terms = []
    for i in range(15):
        distance = {j: sum(abs(profiles[i] - profiles[j])) for j in range(30) if j != i}
        order = sorted(distance, key=distance.get)
        assert positive[i] == order[0]
        assert negatives[i].tolist() == order[-20:]
        terms.append(
            -math.log(profile(projections[i], projections[[order[0], *order[-20:]]], 0.1)[0])
        )
    close(neighbour_contrast(projections, positive, negatives, 0.1), np.mean(terms))


def test_mining_among_identical_profiles_never_picks_the_anchor():
    positive, negatives = mine_neighbours(torch.ones(4, 2), anchors=4, negatives=20)
    for anchor in range(4):
        assert sorted([anchor, positive[anchor], *negatives[anchor]]) == [0, 1, 2, 3]


def test_eq_4():
    original, fills = torch.rand(4, 3, 4, 4), torch.rand(3, 4, 3, 4, 4)
    fills[1, 0] += 1
    hole = torch.zeros(4, 1, 4, 4)
    hole[..., 1:3, :2] = 1

    def error(fill, i):
        places = [(c, y, x) for c in range(3) for y in (1, 2) for x in (0, 1)]
        return np.mean([abs(float(fill[i][p] - original[i][p])) for p in places])

    valid = [1, 1, 0, 1]
    hinges = [max(0, error(fills[1], i) - error(fills[2], i)) for i in range(4)]
    assert 0 in hinges and max(hinges) > 0
    expected = np.mean([valid[i] * hinges[i] + error(fills[0], i) for i in range(4)])
    errors = [losses.hole_error(fill, original, hole) for fill in fills]
    close(losses.inpainting_loss(*errors, torch.tensor(valid)), expected)


def test_companions_share_and_differ_in_group_and_leave_noise_out():
    groups = np.array([0, 0, 1, 1, -1, -1])
    for seed in range(5):
        similar, different, valid = losses.draw_conditions(
            groups, np.arange(6), np.random.default_rng(seed)
        )
        assert valid.tolist() == [True] * 4 + [False] * 2
        assert similar[:4].tolist() == [1, 0, 3, 2]
        assert groups[different[:4]].tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("group", [0, -1])
def test_one_group_or_none_gives_no_quadruplet(group):
    *_, valid = losses.draw_conditions(np.full(4, group), np.arange(4), np.random.default_rng(0))
    assert not valid.any()


def test_radius_one_joins_unit_embeddings_that_a_smaller_one_tells_apart():
    rng = np.random.default_rng(0)
    points = np.repeat(np.eye(3) + 1, 60, axis=0) + 0.1 * rng.normal(size=(180, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    assert losses.dense_groups(points, 1.0).max() == 0
    assert losses.dense_groups(points, 0.1).max() == 2


def test_dann_and_osda():
    source, target, labels = torch.randn(4, 3), torch.randn(5, 3), [0, 1, 1, 0]
    real = np.mean([-math.log(softmax([s, 0])[0]) for s in source[:, 0]])
    fake = np.mean([-math.log(softmax([t, 0])[1]) for t in target[:, 0]])
    close(competitors.dann_loss(source[:, 0], target[:, 0]), (real + fake) / 2)
    classes = np.mean([-math.log(softmax(source[i])[labels[i]]) for i in range(4)])
    unknown = [softmax(row)[-1] for row in target]
    boundary = np.mean([-0.5 * math.log(p) - 0.5 * math.log(1 - p) for p in unknown])
    close(competitors.osda_loss(source, torch.tensor(labels), target), classes + boundary)


def test_gcd():
    def contrast(rows, groups, temperature):
        terms = []
        for i in range(len(rows)):
            others = [j for j in range(len(rows)) if j != i]
            shares = dict(zip(others, profile(rows[i], rows[others], temperature), strict=True))
            terms.append(np.mean([-math.log(shares[j]) for j in others if groups[j] == groups[i]]))
        return np.mean(terms)

    first, second, labels = torch.randn(5, 4), torch.randn(5, 4), [0, 1, 0]
    own = contrast(torch.cat([first, second]), [*range(5)] * 2, 1)
    classes = contrast(torch.cat([first[:3], second[:3]]), labels * 2, 0.07)
    close(competitors.gcd_loss(first, second, torch.tensor(labels)), 0.65 * own + 0.35 * classes)


def test_simgcd():
    views, labels = torch.rand(2, 4, 3), [2, 0]
    distilled, supervised, shares = [], [], []
    for view in (0, 1):
        for i in range(4):
            student, teacher = softmax(views[view, i], 0.1), softmax(views[1 - view, i], 0.05)
            distilled.append(-sum(teacher[k] * math.log(student[k]) for k in range(3)))
            supervised += [-math.log(student[labels[i]])] if i < 2 else []
            shares.append(student)
    entropy = -sum(p * math.log(p) for p in np.mean(shares, axis=0))
    expected = 0.65 * (np.mean(distilled) - 2 * entropy) + 0.35 * np.mean(supervised)
    close(competitors.simgcd_loss(*views, torch.tensor(labels), 0.05), expected)
