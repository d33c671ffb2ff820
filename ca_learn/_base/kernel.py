"""What the kernel methods share: their parameters, the kernel, and the landmarks."""

from typing import Any

from scipy import sparse
from sklearn.utils import Tags

from ca_learn._base.estimator import Estimator
from ca_learn._base.parameters import FUNCTION, RandomState, generator, number, one_of
from ca_learn._base.validation import require_square_input
from ca_learn._core import kernels
from ca_learn._core.backend import Array, cast, copy, dense, double, is_dask, precision, rows_of
from ca_learn._core.distances import Anchors, too_few_for_products
from ca_learn._core.kernels import Kernel, Similarity
from ca_learn._core.projection import project
from ca_learn._core.sampling import draw_rows
from ca_learn._solvers.kernel_axes import kernel_scores

ROW_KERNEL = one_of(*kernels.NAMES) | FUNCTION
KERNEL = ROW_KERNEL | one_of("precomputed")
GAMMA = number(0, strict=True) | one_of(None, "median")


def choose_kernel(X: Array, weights: Array, name: Any, gamma: Any, *options: Any) -> Kernel:
    """Fix a kernel's free parameters on the training rows."""
    if name in ("precomputed", "linear", "cosine") or callable(name):
        return Kernel(name, 1 / X.shape[1], *options)
    if gamma == "median":
        some, shares = (
            (X, weights)
            if X.shape[0] <= 512 and not is_dask(X)
            else draw_rows(X, weights, 512, generator(0))[:2]
        )
        gamma = kernels.median_gamma(name, some, shares)
    return Kernel(name, gamma or (1.0 if name == "chi2" else 1 / X.shape[1]), *options)


def centrable(kernel: Kernel, X: Array) -> Kernel:
    """Centring ignores a constant, so a nearly flat RBF kernel can drop its leading 1."""
    limit, some = 0.1 if precision(X) > 1e-10 else 1e-3, rows_of(X, slice(0, min(16, X.shape[0])))
    flat = kernel.name == "rbf" and all(
        kernel.gamma * Anchors(rows).radius2 < limit for rows in (some, X)
    )
    return kernel._replace(less_one=bool(flat))


def similarity_to(kernel: Kernel, points: Array, X: Array) -> Similarity:
    """The kernel between blocks of X and the training points, as a new array."""
    if kernel.name == "precomputed":
        return lambda block: copy(dense(block))
    against = kernel.against(points, too_few_for_products(X))
    as_sparse = sparse.issparse(points) and not sparse.issparse(X)
    return lambda block: against(
        cast(sparse.csr_array(block) if as_sparse else block, points.dtype)
    )


class KernelEstimator(Estimator):
    _rules = {"kernel": KERNEL, "gamma": GAMMA}
    _kernel: tuple[Any, ...]
    kernel: Any
    gamma: Any
    degree: float
    coef0: float
    kernel_params: dict[str, Any] | None
    n_landmarks: int | None
    random_state: RandomState

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _choose_kernel(self, X: Array, weights: Array) -> Kernel:
        if self.kernel == "precomputed":
            require_square_input(X, "kernel")
            if self.n_landmarks is not None:
                raise ValueError("n_landmarks needs the rows themselves, not kernel='precomputed'.")
        if is_dask(X) and self.n_landmarks is None and self.kernel != "linear":
            raise ValueError(
                "A Dask array is too large for a whole kernel matrix. Set n_landmarks."
            )
        kernel = choose_kernel(
            X, weights, self.kernel, self.gamma, self.degree, self.coef0, self.kernel_params
        )
        self.gamma_ = kernel.gamma
        return kernel


def landmarks_of(X: Array, weights: Array, n_landmarks: int, random_state: RandomState) -> Array:
    """Rows drawn by weight, in float64; all of them if there are no more than asked."""
    if not is_dask(X) and X.shape[0] <= n_landmarks:
        return copy(double(X))
    return double(draw_rows(X, weights, n_landmarks, generator(random_state)).rows)


def scores_by_map(
    kernel: Kernel, X: Array, points: Array, baseline: Array, coefficients: Array
) -> Array:
    """(The kernel between X and the points - baseline) @ coefficients.T."""
    if kernel.name == "linear":
        return project(X, baseline, coefficients.T)
    return kernel_scores(similarity_to(kernel, points, X), X, baseline, coefficients)
