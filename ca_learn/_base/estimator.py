"""The base of every estimator: checked parameters, and a fit that is all or nothing."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from ca_learn._base.inputs import InputMixin
from ca_learn._base.loop import IterationMixin, run_reporting
from ca_learn._base.parameters import COMMON_RULES, RandomState, Rule, generator, integer
from ca_learn._base.report import summarise
from ca_learn._base.summary import Summary
from ca_learn._core.backend import Array, like

_NOT_A_RESULT = {"n_features_in_", "feature_names_in_", "n_samples_seen_"}


def fitting[Method: Callable[..., Any]](method: Method) -> Method:
    """Mark a method that learns: it checks the parameters, and undoes itself on failure.

    Fitted arrays are replaced and never written to, so a shallow copy restores them.
    """

    @wraps(method)
    def fit(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            self._check_parameters()
            if method.__name__ != "partial_fit" and not getattr(self, "warm_start", False):
                self._forget()
            data = {key: kwargs.get(key) for key in "Xy"} | dict(zip("Xy", args, strict=False))
            return run_reporting(self, lambda: method(self, *args, **kwargs), data)
        except BaseException:
            self.__dict__ = before
            raise

    return fit  # type: ignore[return-value]


class Estimator(InputMixin, IterationMixin, BaseEstimator):
    """Subclasses declare the kinds of input they take and their parameters' rules."""

    _rules: ClassVar[dict[str, Rule]] = {}

    _component_name: ClassVar[str] = "C"  # as in C1, C2, ...

    def summary(self) -> Summary:
        """Return what an analyst would report of the fit, as a :class:`~ca_learn.Summary`."""
        self._require_fitted()
        summary = summarise(self)
        self._add_to(summary)
        return summary

    def _add_to(self, summary: Summary) -> None:
        """Report what is particular to this method."""

    def _sampler(self, n_samples: int, random_state: RandomState) -> np.random.Generator:
        self._require_fitted()
        integer(1).check("n_samples", n_samples, "sample")
        return generator(
            getattr(self, "random_state", None) if random_state is None else random_state
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = "missing" in self._kinds()
        tags.input_tags.sparse = "sparse" in self._kinds()
        tags.array_api_support = "device" in self._kinds()
        if tags.transformer_tags is not None:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return any(name[-1] == "_" and name not in _NOT_A_RESULT for name in reversed(vars(self)))

    def _check_parameters(self) -> None:
        for name, rule in (COMMON_RULES | self._rules).items():
            if name in vars(self):
                rule.check(name, getattr(self, name), type(self).__name__)

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name[-1] == "_"]:
            delattr(self, name)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            waiting = "n_samples_seen_" in vars(self)
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. "
                + ("Give 'partial_fit' more rows." if waiting else "Call 'fit' first.")
            )

    def _store(self, X: Array, **results: Any) -> None:
        """Set fitted attributes, with float arrays in the type and place of X."""
        for name, value in results.items():
            if getattr(value, "ndim", 0) and "float" in (
                value.dtype.type.__name__ if isinstance(value, np.ndarray) else str(value.dtype)
            ):
                value = like(value, X)
            setattr(self, name, value)
