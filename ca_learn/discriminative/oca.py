"""Oriented component analysis."""

from typing import Any, Self

from sklearn.utils import Tags

from ca_learn._base.estimator import fitting
from ca_learn._base.linear import InvertibleTransformer
from ca_learn._base.parameters import ARRAY, TooFewRowsError, component_count, one_of, require_rows
from ca_learn._base.streaming import MomentEstimator
from ca_learn._base.targets import check_labels, check_weights
from ca_learn._base.validation import finite_matrix, require_shape, symmetric_matrix
from ca_learn._core.backend import Array, double, like, reciprocal, scale_rows
from ca_learn._core.conventions import signs
from ca_learn._core.covariance import FactoredCovariance, MatrixCovariance
from ca_learn._core.differences import (
    Differences,
    merge_differences,
    moments_and_differences,
    weighted_differences,
)
from ca_learn._core.moments import Moments, merge, moments
from ca_learn._core.sample import Sample, describe, from_moments, is_wide
from ca_learn._core.whitening import Shrinkage, Whitening
from ca_learn._solvers import oriented
from ca_learn._solvers.oriented import Noise


class OCA(InvertibleTransformer, MomentEstimator):
    r"""Oriented component analysis: maximise :math:`a^T C a / a^T C_n a`, the data's variance over
    the noise's.

    Scores have unit noise variance, and :meth:`inverse_transform` of the leading ones
    denoises. With ``noise="differences"`` this is the maximum noise fraction transform,
    with the identity it is PCA, and with ``noise="within"`` it has LDA's directions.

    Parameters
    ----------
    n_components : int, default=None
        None means two, or as many as the data allow.
    noise : {"auto", "residual", "differences", "within"} or array-like, default="auto"
        Where the noise covariance comes from. "residual" is each feature's variance that
        the others do not explain; "differences" is half the second moment of the steps
        between successive rows; "within" is the variation within the classes `y`; or give
        the matrix. "auto" takes ``fit(..., noise_samples=N)`` if given, else "residual".
    shrinkage : float, "auto" or None, default=None
        Of the noise covariance (for "residual", of the data's), as in
        :class:`LinearDiscriminantAnalysis`.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The directions, which are not orthogonal.
    mixing_ : array of shape (n_features, n_components)
        What each score adds to a row.
    snr_ : array of shape (n_components,)
        The variance ratios; pure noise has 1.
    noise_source_ : str
        "matrix", "samples", "residual", "differences" or "within".
    mean_ : array of shape (n_features,)
    shrinkage_ : float

    Examples
    --------
    >>> import numpy as np
    >>> from ca_learn import OCA
    >>> wave = np.sin(np.arange(2000) / 50)
    >>> loud = np.random.default_rng(0).normal(size=2000) * 10
    >>> X = np.column_stack([wave + loud, loud])
    >>> found = OCA(1, noise="differences").fit_transform(X)[:, 0]
    >>> round(float(abs(np.corrcoef(wave, found)[0, 1])), 3)
    1.0
    """

    _takes = ("dask", "device")
    _rules = {"noise": one_of("auto", "residual", "differences", "within") | ARRAY}
    _noise_moments: dict[str, Any] | None = None  # of the noise samples or the differences

    def __init__(
        self, n_components: int | None = None, *, noise: Any = "auto", shrinkage: Shrinkage = None
    ) -> None:
        self.n_components = n_components
        self.noise = noise
        self.shrinkage = shrinkage

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._source == "within"
        return tags

    @property
    def _source(self) -> str:
        return self.noise if isinstance(self.noise, str) else "matrix"

    def _check_side_data(self, X: Array, y: Array, noise_samples: Array) -> tuple[Array, Array]:
        labels = check_labels(y, X, "OCA(noise='within')") if self._source == "within" else None
        if noise_samples is None:
            return labels, None
        if self._source != "auto":
            raise ValueError(
                "noise_samples are used only with noise='auto'. Give one or the other."
            )
        N = finite_matrix(noise_samples, "noise_samples", X)
        return labels, require_shape(N, (N.shape[0], X.shape[1]), "noise_samples")

    @fitting
    def fit(
        self, X: Array, y: Array = None, sample_weight: Array = None, noise_samples: Array = None
    ) -> Self:
        """Find the directions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), default=None
            The classes, for ``noise="within"``.
        sample_weight : array-like of shape (n_samples,), default=None
        noise_samples : array-like of shape (n_noise_samples, n_features), default=None
            Recordings of the noise alone.

        Returns
        -------
        self
        """
        X = self._check_form(X, reset=True)
        weights = check_weights(sample_weight, X)
        labels, N = self._check_side_data(X, y, noise_samples)
        self._moments = self._noise_moments = None
        if not is_wide(X, X.shape[1]):
            sample = self._measure(X, lambda X: from_moments(self._absorb(X, weights, labels, N)))
            return self._learn(sample, X)
        sample, noise = self._measure(X, lambda X: describe(X, weights, labels)), None
        if N is not None:
            noise = Noise.of_sample(describe(N), "samples")
        elif self._source == "differences":
            steps, weight = weighted_differences(X, weights)
            covariance = FactoredCovariance(
                steps / (2 * weight or 1) ** 0.5, sample.covariance.rounding
            )
            noise = Noise(covariance, sample.n - 1, "differences")
        self._solve(sample, X, noise)
        return self

    @fitting
    def partial_fit(
        self, X: Array, y: Array = None, sample_weight: Array = None, noise_samples: Array = None
    ) -> Self:
        """Learn from the next rows; the result equals one `fit` on all of them.

        The parameters are those of :meth:`fit`. Noise samples accumulate too.
        """
        X = self._check_batch(X)
        weights = check_weights(sample_weight, X, allow_all_zero=True)
        return self._learn_more(
            self._absorb(X, weights, *self._check_side_data(X, y, noise_samples)), X
        )

    def _absorb(self, X: Array, weights: Array, labels: Array, N: Array) -> Moments | None:
        """Return the batch's moments, and add what it says of the noise to what is known."""
        known = self._noise_moments
        if self._source == "differences":
            batch, steps = moments_and_differences(X, weights)
            self._noise_moments = (
                merge_differences(Differences(**known), steps) if known else steps
            )._asdict()
            return batch
        if N is not None and (more := moments(N)):
            self._noise_moments = (merge(Moments(**known), more) if known else more)._asdict()
        return moments(X, weights, labels)

    def _noise(self, sample: Sample) -> Noise | None:
        rounding, known = sample.covariance.rounding, self._noise_moments
        if self._source == "matrix":
            matrix = require_shape(
                symmetric_matrix(self.noise, "noise"), (rounding.shape[0],) * 2, "noise"
            )
            return Noise(
                MatrixCovariance(double(like(matrix, rounding)), 0 * rounding),
                float("inf"),
                "matrix",
            )
        if self._source == "within":
            return Noise.of_sample(sample, "within")
        if known and self._source == "differences":
            covariance = MatrixCovariance(known["scatter"] / (2 * known["weight"] or 1), rounding)
            return Noise(covariance, sample.n - 1, "differences")
        return Noise.of_sample(from_moments(Moments(**known)), "samples") if known else None

    def _solve(self, sample: Sample, X: Array, noise: Noise | None = None) -> None:
        require_rows(sample.n, 2, "a variance")
        k = component_count(
            self.n_components, 2, X.shape[1], sample.n, "min(n_samples, n_features)"
        )
        own, noise = Whitening(sample.covariance), noise or self._noise(sample)
        if noise is not None and noise.freedom <= 0:
            raise TooFewRowsError(
                f"The noise ({noise.source}) has no degrees of freedom. Give more rows."
            )
        signal = oriented.total_rows(sample, own)
        ratios, directions, amount = oriented.directions(
            signal, sample, own, noise, self.shrinkage, k
        )
        directions = scale_rows(
            directions, signs(directions * oriented.deviations(signal), sample.eps)
        )
        # C a = snr * Cn a, so the patterns Cn a need no noise matrix.
        patterns = scale_rows(directions @ signal.T @ signal, reciprocal(ratios))
        self._set_projection(X, sample.mean, directions)
        self._store(
            X,
            _patterns=patterns,
            components_=directions,
            mixing_=patterns.T,
            snr_=ratios,
            mean_=sample.mean,
            shrinkage_=amount,
            noise_source_="residual" if noise is None else noise.source,
        )
