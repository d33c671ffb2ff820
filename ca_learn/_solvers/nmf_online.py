"""Least-squares NMF that keeps sums and no codes: for batches, memory maps and Dask."""

import math
from typing import Any, NamedTuple

from ca_learn._core.backend import (
    Array,
    at_least,
    double,
    eye,
    like,
    namespace,
    rows_of,
    squared_norms,
)
from ca_learn._core.blocks import add, reduce_rows
from ca_learn._core.iteration import Momentum, Step, Steps
from ca_learn._solvers import nnls
from ca_learn._solvers.gap_prior import GapPrior, low_rank_size, noise_variance
from ca_learn._solvers.nmf import stopping_rule
from ca_learn._solvers.nmf_loss import Penalty
from ca_learn._solvers.nmf_updates import Objective, half_step


class Totals(NamedTuple):
    """All that the update of H needs to know of some rows and their codes W."""

    codes: Array  # W W'
    cross: Array  # W X
    energy: float  # |X|^2 / 2, plus the penalty on W
    weight: float  # the number of rows, each times what is left of it
    n_rows: float
    sums: Array = 0.0  # W 1

    @classmethod
    def of_fit(cls, W: Array, H: Array) -> Totals:
        """Rows known only by their fit: at a fixed point, W X is W W' H."""
        xp, W, n = namespace(W), double(W), W.shape[1]
        cross = (codes := W @ W.T) @ double(H)
        return cls(codes, cross, float(xp.sum(cross * H)) / 2, n, n, xp.sum(W, axis=1))

    def in_order(self, order: Array) -> Totals:
        codes = rows_of(rows_of(self.codes, order).T, order)
        cross, sums = rows_of(self.cross, order), rows_of(self.sums, order)
        return self._replace(codes=codes, cross=cross, sums=sums)

    def gap_prior(self, H: Array, misfit: float, beta: float = 2) -> GapPrior:
        """For gaps in new rows, from the columns' moments as fitted. That spares a pass over X."""
        (k, d), n, H = H.shape, self.weight, double(H)
        means, squares = self.sums @ H / n, namespace(H).sum(H * (self.codes @ H), axis=0) / n
        noise = noise_variance(misfit, n * d, low_rank_size(n, d, k))
        return GapPrior.of(means, at_least(squares - means**2, 0.0), noise, k, beta)

    def loss(self, H: Array) -> float:
        return max(
            self.energy + float(namespace(H).sum(H * (self.codes @ H / 2 - self.cross))), 0.0
        )

    def improve(self, H: Array, penalty_per_row: Penalty, n_sweeps: int) -> Array:
        l1, l2 = (self.weight * part for part in penalty_per_row)
        return nnls.sweep(H, self.codes + l2 * eye(H.shape[0], H), self.cross - l1, n_sweeps)


def totals_of(X: Array, H: Array, penalty: Penalty) -> Totals:
    """Code the rows on H, block by block, and keep only their sums."""

    def of_block(block: Array) -> tuple[Any, ...]:
        W = half_step(block, Objective(2, False), penalty).solve(like(H, block))
        energy = float(namespace(H).sum(double(squared_norms(block)))) / 2 + penalty.of(W)
        cross, W, n = double(W @ block), double(W), block.shape[0]
        return W @ W.T, cross, energy, n, n, namespace(W).sum(W, axis=1)

    return Totals(*reduce_rows(of_block, add, X, min_rows=2048))


def factorise_in_passes(
    X: Array, H: Array, penalties: tuple[Penalty, Penalty], tol: float
) -> Steps:
    """For rows that can only be streamed: no W is kept. The penalty on H is per row."""
    momentum, loss, best, converged = Momentum(), math.inf, None, None
    ahead = H = double(H)
    while True:
        totals = totals_of(X, ahead, penalties[0])
        converged = converged or stopping_rule(tol, math.sqrt(totals.energy))
        new_H = totals.improve(ahead, penalties[1], 10)
        new_loss = totals.loss(new_H) + totals.n_rows * penalties[1].of(new_H)
        if new_loss <= loss:
            momentum.helped()
            ahead = at_least(new_H + momentum.weight * (new_H - H), 0.0)
            H, loss, best = new_H, new_loss, totals
        else:
            momentum.hurt()
            ahead = H
        yield Step((best, H), loss, converged(loss))


def learn_from_batch(
    X: Array, H: Array, past: Totals | None, penalties: tuple[Penalty, Penalty]
) -> tuple[Totals, Array]:
    """One online step. Old rows were coded on old components, so they fade."""
    totals = totals_of(X, H, penalties[0])
    if past is not None:
        kept = (past.n_rows / (past.n_rows + totals.n_rows)) ** 3
        totals = Totals(
            *(new + kept * old for new, old in zip(totals, past, strict=True))
        )._replace(n_rows=past.n_rows + totals.n_rows)
    return totals, totals.improve(H, penalties[1], 3)
