"""Clustering on made-up embeddings, where the right answer is known."""

import itertools
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from clusters import CENTRES, FAMILIES, NUISANCES, draw
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from cdad import CategoryDiscovery
from cdad.model.clustering import Clusterer
from cdad.model.discovery import find_categories
from cdad.model.embeddings import Embeddings, Task
from cdad.model.geometry import class_sample, nearest, unit
from cdad.model.graph import SourceClasses
from cdad.model.matching import matched_groups
from cdad.model.net import shipped
from cdad.model.scoring import scores
from cdad.model.vocabulary import Vocabulary
from cdad.research.baselines import BaselineClusterer, brent, elbow
from cdad.research.competitors import semi_supervised_kmeans
from cdad.settings import load_config

KNOWN = 6


def named(truth, found, known=KNOWN):
    return scores(truth.astype(str), found.astype(str), [str(c) for c in range(known)])["named"]


def sort(pile, truth, shots=15, known=KNOWN, count=None, **options):
    rows, labels = draw([shots] * known, 0, **options)
    model = CategoryDiscovery(count).fit(np.r_[rows, pile], np.r_[labels, [-1] * len(pile)])
    found = model.labels_[len(rows) :]
    return named(truth, found, known), np.unique(found)


@pytest.mark.parametrize(
    "sizes",
    [
        [25] * 10,
        [0, 25, 25, 0] + [25] * 6,
        [25] * KNOWN,
        [100, 10, 60, 15, 30, 12, 80, 10, 20],
        [40, 40],
    ],
    ids=["ordinary", "absent", "nothing new", "long tail", "two classes"],
)
@pytest.mark.parametrize("shots", [15, 1])
@pytest.mark.parametrize("domain", [0, 1], ids=["one domain", "shifted"])
def test_finds_the_categories_and_leaves_absent_classes_empty(sizes, shots, domain):
    score, found = sort(*draw(sizes, domain, seed=1), shots)
    assert score > 96
    assert len(found) == pytest.approx(np.count_nonzero(sizes), abs=int(shots == 1 and 10 in sizes))
    assert found[found < KNOWN].tolist() == np.flatnonzero(sizes[:KNOWN]).tolist()


@pytest.mark.parametrize(("known", "domain"), [(2, 1), (1, 0)])
def test_few_labelled_classes_are_enough(known, domain):
    score, found = sort(*draw([25] * 8, domain, seed=1 - domain), known=known)
    assert score > 98 and len(found) == 8


@pytest.mark.parametrize("large", [2400, 20_000])
@pytest.mark.parametrize("width", [32, 384])
@pytest.mark.parametrize("known", [0, 5])
def test_small_blobs_are_found_beside_a_large_one_of_any_size(large, width, known):
    sizes = [large, *range(20, 65, 5)]
    centres = np.random.default_rng(0).normal(size=(10, width))
    pile, truth = make_blobs(sizes, centers=centres, cluster_std=0.3, random_state=0)
    rows, labels = make_blobs([10] * 10, centers=centres, cluster_std=0.3, random_state=1)
    rows, labels = rows[labels < known], labels[labels < known]
    found = CategoryDiscovery().fit_predict(np.r_[rows, pile], np.r_[labels, [-1] * len(pile)])
    assert named(truth, found[len(rows) :], known) == 100


def test_the_labels_overrule_a_background_that_parts_the_pile_more_clearly():
    """The source has no backgrounds, so only the pile can show that they do not matter."""
    (rows, labels), (pile, truth) = draw([5] * KNOWN, 0), draw([40] * 9, 1, seed=1)
    pile += 1.5 * CENTRES[100 + np.random.default_rng(0).integers(12, size=len(pile))]
    assert named(truth, KMeans(9, random_state=0).fit_predict(pile) + KNOWN, known=0) < 40
    found = CategoryDiscovery().fit_predict(np.r_[rows, pile], np.r_[labels, [-1] * len(pile)])
    assert named(truth, found[len(rows) :]) > 90


def test_variation_that_dwarfs_the_classes_is_learned_away():
    pile, truth = draw([30] * 10, 0, seed=1, nuisance=2)
    assert named(truth, KMeans(10, random_state=0).fit_predict(pile) + KNOWN, known=0) < 60
    assert sort(pile, truth, nuisance=2)[0] > 95


