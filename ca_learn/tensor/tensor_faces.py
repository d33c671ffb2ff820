"""Recognition under varying conditions, by a multilinear model."""

import math
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from ca_learn._base.estimator import Estimator, fitting
from ca_learn._base.parameters import NONE, RANKS, require_classes
from ca_learn._base.report import axes_table
from ca_learn._base.summary import Summary
from ca_learn._base.targets import aligned, check_labels
from ca_learn._base.validation import as_table
from ca_learn._core.backend import Array, double, group_sums, like, squared_norms
from ca_learn._core.blocks import map_rows
from ca_learn._core.distances import unit_rows
from ca_learn._core.iteration import run
from ca_learn._core.memory import fits_in_memory
from ca_learn._solvers import tucker, tucker_gaps
from ca_learn._solvers.tucker import Decomposition


class TensorFaces(ClassifierMixin, Estimator):
    r"""TensorFaces: minimise :math:`\|T - Z \times_1 U_{people} \times_2 U_{views} \cdots\|^2` for
    the array of people x conditions x pixels.

    Under each condition an image is :math:`B u_p`, with a basis :math:`B` for the condition
    and a code :math:`u_p` for the person. A new image takes the condition whose basis fits it
    best, and the person whose code is nearest its coefficients in angle, which ignores its
    brightness. With a single condition, it takes the nearest class mean. Repeated cells are
    averaged, and empty ones completed by a low-rank fit.

    Parameters
    ----------
    ranks : sequence of int or None, or float, default=None
        As in :class:`Tucker`, for the people, each factor of the conditions, and the
        pixels. None truncates nothing.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    conditions_ : list of arrays
        The levels of each factor.
    core_ : array
    factors_ : list of arrays of shape (size, rank)
    ranks_ : tuple

    Examples
    --------
    >>> import numpy as np
    >>> from ca_learn import TensorFaces
    >>> rng = np.random.default_rng(0)
    >>> faces, lights = rng.random((3, 50)), rng.random((2, 50))
    >>> X = (faces[:, None] * lights).reshape(6, 50)
    >>> model = TensorFaces().fit(X, list("aabbcc"), conditions=["left", "right"] * 3)
    >>> model.predict(2 * X[3:4]).tolist(), model.predict_conditions(X[3:4]).tolist()
    (['b'], [['right']])
    """

    _rules = {"ranks": RANKS | NONE}

    def __init__(self, ranks: Any = None) -> None:
        self.ranks = ranks

    def _factor_labels(self, conditions: Any, X: Array) -> list[np.ndarray]:
        if conditions is None:
            return []
        table = np.array(conditions, dtype=object).reshape(len(conditions), -1)
        return [aligned(np.array(column.tolist()), X, "conditions") for column in table.T]

    @fitting
    def fit(self, X: Array, y: Array, conditions: Any = None) -> Self:
        """Decompose the training images.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_pixels), or of images
        y : array-like of shape (n_samples,)
            Who is shown.
        conditions : array-like of shape (n_samples, n_factors) or (n_samples,), default=None
            A column of labels for each factor: view, light, expression.

        Returns
        -------
        self
        """
        X = self._check_fit_input(as_table(X)[0])
        columns = [check_labels(y, X, type(self).__name__), *self._factor_labels(conditions, X)]
        levels, codes = zip(
            *(np.unique(column, return_inverse=True) for column in columns), strict=True
        )
        require_classes(levels[0])
        grid = tuple(map(len, levels))
        if not fits_in_memory(
            math.prod(grid) * 8 * X.shape[1] + 4 * max(math.prod(grid) - len(X), 0) ** 2
        ):
            raise ValueError(
                f"The conditions make a grid of shape {grid}, too large for memory. "
                "Give fewer levels."
            )
        sums, counts = group_sums(double(X), np.ravel_multi_index(codes, grid), math.prod(grid))
        T = (sums / np.where(counts > 0, counts, np.nan)[:, None]).reshape(*grid, -1)
        if not counts.all():
            T = tucker_gaps.fill_fibres(T)
        ranks = self.ranks
        if ranks is not None and not isinstance(ranks, float) and len(ranks) != T.ndim:
            raise ValueError(
                f"ranks needs {T.ndim} entries: the people, {T.ndim - 2} factors and the pixels."
            )
        found = self._decompose(T, ranks)
        self.classes_, self.conditions_, self.ranks_ = levels[0], list(levels[1:]), found.core.shape
        self.core_, self.factors_ = like(found.core, X), [like(U.T, X) for U in found.factors]
        # For each condition: the basis B of its images, as an orthonormal span and inv(B) there.
        bases = tucker.expand(found.core, [None, *found.factors[1:-1], None])
        bases = bases.reshape(len(bases), -1, bases.shape[-1]).transpose(1, 0, 2)
        left, singular, spans = np.linalg.svd(bases, full_matrices=False)
        kept = singular > 1e-4 * singular.max(axis=1, keepdims=True)
        self._model = (
            found.factors[-1],
            spans * kept[:, :, None],
            left * np.divide(kept, singular, where=kept, out=0 * singular)[:, None, :],
        )
        sizes = squared_norms(found.core.reshape(len(found.core), -1))
        self._people = found.factors[0].T * (sizes > 1e-8 * sizes.max() * (len(bases) > 1))
        self._bases = bases
        return self

    def _decompose(self, T: Array, ranks: Any) -> Decomposition:
        if ranks is None:
            return tucker.n_mode_svd(T, tucker.attainable(T.shape, T.shape), sequential=True)
        if not isinstance(ranks, float):
            ranks = tucker.attainable(
                [rank or size for rank, size in zip(ranks, T.shape, strict=True)], T.shape
            )
        return run(tucker.hooi(T, ranks, 1e-6), 100).state[0]

    def _add_to(self, summary: Summary) -> None:
        summary.tables["axes"] = axes_table(self.core_, self.factors_)

    def _recognise(self, X: Array, method: str) -> tuple[np.ndarray, np.ndarray]:
        """The index of each row's person and of its condition."""
        X = self._check_new(as_table(X)[0], method)
        pixels, spans, inverses = self._model

        def of_block(block: Array) -> Array:
            rows = block @ pixels.T
            if len(spans) == 1:
                means = self._people @ self._bases[0]
                gaps = (
                    squared_norms(means - means[0]) - 2 * (rows - means[0]) @ (means - means[0]).T
                )
                return np.c_[gaps.argmin(axis=1), np.zeros(len(rows), np.intp)]
            along = (rows @ spans.reshape(-1, spans.shape[2]).T).reshape(
                len(rows), *spans.shape[:2]
            )
            condition = np.einsum("ncr,ncr->nc", along, along).argmax(axis=1)
            coefficients = np.einsum(
                "npr,nr->np", inverses[condition], along[np.arange(len(rows)), condition]
            )
            return np.c_[(coefficients @ unit_rows(self._people).T).argmax(axis=1), condition]

        return tuple(map_rows(of_block, X, width=inverses[0].size, min_rows=128).T)

    def predict(self, X: Array) -> np.ndarray:
        """Return who is shown in each image of X."""
        people = self._recognise(X, "predict")[0]
        return self.classes_[people]

    def predict_conditions(self, X: Array) -> np.ndarray:
        """Return the (n_samples, n_factors) conditions under which the images of X were taken."""
        cells = self._recognise(X, "predict_conditions")[1]
        codes = np.unravel_index(cells, [1, *map(len, self.conditions_)])[1:]
        table = np.empty((len(cells), len(codes)), object)
        for j, (levels, code) in enumerate(zip(self.conditions_, codes, strict=True)):
            table[:, j] = levels[code]
        return (
            np.array(table.tolist())
            if len({levels.dtype.kind for levels in self.conditions_}) == 1
            else table
        )

    def synthesize(self, y: Any, conditions: Any = None) -> Array:
        """Return the model's images of known people under known conditions.

        Parameters
        ----------
        y : array-like of shape (n_samples,)
        conditions : array-like of shape (n_samples, n_factors) or (n_samples,), default=None

        Returns
        -------
        images : array of shape (n_samples, n_pixels)
        """
        self._require_fitted()
        y = np.atleast_1d(y)
        columns = [
            y,
            *self._factor_labels(
                None
                if conditions is None
                else np.reshape(np.array(conditions, object), (len(y), -1)),
                y,
            ),
        ]
        all_levels, codes = [self.classes_, *self.conditions_], []
        if len(columns) != len(all_levels):
            raise ValueError(f"conditions needs {len(self.conditions_)} columns, as in fit.")
        for column, levels in zip(columns, all_levels, strict=True):
            if len(unknown := np.setdiff1d(column, levels)):
                raise ValueError(f"{unknown} were not seen in fit. Choose from {levels}.")
            codes.append(np.searchsorted(levels, column))
        cells = np.ravel_multi_index([0 * codes[0], *codes[1:]], [1, *map(len, self.conditions_)])
        rows = np.array(
            [self._people[p] @ self._bases[c] for p, c in zip(codes[0], cells, strict=True)]
        )
        return like(rows @ self._model[0], self.core_)
