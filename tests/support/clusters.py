"""Made-up embeddings with the troubles of real ones: related classes, nuisance and a shift."""

import numpy as np

from cdad.model.geometry import unit

WIDTH = 96
_DIRECTIONS = unit(np.random.default_rng(0).normal(size=(1100, WIDTH)))
CENTRES, FAMILIES, DOMAINS, NUISANCES = np.split(_DIRECTIONS[:1030], [512, 1024, 1027])
_SHARED = _DIRECTIONS[-1]


def draw(sizes, domain, seed=0, noise=0.05, nuisance=0.3, kinship=0.2):
    """Classes come in related pairs, differ in width, and all vary along a few directions."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    rng = np.random.default_rng([seed, domain])
    content = (1 - kinship) ** 0.5 * CENTRES[labels] + kinship**0.5 * FAMILIES[labels // 2]
    widths = noise * (0.8 + 0.2 * (labels % 3))[:, None]
    scatter = widths * rng.normal(size=(len(labels), WIDTH))
    scatter += nuisance * rng.normal(size=(len(labels), len(NUISANCES))) @ NUISANCES
    return (3 * _SHARED + 1.2 * DOMAINS[domain] + content + scatter).astype(np.float32), labels
