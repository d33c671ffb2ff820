"""Plots of a fitted estimator, or of a pipeline or search that ends in one.

Each takes ``ax=`` and returns its axes. They need the ``plot`` extra.
"""

from ca_learn.plot._curves import convergence, scree
from ca_learn.plot._rows import biplot, canonical_pairs, embedding, margin, shepard
from ca_learn.plot._weights import components, loadings

__all__ = [
    "biplot",
    "canonical_pairs",
    "components",
    "convergence",
    "embedding",
    "loadings",
    "margin",
    "scree",
    "shepard",
]