@pytest.mark.parametrize(("families", "categories"), [(False, 12), (True, 6)])
def test_the_labels_say_how_fine_a_category_is(families, categories):
    """The same pile of six pairs of look-alikes, labelled by kind or by pair."""
    (rows, labels), (pile, _) = (draw([25] * n, 0, seed=n, kinship=0.6) for n in (6, 12))
    y = np.r_[labels // 2 if families else labels, [-1] * len(pile)]
    assert len(set(CategoryDiscovery().fit_predict(np.r_[rows, pile], y))) == categories


@pytest.mark.parametrize("domain", [0, 1], ids=["one domain", "shifted"])
def test_new_categories_do_not_go_to_500_absent_classes(domain):
    sizes = np.zeros(503, int)
    sizes[[3, 77, 402, 500, 501, 502]] = 10
    score, found = sort(*draw(sizes, domain, seed=1), shots=3, known=500)
    assert score >= 95 and {3, 77, 402} <= set(found)


def test_two_styles_in_one_pile_follow_content():
    pile, truth = map(np.concatenate, zip(draw([20] * 10, 1), draw([20] * 10, 2), strict=True))
    score, found = sort(pile, truth)
    assert (score, len(found)) == (100, 10)


def test_a_burst_of_an_odd_image_stays_in_its_class():
    pile, truth = draw([25] * 10, 1)
    odd, _ = draw([1], 1, seed=5, noise=0.1)
    burst = odd + 0.005 * np.random.default_rng(0).normal(size=(25, odd.shape[1]))
    score, found = sort(np.r_[pile, burst], np.r_[truth, [0] * 25])
    assert (score, len(found)) == (100, 10)


def test_a_burst_of_something_new_is_a_category():
    pile, truth = draw([25] * 10, 1)
    first = draw([0] * 20 + [1], 1)[0]
    burst = first + 0.005 * np.random.default_rng(0).normal(size=(25, first.shape[1]))
    score, found = sort(np.r_[pile, burst], np.r_[truth, [20] * 25])
    assert (score, len(found)) == (100, 11)


def test_a_pile_of_nothing_but_bursts_keeps_its_categories():
    score, found = sort(*draw([15] * 10, 1, noise=0.005, nuisance=0))
    assert (score, len(found)) == (100, 10)


@pytest.mark.parametrize("share", [0.7, 0.9])
def test_a_class_that_fills_the_pile_leaves_the_new_ones_apart(share):
    score, found = sort(*draw([round(100 * share / (1 - share))] + [0] * 5 + [20] * 5, 0, seed=1))
    assert (score, len(found)) == (100, 6)


def test_a_rare_class_that_the_pool_misses_is_found(monkeypatch):
    for module in ("graph", "discovery"):
        monkeypatch.setattr(f"cdad.model.{module}.MOST_POOLED", 300)
    score, found = sort(*draw([500] * KNOWN + [8], 0, seed=1))
    assert (score, len(found)) == (100, KNOWN + 1)


@settings(max_examples=6)
@given(st.integers(0, 99), st.sampled_from([None, 8]))
def test_copies_get_one_name(seed, count):
    (rows, labels), (pile, _) = draw([5] * 3, 0), draw([10] * 8, 1, seed, noise=0.25)
    copied = np.random.default_rng(seed).integers(len(pile), size=40)
    y = np.r_[labels, [-1] * (len(pile) + len(copied))]
    found = CategoryDiscovery(count).fit_predict(np.r_[rows, pile, pile[copied]], y)[len(rows) :]
    assert found[len(pile) :].tolist() == found[copied].tolist()


@pytest.mark.parametrize("count", [1, 4, 10, 17, 120])
def test_a_given_number_is_kept(count):
    assert len(sort(*draw([20] * 10, 1), count=count)[1]) == count


def blocks(useful, rows, seed):
    """Embeddings with `rows` as one kind of feature, and noise as the two others."""
    parts = list(unit(np.random.default_rng(seed).normal(size=(3, *rows.shape))))
    parts[useful] = unit(rows)
    return Embeddings(parts[0], parts[0], np.hstack(parts[1:]))


@pytest.mark.parametrize("useful", [0, 1, 2])
def test_the_kind_of_feature_that_tells_hidden_classes_apart_gets_the_weight(useful):
    (rows, labels), (pile, truth) = draw([15] * KNOWN, 0), draw([20] * 10, 1)
    found = Clusterer().cluster(Task(blocks(useful, rows, 0), labels, blocks(useful, pile, 1)))
    assert [each.weight for each in found.space.transforms.values()][useful] > 0.8
    assert named(truth, found.predictions.labels) == 100


@pytest.mark.parametrize("fitting", [True, False])
def test_words_count_only_where_they_help(fitting):
    (rows, labels), (pile, _) = draw([15] * KNOWN, 0), draw([20] * 10, 0, seed=1)
    source, target = blocks(0, rows, 0), blocks(0, pile, 1)
    vectors = CENTRES[:40] if fitting else NUISANCES
    words = Vocabulary(unit(vectors) / 4, np.zeros(len(vectors)))
    space = Clusterer(words).cluster(Task(source, labels, target)).space
    weight = sum(block.weight for name, block in space.transforms.items() if "word" in name)
    assert weight > 0.3 if fitting else weight < 0.1


@given(
    st.integers(1, 30),
    st.integers(0, 99),
    st.sampled_from(["graph", "semi_supervised", "seeded", "kmeans"]),
)
def test_any_small_pile_gets_a_valid_result(size, seed, method):
    rows, labels = draw([1 + seed % 3] * 2, 0)
    pile = np.random.default_rng(seed).normal(size=(size, rows.shape[1]))
    config = load_config({"cluster.method": method})
    task = Task(blocks(0, rows, 0), labels, blocks(0, pile, 1))
    found = BaselineClusterer(config=config).cluster(task).predictions
    assert len(found.labels) == size
    assert ((found.confidence >= 0) & (found.confidence <= 1)).all()


def test_pinned_images_stay_with_their_class():
    def at(*degrees):
        return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], axis=1)

    source, labels, target = at(*[0] * 50, 180), np.array([0] * 50 + [1]), at(22, 33, 34, 35)
    assert semi_supervised_kmeans(source, labels, target, 3, 0.9, 0)[0].tolist() == [0, 2, 2, 2]
    assert semi_supervised_kmeans(source, labels, target, 3, 1.0, 0)[0].tolist() == [2, 2, 2, 2]


