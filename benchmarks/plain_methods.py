"""What a few lines of scikit-learn make of the same embeddings."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.neighbors import KNeighborsClassifier

from cdad.model.geometry import means, renumber, unit


def k_means(target: np.ndarray, count: int) -> np.ndarray:
    return KMeans(count, n_init=10, random_state=0).fit_predict(target)


def umap_and_hdbscan(target: np.ndarray) -> np.ndarray:
    """With BERTopic's settings. What HDBSCAN leaves as noise joins its nearest neighbour."""
    from umap import UMAP

    points = UMAP(15, 5, "cosine", min_dist=0, random_state=0, n_jobs=1).fit_transform(target)
    labels = HDBSCAN(10, copy=True).fit_predict(points)
    if not (found := labels >= 0).any():
        return np.zeros(len(target), int)
    return renumber(KNeighborsClassifier(1).fit(points[found], labels[found]).predict(points))


def named(
    source: np.ndarray, labels: np.ndarray, target: np.ndarray, clusters: np.ndarray
) -> np.ndarray:
    """Each class names the cluster that it is matched with. The others are numbered after them."""
    cosines = unit(means(target, clusters)) @ unit(means(source, labels)).T
    names = labels.max() + 1 + np.arange(len(cosines))
    rows, classes = linear_sum_assignment(cosines, maximize=True)
    names[rows] = classes
    return names[clusters]
