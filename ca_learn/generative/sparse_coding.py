"""Dictionary learning with sparse codes."""

from typing import Any, Self

import numpy as np

from ca_learn._base.estimator import fitting
from ca_learn._base.linear import Transformer, reconstruct
from ca_learn._base.parameters import RandomState, generator, number, one_of
from ca_learn._core.backend import Array, double, like, precision, squared_norms
from ca_learn._core.conventions import fix_signs
from ca_learn._core.projection import project
from ca_learn._core.sampling import draw_rows
from ca_learn._core.threads import serial_blas
from ca_learn._solvers.dictionary import lasso, learn_dictionary, spread_rows


class SparseCoding(Transformer):
    r"""Sparse coding: minimise :math:`\|X - Z B\|^2 / 2 + \alpha \sum |Z_{ij}|`, each atom (row of
    B) of norm at most 1.

    X is not centred, and there may be more atoms than features. The result is a local
    optimum; atoms come in order of their codes' size. :meth:`transform` is the exact lasso.

    Parameters
    ----------
    n_components : int, default=None
        The number of atoms. None means two.
    alpha : float or "auto", default="auto"
        "auto" is an eighth of the rows' root-mean-square norm, and so follows the units.
    tol : float, default=1e-5
        Stop when the objective falls by less than this share an iteration, averaged over five.
    max_iter : int, default=5000
    random_state : int, RandomState or Generator, default=None
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    alpha_ : float
    n_components_, n_iter_ : int
    loss_curve_ : list of float
        The objective.

    Examples
    --------
    >>> import numpy as np
    >>> from ca_learn import SparseCoding
    >>> X = np.kron(np.diag([3.0, 2.0]), [[1], [-2], [3]])
    >>> SparseCoding(2, random_state=0).fit(X).components_.round(3) + 0
    array([[1., 0.],
           [0., 1.]])
    """

    _rules = {"alpha": number(0) | one_of("auto")}
    components_: Array

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: Any = "auto",
        tol: float = 1e-5,
        max_iter: int = 5000,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    @fitting
    def fit(self, X: Array, y: Any = None) -> Self:
        """Learn the dictionary.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        X = self._check_fit_input(X)
        rows, k, rng = double(X), self.n_components or 2, generator(self.random_state)
        self.alpha_ = (
            float(np.sqrt(squared_norms(rows).mean())) / 8 if self.alpha == "auto" else self.alpha
        )

        def publish(model: SparseCoding, state: tuple[Array, Array]) -> None:
            atoms = fix_signs(
                state[1][np.argsort(-squared_norms(state[0].T), kind="stable")], precision(X)
            )
            model._store(X, components_=atoms, n_components_=k, _n_features_out=k)

        start = spread_rows(draw_rows(rows, None, max(1000, 10 * k), rng).rows, k, rng)
        self._iterate([learn_dictionary(rows, start, self.alpha_, self.tol, swaps=True)], publish)
        return self

    def transform(self, X: Array) -> Array:
        """Return each row's sparse code.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        codes : array of shape (n_samples, n_components)
        """
        X, atoms = self._check_new(X, "transform"), double(self.components_)
        with serial_blas():  # or its threads would spin against the lasso's
            return like(lasso(atoms @ atoms.T, project(double(X), None, atoms.T), self.alpha_), X)

    def inverse_transform(self, X: Array) -> Array:
        """Rebuild (n_samples, n_features) rows from their codes."""
        return reconstruct(self._check_scores(X), self.components_)
