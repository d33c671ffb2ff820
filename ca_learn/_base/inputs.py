"""How an estimator takes in X: first its form, and then its values."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from ca_learn._base.validation import as_matrix, can_be_squared, check_values, sum_of_squares
from ca_learn._core.backend import Array, device, is_dask, namespace, on_device, to_numpy
from ca_learn._core.blocks import is_streamed, reduce_rows
from ca_learn._core.projection import project

Kind = Literal["missing", "sparse", "dask", "device"]

_KINDS: dict[Kind, str] = {
    "missing": "missing values",
    "sparse": "sparse input",
    "dask": "Dask arrays",
    "device": "PyTorch or CuPy arrays",
}
_TESTS: dict[Kind, Callable[[Any], bool]] = {
    "sparse": sparse.issparse,
    "dask": is_dask,
    "device": on_device,
}


def _home(X: Array) -> str:
    return f"{namespace(X).__name__.rpartition('.')[2]} on {device(X)}"


def _family(cls: Any) -> Iterator[Any]:
    for child in cls.__subclasses__():
        yield child
        yield from _family(child)


class InputMixin:
    _takes: ClassVar[tuple[Kind, ...]] = ()
    n_features_in_: int
    _require_fitted: Callable[[], None]

    def _kinds(self) -> tuple[Kind, ...]:
        return self._takes

    def _refusal(self, kind: Kind, where: str = "") -> str:
        """Say that this kind of input is not taken, and by whom it is."""
        takers = {
            cls.__name__
            for cls in _family(InputMixin)
            if kind in cls._takes and cls.__module__.startswith("ca_learn.")
        }
        return (
            f"{type(self).__name__} does not take {_KINDS[kind]}{where}. Convert the data, "
            f"or see the estimators that can: {', '.join(sorted(takers))}."
        )

    def _check_form(self, X: Any, *, reset: bool, linear: bool = False) -> Array:
        """X as a float array of the right kind and columns. Its values are not looked at."""
        for kind, test in _TESTS.items():
            if kind not in self._kinds() and test(X):
                raise TypeError(self._refusal(kind))
        matrix = as_matrix(X, linear=linear)
        if (
            hasattr(X, "columns")
            or "feature_names_in_" in vars(self)
            or not (reset or matrix.shape[1] == self.n_features_in_)
        ):
            validate_data(
                self, X if hasattr(X, "columns") else matrix, reset=reset, skip_check_array=True
            )
        elif reset:  # no names to keep or to compare
            self.n_features_in_ = matrix.shape[1]
        if is_streamed(matrix) and "dask" not in self._kinds():
            matrix = as_matrix(np.asarray(matrix))
        if reset:
            self._home = _home(matrix)
        return matrix

    def _check_values(self, X: Array, fitting: bool, allow_nan: bool = True) -> tuple[Array, bool]:
        """X, and whether it has missing values."""
        where = ""
        if "missing" in self._kinds():
            if not allow_nan:
                where = " in this method"
            elif sparse.issparse(X) or (fitting and is_dask(X)):
                where = " in sparse or Dask input"
            else:
                return check_values(X, "X", None, fitting)
        return check_values(X, "X", lambda: self._refusal("missing", where), fitting)

    def _checked_by_result(
        self,
        X: Array,
        compute: Callable[[Array], Any],
        squares: Callable[[Any], float] | None,
        fitting: bool = False,
    ) -> Any:
        """`compute(X)` once X's values are known to be good; None if they have gaps.

        NaN and infinity spread to the result, so a sound sum of `squares` of it spares a pass.
        """
        if squares and isinstance(X, np.ndarray) and X.size > 2**15 and not np.isnan(X[0]).any():
            with np.errstate(all="ignore"):
                result = compute(X)
                if can_be_squared(squares(result), X, fitting):
                    return result
            return None if self._check_values(X, fitting)[1] else result
        X, gaps = self._check_values(X, fitting)
        return None if gaps else compute(X)

    def _check_fit_with_gaps(self, X: Any) -> tuple[Array, bool]:
        return self._check_values(self._check_form(X, reset=True), fitting=True)

    def _check_fit_input(self, X: Any) -> Array:
        return self._check_values(self._check_form(X, reset=True), True, allow_nan=False)[0]

    def _batch_form(self, X: Any) -> Array:
        """Input to `partial_fit`, whose first batch sets the width and the names."""
        first = "n_features_in_" not in vars(self)
        return self._at_home(self._check_form(X, reset=first), "partial_fit")

    def _check_batch(self, X: Any) -> Array:
        return self._check_values(self._batch_form(X), False, allow_nan=False)[0]

    def _new_form(self, X: Any, method: str, linear: bool = False) -> Array:
        """Input to a method of the fitted estimator, which may be `linear` in the rows."""
        self._require_fitted()
        return self._at_home(self._check_form(X, reset=False, linear=linear), method)

    def _check_new_with_gaps(self, X: Any, method: str) -> tuple[Array, bool]:
        X, gaps = self._check_values(self._new_form(X, method), fitting=False)
        return X, gaps or is_dask(X)

    def _check_new(self, X: Any, method: str) -> Array:
        return self._check_new_with_gaps(X, method)[0]

    def _projected(self, X: Array, origin: Array, weights: Array, bias: Array = None) -> Array:
        """(X - origin) @ weights + bias, for X as `_new_form` gives it; None if it has gaps."""
        squares = sum_of_squares if 4 * weights.shape[1] <= X.shape[1] else None
        return self._checked_by_result(X, lambda X: project(X, origin, weights, bias), squares)

    def _require_columns(self, X: Array, weights: Array = None) -> None:
        """Nothing can be learned of a column that is all NaN."""

        def observed(block: Array, w: Array) -> np.ndarray:
            seen = block == block if w is None else (block == block) & (w > 0)[:, None]
            return to_numpy(namespace(block).any(seen, axis=0))

        (empty,) = np.nonzero(~reduce_rows(observed, np.logical_or, X, weights))
        if len(empty):
            names = getattr(self, "feature_names_in_", np.arange(X.shape[1]))[empty[:10]]
            raise ValueError(
                f"X has no observed value in column{'s' * (len(empty) > 1)} "
                f"{', '.join(map(repr, names.tolist()))}. Drop what is empty."
            )

    def _at_home(self, X: Array, method: str) -> Array:
        if _home(X) != self._home:
            raise ValueError(
                f"Inputs passed to {type(self).__name__}.{method}() must use the same "
                f"namespace and device as those it was fitted on: {self._home}, not "
                f"{_home(X)}. Move the data there, or fit again."
            )
        return X
