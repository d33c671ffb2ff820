"""The compiled loop of the SVM's dual coordinate descent."""

import numpy as np

from ca_learn._core.compiled import compiled


@compiled
def descend(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    squared: bool,
    norms: np.ndarray,
    along: np.ndarray,
    rest: np.ndarray,
    penalty: float,
    heavy: np.ndarray,
    retained: np.ndarray,
    active: np.ndarray,
    visits: int,
    alpha: np.ndarray,
    u: np.ndarray,
    carried: np.ndarray,
    b: float,
) -> float:
    """Visit the active rows in shuffled epochs, dropping those that stay at a bound.

    Rows are CSR, or dense if `indptr` is empty, and stand for row - rest, with
    `along` = rows @ rest. So w = u - balance * rest. In the `heavy` columns, u also holds
    what is `carried`: the `retained` share of their weights after the last epoch.
    Updates alpha, u and `carried`; returns b.
    """
    d, is_dense = len(u), len(indptr) == 0
    balance = u_rest = rest_norm = 0.0
    for i in range(len(alpha)):
        balance += alpha[i] * costs[i] * signs[i]
    for f in range(d):
        u_rest += u[f] * rest[f]
        rest_norm += rest[f] * rest[f]
    size, threshold, seed = len(active), np.inf, visits + len(active)
    while visits > 0 and size > 0:
        kept, worst = 0, 0.0
        for position in range(size):
            i, product = active[position], 0.0
            if is_dense:
                row = data[i * d : (i + 1) * d]
                for f in range(d):
                    product += row[f] * u[f]
            else:
                row, columns = data[indptr[i] : indptr[i + 1]], indices[indptr[i] : indptr[i + 1]]
                for p in range(len(row)):
                    product += row[p] * u[np.uint64(columns[p])]
            decision = product - u_rest + balance * (rest_norm - along[i] + penalty) + b
            gradient = signs[i] * decision - 1 + (alpha[i] / 2 if squared else 0.0)
            curvature = costs[i] * (norms[i] + penalty) + (0.5 if squared else 1e-300)
            new = max(alpha[i] - gradient / curvature, 0.0)
            new = new if squared else min(new, 1.0)
            if new != alpha[i]:
                worst = max(worst, abs(gradient))
                change = (new - alpha[i]) * costs[i] * signs[i]
                alpha[i], balance, u_rest = new, balance + change, u_rest + change * along[i]
                if is_dense:
                    for f in range(d):
                        u[f] += change * row[f]
                else:
                    for p in range(len(row)):
                        u[np.uint64(columns[p])] += change * row[p]
            elif abs(gradient) > threshold:
                continue
            seed = (seed * 48271 + 11) % 2147483647
            other = seed % (kept + 1)  # an inside-out shuffle for the next epoch
            active[kept] = active[other]
            active[other] = i
            kept += 1
        b += penalty * balance
        for h, f in enumerate(heavy):
            change = retained[h] * (u[f] - balance * rest[f]) - carried[h]
            carried[h], u[f], u_rest = carried[h] + change, u[f] + change, u_rest + change * rest[f]
        visits, size, threshold = visits - size, kept, worst
        if worst < 1e-10:
            break
    return b
