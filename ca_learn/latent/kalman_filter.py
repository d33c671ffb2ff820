"""The Kalman filter and smoother, with parameters learned by EM."""

from typing import Any, Self

import numpy as np

from ca_learn._base.estimator import fitting
from ca_learn._base.linear import Transformer, reconstruct
from ca_learn._base.parameters import ARRAY, NONE, integer, number, require_rows
from ca_learn._base.report import component_names, feature_names, matrix_table
from ca_learn._base.summary import Summary
from ca_learn._base.validation import finite_matrix, require_shape, symmetric_matrix
from ca_learn._core.backend import Array, double, like
from ca_learn._core.memory import fits_in_memory
from ca_learn._solvers.kalman import States, System, infer
from ca_learn._solvers.kalman_em import learn

_PARTS = System._fields[:-1]
_MOST_FEATURES = 1000  # each step factorises the sensors' covariance


class KalmanFilter(Transformer):
    r"""Linear dynamical system: maximise the likelihood of :math:`z_t = F z_{t-1} + N(0, Q)`,
    :math:`x_t = C z_t + N(0, R)`.

    Rows of X are time steps, and NaN marks a missing reading. The matrices that are given
    stay fixed, and the rest are learned by EM. The filter works on square roots, so
    covariances stay positive semidefinite. At most 1000 features.

    Parameters
    ----------
    n_components : int, default=None
        The number of states. None takes it from the matrices given, or else means two, or
        one for a single feature.
    transition, transition_cov : array-like of shape (n_components, n_components), default=None
        F and Q.
    observation : array-like of shape (n_features, n_components), default=None
        C. If it is learned, so is an offset.
    observation_cov : array-like of shape (n_features, n_features), default=None
        R.
    initial_mean, initial_cov : array-like, default=None
        The prior of the first state, before it is observed. Learned from one sequence, it
        says that the next will start where that one did; give a vague one otherwise.
    tol : float, default=1e-6
        Stop when a cycle raises the log-likelihood per entry by less.
    max_iter : int, default=10000
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    initial_mean_, initial_cov_ : array
    transition_, observation_, transition_cov_, observation_cov_ : array
        If no matrix involving the states is given, their basis is arbitrary; it is scaled
        so that the columns of `observation_` have unit length.
    observation_offset_ : array of shape (n_features,)
    n_components_, n_iter_ : int
    loss_curve_ : list of float
        Minus the log-likelihood per step.

    Examples
    --------
    >>> import numpy as np
    >>> from ca_learn import KalmanFilter
    >>> walk = KalmanFilter(
    ...     transition=[[1]], observation=[[1]], transition_cov=[[1]],
    ...     observation_cov=[[1]], initial_mean=[0], initial_cov=[[1]],
    ... )
    >>> readings = [[4], [np.nan], [9]]
    >>> walk.fit(readings).filter(readings)[0].round(6)
    array([[2.],
           [2.],
           [7.]])
    """

    _takes = ("missing",)
    _component_name = "State"
    _rules = dict.fromkeys(_PARTS, ARRAY | NONE | number(-np.inf, strict=True))

    def __init__(
        self,
        n_components: int | None = None,
        *,
        transition: Array = None,
        observation: Array = None,
        transition_cov: Array = None,
        observation_cov: Array = None,
        initial_mean: Array = None,
        initial_cov: Array = None,
        tol: float = 1e-6,
        max_iter: int = 10000,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.transition = transition
        self.observation = observation
        self.transition_cov = transition_cov
        self.observation_cov = observation_cov
        self.initial_mean = initial_mean
        self.initial_cov = initial_cov
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose

    def _given(self, d: int) -> tuple[System, int]:
        parts = {
            name: np.atleast_2d(getattr(self, name))
            for name in _PARTS
            if getattr(self, name) is not None
        }
        sizes = [part.shape[1] for name, part in parts.items() if name != "observation_cov"]
        k = self.n_components or (sizes[0] if sizes else min(2, d))
        shapes = dict(zip(_PARTS, [(k, k), (d, k), (k, k), (d, d), (1, k), (k, k)], strict=True))
        for name, part in parts.items():
            check = symmetric_matrix if name.endswith("cov") else finite_matrix
            parts[name] = double(check(require_shape(part, shapes[name], name), name)).copy()
        if "initial_mean" in parts:
            parts["initial_mean"] = parts["initial_mean"][0]
        return System(*map(parts.get, _PARTS), np.zeros(d) if "observation" in parts else None), k  # type: ignore[call-arg]

    @fitting
    def fit(self, X: Array, y: Any = None, lengths: Array = None) -> Self:
        """Learn whatever was not given.

        Parameters
        ----------
        X : array-like of shape (n_steps, n_features)
        y : ignored
        lengths : array-like of int, default=None
            The lengths of several sequences that follow one another in X. Pass it by name.

        Returns
        -------
        self
        """
        X = self._check_fit_with_gaps(X)[0]
        if X.shape[1] > _MOST_FEATURES:
            raise ValueError(
                f"X has {X.shape[1]} features, and the limit is {_MOST_FEATURES}. Put PCA first."
            )
        lengths = _lengths_given(X, y, lengths)
        given, k = self._given(X.shape[1])
        sequences = _split(np.ascontiguousarray(X, float), lengths)
        learned = {name for name, part in given._asdict().items() if part is None}
        if (learned and k > len(X) > 1) or not fits_in_memory(6 * len(X) * k * k):
            raise ValueError(
                f"n_components={k} is too many for n_samples={len(X)} steps. Ask for fewer states."
            )

        def publish(model: KalmanFilter, system: System) -> None:
            if learned >= set(_PARTS) - {"observation_cov"}:
                system = system.rescaled(
                    np.linalg.norm(system.observation, axis=0) + 1e-100, np.ones(X.shape[1])
                )
            model._system = tuple(system)
            model._store(X, **{f"{name}_": part for name, part in system._asdict().items()})
            model.n_components_ = model._n_features_out = k

        if learned:
            require_rows(len(X), 2, "learning the dynamics")
            self._require_columns(X)
            self._iterate([learn(given, sequences, k, self.tol)], publish)
        else:
            self._solved_directly(
                -sum(infer(given, s, False).log_likelihood for s in sequences) / len(X)
            )
            publish(self, given)
        return self

    def _add_to(self, summary: Summary) -> None:
        system = System(*self._system)
        states = component_names(self, self._n_features_out)
        sensors = feature_names(self)
        summary.tables["transition"] = matrix_table("state", states, states, system.transition)
        summary.tables["transition covariance"] = matrix_table(
            "state", states, states, system.transition_cov
        )
        summary.tables["observation covariance"] = matrix_table(
            "feature", sensors, sensors, system.observation_cov
        )

    def _infer(self, X: Array, lengths: Array, method: str, smooth: bool) -> tuple[Array, States]:
        X = self._check_new(X, method)
        found = [infer(System(*self._system), sequence, smooth) for sequence in _split(X, lengths)]
        means, covariances, log_likelihoods, _ = zip(*found, strict=True)
        joined = (
            like(parts[0] if len(parts) == 1 else np.concatenate(parts), X)
            for parts in (means, covariances)
        )
        return X, States(*joined, sum(log_likelihoods))  # type: ignore[call-arg]

    def filter(self, X: Array, lengths: Array = None) -> tuple[Array, Array]:
        """Estimate each state from the rows up to its own.

        Parameters
        ----------
        X : array-like of shape (n_steps, n_features)
        lengths : array-like of int, default=None

        Returns
        -------
        means : array of shape (n_steps, n_components)
        covariances : array of shape (n_steps, n_components, n_components)
        """
        return self._infer(X, lengths, "filter", False)[1][:2]

    def smooth(self, X: Array, lengths: Array = None) -> tuple[Array, Array]:
        """Estimate each state from all the rows; otherwise as :meth:`filter`."""
        return self._infer(X, lengths, "smooth", True)[1][:2]

    def transform(self, X: Array, lengths: Array = None) -> Array:
        """Return the filtered means, which never look ahead."""
        return self._infer(X, lengths, "transform", False)[1].means

    def fit_transform(self, X: Array, y: Any = None, lengths: Array = None) -> Array:
        """Fit, and return the filtered means."""
        return self.fit(X, y, lengths).transform(X, _lengths_given(X, y, lengths))

    def _readings(self, states: Array) -> Array:
        return reconstruct(states, self._system[1].T, self._system[-1])

    def inverse_transform(self, X: Array) -> Array:
        """Return the (n_steps, n_features) readings that these states would give without noise."""
        return self._readings(self._check_scores(X))

    def impute(self, X: Array, lengths: Array = None) -> Array:
        """Return X with each NaN replaced by the reading that the smoothed state gives."""
        X, states = self._infer(X, lengths, "impute", True)
        return np.where(np.isnan(X), self._readings(states.means), X)

    def forecast(self, X: Array, steps: int = 1, return_cov: bool = False) -> Any:
        """Predict the readings that follow X.

        Parameters
        ----------
        X : array-like of shape (n_steps, n_features)
        steps : int, default=1
        return_cov : bool, default=False

        Returns
        -------
        means : array of shape (steps, n_features)
        covariances : array of shape (steps, n_features, n_features)
            Only if `return_cov` is set.
        """
        integer(1).check("steps", steps, "forecast")
        X, system = self._check_new(X, "forecast"), System(*self._system)
        states = infer(system, np.pad(X, ((0, steps), (0, 0)), constant_values=np.nan), False)
        means, C = like(self._readings(states.means[-steps:]), X), system.observation
        return (
            (means, like(C @ states.covariances[-steps:] @ C.T + system.observation_cov, X))
            if return_cov
            else means
        )

    def score(self, X: Array, y: Any = None, lengths: Array = None) -> float:
        """Return the log-likelihood of X per step."""
        X, states = self._infer(X, _lengths_given(X, y, lengths), "score", False)
        return states.log_likelihood / len(X)


def _lengths_given(X: Array, y: Any, lengths: Any) -> Any:
    """As in fit(X, lengths): no target has another length than X."""
    in_place_of_y = (
        lengths is None and y is not None and np.asarray(y).shape[:1] != np.asarray(X).shape[:1]
    )
    return y if in_place_of_y else lengths


def _split(X: Array, lengths: Any) -> list[Array]:
    if lengths is None:
        return [X]
    lengths = np.asarray(lengths)
    if (
        lengths.dtype.kind not in "iu"
        or lengths.ndim != 1
        or np.any(lengths < 1)
        or lengths.sum() != len(X)
    ):
        raise ValueError(f"lengths must be positive integers that sum to the {len(X)} rows of X.")
    return np.split(X, np.cumsum(lengths)[:-1])
