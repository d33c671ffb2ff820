"""Small variances beside large ones, as columns in different units give.

An eigensolver's rounding follows the largest eigenvalue, but a product's follows the columns
that it uses. So with the large directions taken out, the small ones often keep their digits.
"""

from collections.abc import Callable

import numpy as np

from ca_learn._core.backend import Array, beside, cast, count, namespace, squared_norms, stack
from ca_learn._core.eigen import Eigenpairs, Operator, orthonormal_rows

# An eigenvalue of a Gram matrix is good to 1e-9 down to this share of the largest.
RESOLVED = 1e-6


def resolved_share(eps: float) -> float:
    """The same for products in precision `eps`, where single precision is good to 1e-4."""
    return max(RESOLVED, 2e4 * eps)


def without(axes: Array, rows: Array) -> Array:
    """The rows less their parts along some orthonormal `axes`, if there are any."""
    if axes is not None:
        for _ in range(2):  # once leaves the rounding of those parts, which may be huge
            rows = rows - (rows @ axes.T) @ axes
    return rows


def by_deflation(
    k: int,
    found: Eigenpairs | None,
    leading: Callable[[int, Array], Eigenpairs | None],
    times: Operator,
    squares: Array,
    least: float,
    eps: float,
) -> Eigenpairs | None:
    """Mend the k pairs `found`; None if the products do not hold the digits for that.

    `leading(k, axes)` solves without those axes, in precision `eps`, and gives no pairs once
    nothing is left. `squares` are the columns' mean squares, and the variance along an axis
    must reach the share `least` of those that it uses. In single precision the values must be
    measured on the data, which leaves only the square of the axes' error.
    """
    xp, known, settled_values = namespace(squares), None, []
    while found is not None:
        values, axes = found[0], without(known, found[1])
        if values.shape[0] == 0:
            return found if known is None else (stack(settled_values), known)
        used = axes**2 @ squares
        if not values[0] > 0 or xp.any(values + 30 * eps * values[0] < least * used):
            break
        # A small difference of large columns brings their rounding into the whole solve.
        scale = xp.sqrt(values[0]) * xp.sqrt(xp.maximum(values[0], used[0]))
        settled = max(count(values >= max(RESOLVED, 4e3 * eps) * scale), 1)
        settled_values.append(values[:settled])
        if settled < k:  # a power step clears the small directions from what will be taken out
            axes = orthonormal_rows(without(known, times(axes[:settled, :])))
        known = axes if known is None else stack([known, axes])
        if settled == k:
            # Rounding may also have pushed a direction down, out of those that were found.
            hidden = least * xp.max(squares * (1 - squared_norms(known.T)))
            return (stack(settled_values), known) if hidden <= values[-1] else None
        k -= settled
        found = leading(k, known)
    return None


def variance_without(axes: Array, times: Operator, variances: Array, errors: Array) -> float | None:
    """The variance that the axes leave, if that outweighs the `errors` of the columns it uses.

    Most columns keep their digits when the axes' part is subtracted from their variance. Those
    that lie mostly within the axes are measured along what is left of them.
    """
    xp, (k, d) = namespace(axes), axes.shape
    within = squared_norms(axes.T) > 0.5
    if not xp.any(within):
        return None
    columns = xp.nonzero(within)[0][:, None] == beside(np.arange(d), axes)
    rests, others = without(axes, cast(columns, axes.dtype)), cast(~within, axes.dtype)
    images = times(stack([axes, rests]))
    taken = xp.sum(axes * (2 * images[:k, :] - images[:k, :] @ axes.T @ axes), axis=0)
    left = float((variances - taken) @ others + xp.sum(rests * images[k:, :]))
    return left if left > float((others + squared_norms(rests.T)) @ errors) else None
