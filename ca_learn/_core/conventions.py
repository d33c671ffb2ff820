"""The one rule for signs, and the one for numerical rank."""

import math

from ca_learn._core.backend import EPS, Array, cast, namespace, on_device

# Variances under these shares of the largest are rounding noise.
NULL_IN_ONE_PASS = 1e-14  # a Gram matrix squares the condition number
NULL_IN_THE_DATA = 1e-24


def signs(rows: Array, eps: float) -> Array:
    """+1 or -1 per row, to make positive its first entry within rounding of the largest."""
    xp = namespace(rows)
    near = 1 - (1e-3 if eps > EPS else 1e-6)
    high, low = xp.max(rows, axis=1), -xp.min(rows, axis=1)
    negative = near * low > high
    # Order matters only where both signs come near the largest, which a device would stop to tell.
    if on_device(rows) or xp.any((low >= near * high) & ~negative):
        largest = xp.abs(rows) >= near * xp.maximum(high, low)[:, None]
        first = xp.argmax(cast(largest, xp.int8), axis=1, keepdims=True)
        negative = xp.take_along_axis(rows, first, axis=1)[:, 0] < 0
    return 1 - 2 * cast(negative, rows.dtype)


def fix_signs(rows: Array, eps: float) -> Array:
    return rows * signs(rows, eps)[:, None]


def rounding_variance(mean: Array, variance: Array, eps: float, n: float) -> Array:
    """A bound, per column, on the variance that storing the data can have added.

    It grows with |mean|, and with d / n as the top eigenvalue of white noise does.
    """
    edge = 1 + math.sqrt(mean.shape[0] / n)
    return (eps * edge) ** 2 * (mean**2 + 4 * variance)


def zero_the_null(values: Array, axes: Array, rounding: Array, share: float) -> Array:
    """Set to zero the variances (descending, along the unit rows of `axes`) that are noise."""
    xp = namespace(values)
    if values[-1] > share * values[0] + xp.max(rounding):
        return values
    floor = share * values[0] + axes**2 @ rounding
    return xp.where(values > floor, values, 0.0)