def test_seeded_k_means_is_not_held_at_a_class_that_looks_different_in_the_target():
    source, labels = draw([300] * 3, 0, nuisance=0)
    target, truth = draw([15] * 5, 1, nuisance=0)
    source[labels == 2] += 0.9 * (CENTRES[0] - CENTRES[2]) + 0.5 * (FAMILIES[0] - FAMILIES[1])
    task, found = Task(Embeddings.of(unit(source)), labels, Embeddings.of(unit(target))), {}
    for method in ("seeded", "semi_supervised"):
        clusterer = BaselineClusterer(config=load_config({"cluster.method": method}, clusters=5))
        found[method] = scores(truth, clusterer.cluster(task).predictions.labels, [])["all"]
    assert found["seeded"] == 100 > found["semi_supervised"]


def test_brent_and_elbow_land_near_the_truth_within_one_domain():
    (source, labels), (target, _) = (draw([20] * n, 0, seed=n, nuisance=0) for n in (KNOWN, 12))
    assert 8 <= brent(source, labels, target, 0) <= 18
    assert 11 <= elbow(target, KNOWN, 0) <= 13


@given(st.lists(st.integers(1, 60), min_size=1, max_size=12), st.integers(24, 200))
def test_a_sample_keeps_every_class_within_its_bound(sizes, most):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    rows = class_sample(labels, most)
    assert len(set(labels[rows])) == len(sizes)
    assert len(rows) <= most
    assert len(rows) == len(labels) or len(labels) > most


def test_chunked_neighbours_are_exact():
    points = unit(np.random.default_rng(0).normal(size=(1500, 8)))
    _, cosines = nearest(points, points[:200], 3)
    np.testing.assert_allclose(cosines, -np.sort(-points @ points[:200].T)[:, :3], atol=1e-6)


