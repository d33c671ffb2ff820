"""The Gram matrix of some rows, in float64."""

import numpy as np

from ca_learn._core.backend import Array, cast, dense, double, squared_norms, sum_type
from ca_learn._core.blocks import add, reduce_rows
from ca_learn._core.products import dense_product
from ca_learn._core.threads import even_slices


def cross_products(rows: Array, diagonal: bool = False) -> Array:
    """rows' rows in float64, or its diagonal."""
    rows = cast(rows, sum_type(rows))
    if diagonal:
        return double(squared_norms(rows.T))
    if rows.shape[0] == 1:
        return double(dense(rows)).T * double(dense(rows))
    large = isinstance(rows, np.ndarray) and len(rows) > 1024 and rows.shape[1] > 256
    if large and rows[::64].any(axis=0).mean() < 0.85:
        return _products_without_rare_columns(rows)
    return double(dense_product(rows.T, rows))


def _products_without_rare_columns(rows: np.ndarray) -> np.ndarray:
    """A zero costs as much as any number, and images and indicators have columns few rows use.

    With the columns in order of use, each group of rows stops at the last one that it needs.
    """
    n, d = rows.shape
    order = np.argsort(-(rows[::8] != 0).sum(axis=0), kind="stable")
    position = np.argsort(order)
    needs = ((rows != 0) * (position + 1).astype(np.min_scalar_type(d))).max(axis=1)
    if needs.mean() > 0.85 * d:
        return double(rows.T @ rows)
    product = np.zeros((d, d))
    for group in np.split(np.argsort(needs, kind="stable"), [n // 2, n - n // 5, n - n // 20]):
        width = needs[group[-1]]
        product[:width, :width] += _gathered_products(rows, group, order[:width])
    return product[position].take(position, axis=1, out=product, mode="clip")


def _gathered_products(X: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    part = np.empty((len(rows), len(columns)), X.dtype)
    for some in even_slices(len(rows), len(rows) * X.shape[1] // 2**16):  # each stays in cache
        X[rows[some]].take(columns, axis=1, mode="clip", out=part[some])
    return part.T @ part


def gram(rows: Array) -> Array:
    """rows' rows in float64."""
    n, d = rows.shape
    long_runs = max(4 * d, min(n // 8, 2**18 // max(d, 1)))
    return reduce_rows(cross_products, add, rows, min_rows=long_runs)