def test_named_wants_the_right_name_where_all_does_not():
    truth = ["dog", "dog", "cat", "cat", "owl", "owl", "fox", "fox"]
    found = ["cat", "cat", "dog", "dog", "new-1", "new-1", "new-2", "new-1"]
    assert scores(truth, found, ["cat", "dog"]) == {
        "all": 87.5,
        "old": 100,
        "new": 75,
        "named": 37.5,
    }


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("abxy")), min_size=1))
def test_all_is_the_best_of_every_matching(pairs):
    matchings = [dict(zip("abxy", order, strict=True)) for order in itertools.permutations("abcd")]
    best = max(np.mean([m[found] == truth for truth, found in pairs]) for m in matchings)
    result = scores(*zip(*pairs, strict=True), ["a", "b"])
    assert result["all"] == pytest.approx(100 * best)
    assert result["named"] <= result["all"] + 1e-9


def test_an_embedding_that_is_not_finite_is_refused_and_not_placed():
    rows = unit(np.random.default_rng(0).standard_normal((40, 8)))
    source, pile = Embeddings(rows, rows, np.hstack([rows, rows])).split(12)
    pile.middle[-1, 0] = np.inf
    with pytest.raises(ValueError, match="Input contains infinity"):
        Clusterer().cluster(Task(source, np.arange(12) % 3, pile))


def test_a_pile_without_a_source_keeps_a_category_even_if_no_row_fits_one():
    rows, nets = unit(draw([20] * 3, 0)[0]).astype(np.float32), shipped()
    rejecting = replace(nets, place=replace(nets.place, bias=np.float32(-1000)))
    found = find_categories(rows, SourceClasses.of(rows[:0], np.zeros(0, int)), rejecting)
    assert found.place(np.arange(len(rows))).labels.min() >= 0


def test_a_target_that_is_said_to_hold_every_class_gives_each_its_own_category():
    (source, labels), (target, truth) = draw([8] * 4, 0), draw([12] * 7, 1)
    shifted = target + 3 * np.random.default_rng(0).normal(size=target.shape[1])
    assert matched_groups(source, labels, shifted, 6 - truth).tolist() == [6, 5, 4, 3]
    # Unrelated categories get no class's name, unless the target is said to hold them all.
    strangers = target[truth >= 2]
    sides = [Embeddings.of(unit(rows)) for rows in (source, strangers)]
    for all_present, expected in ((False, {2, 3}), (True, {0, 1, 2, 3})):
        found = Clusterer(all_present=all_present).cluster(Task(sides[0], labels, sides[1]))
        assert set(found.predictions.labels) & {0, 1, 2, 3} == expected


@pytest.mark.parametrize("seed", range(3))
def test_within_one_domain_a_look_alike_does_not_get_an_absent_class_s_name(seed):
    rows, truth = draw([30] * 12, 0, seed, kinship=0.45)
    is_labelled = (truth % 2 == 0) & (np.arange(len(rows)) % 30 < 10)
    # The pile has the first labelled class, and only relatives of the five others.
    kept = is_labelled | (truth % 2 == 1) | (truth == 0)
    rows, truth, is_labelled = rows[kept], truth[kept], is_labelled[kept]
    found = CategoryDiscovery().fit_predict(rows, np.where(is_labelled, truth, -1))
    assert scores(truth[~is_labelled], found[~is_labelled], range(0, 12, 2))["named"] >= 95


def test_a_given_number_of_categories_is_reached_by_cutting_the_large_clusters():
    """Four faint classes of 400 seem to be two, beside two small ones that are wide."""
    faint, labels = draw([400] * 4, 0, nuisance=0)
    wide = 3 * CENTRES[20:22].repeat(30, 0) + draw([60], 1, noise=0.3)[0]
    rows = unit(np.concatenate([faint - 0.67 * CENTRES[labels], wide]))
    rows, truth = unit(rows - rows.mean(axis=0)), np.r_[labels, np.repeat([4, 5], 30)]
    found = find_categories(rows, SourceClasses.of(rows[:0], truth[:0]), shipped(), 6)
    assert scores(truth, found.of_its_pool().predict(rows).labels, [])["all"] >= 95


def test_clustering_holds_no_copy_of_a_large_target_s_embeddings():
    widening = np.random.default_rng(0).normal(size=(96, 768)).astype(np.float32)
    (source, labels), (target, _) = draw([15] * 4, 0), draw([7500] * 8, 1)
    source, target = (unit(rows @ widening) for rows in (source, target))
    tracemalloc.start()
    Clusterer().cluster(Task(Embeddings.of(source), labels, Embeddings.of(target)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * target.nbytes
