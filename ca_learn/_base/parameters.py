"""Rules for parameters, and errors that say what would have been accepted."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

type RandomState = int | np.random.RandomState | np.random.Generator | None


class Rule(NamedTuple):
    accepts: Callable[[Any], bool]
    wording: str

    def __or__(self, other: Rule) -> Rule:
        return Rule(
            lambda value: self.accepts(value) or other.accepts(value),
            f"{self.wording} or {other.wording}",
        )

    def check(self, name: str, value: Any, owner: str) -> None:
        if not self.accepts(value):
            raise ValueError(
                f"The {name!r} parameter of {owner} must be {self.wording}. Got {value!r} instead."
            )


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def integer(low: int) -> Rule:
    return Rule(lambda v: _is(v, Integral) and v >= low, f"an integer of at least {low}")


def number(low: float, high: float = math.inf, *, strict: bool = False) -> Rule:
    """A finite number between two bounds, which `strict` excludes."""

    def accepts(v: Any) -> bool:
        return (
            _is(v, Real) and math.isfinite(v) and (low < v < high if strict else low <= v <= high)
        )

    opening, closing = "()" if strict else "[)" if high == math.inf else "[]"
    return Rule(accepts, f"a number in {opening}{low}, {high}{closing}")


def one_of(*options: str | None) -> Rule:
    wording = ", ".join(map(repr, options))
    return Rule(
        lambda v: (v is None or isinstance(v, str)) and v in options,
        wording if len(options) == 1 else f"one of {wording}",
    )


def sequence_of(entry: Rule, wording: str) -> Rule:
    return Rule(
        lambda v: isinstance(v, tuple | list | np.ndarray) and all(map(entry.accepts, v)), wording
    )


def for_each_view(rule: Rule) -> Rule:
    each = sequence_of(rule, "a pair of these")
    return rule | Rule(lambda v: each.accepts(v) and len(v) == 2, each.wording)


NONE = one_of(None)
FLAG = Rule(lambda v: isinstance(v, bool | np.bool_), "True or False")
FUNCTION = Rule(callable, "a callable")
MAPPING = Rule(lambda v: isinstance(v, dict), "a dict")
ARRAY = Rule(lambda v: isinstance(v, list | tuple) or len(getattr(v, "shape", ())) > 0, "an array")
SHRINKAGE = one_of(None, "auto") | number(0, 1)
RANKS = sequence_of(integer(1) | NONE, "a positive integer or None for each axis") | Rule(
    lambda v: isinstance(v, float) and 0 < v <= 1, "a share in (0, 1]"
)
_GENERATOR = Rule(
    lambda v: isinstance(v, np.random.RandomState | np.random.Generator),
    "a RandomState or Generator",
)

# A name means the same in every estimator, unless one has a rule of its own.
COMMON_RULES = {
    "n_components": integer(1) | NONE,
    "n_clusters": integer(1),
    "n_landmarks": integer(2) | NONE,
    "max_iter": integer(1),
    "tol": number(0),
    "verbose": FLAG | integer(0),
    "random_state": integer(0) | NONE | _GENERATOR,
    "shrinkage": SHRINKAGE,
    "rotation": one_of(None, "varimax", "quartimax", "promax", "oblimin"),
    "degree": number(0),
    "coef0": number(-math.inf, strict=True),
    "kernel_params": MAPPING | NONE,
}


def per_view(value: Any) -> tuple[Any, Any]:
    return (value[0], value[1]) if isinstance(value, tuple | list | np.ndarray) else (value, value)


def generator(random_state: RandomState) -> np.random.Generator:
    """A generator to draw from; None draws fresh entropy, never the global state."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31, size=4))
    return np.random.default_rng(random_state)


class TooFewRowsError(ValueError):
    """More rows could mend this, so `partial_fit` waits for them."""


def require_rows(n: float, needed: int, purpose: str) -> None:
    if n < needed:
        raise TooFewRowsError(
            f"X has {n:g} sample{'s' * (n != 1)} (n_samples={n:g}), and {purpose} needs "
            f"at least {needed}. Give more rows."
        )


def component_count(
    asked: int | None, default: int, features: int, rows: float, limits: str
) -> int:
    """`asked`, or else `default`, within what the features and the rows allow."""
    most = int(min(features, rows))
    if asked is None:
        return min(default, most)
    if asked > most:
        raise (ValueError if asked > features else TooFewRowsError)(
            f"n_components={asked} must be between 1 and {limits}={most}. Ask for fewer components."
        )
    return int(asked)


def require_classes(classes: np.ndarray) -> int:
    if len(classes) < 2:
        raise TooFewRowsError(
            f"y has only one class ({classes[0]}) among the rows with weight. Give rows of "
            "at least two classes."
        )
    return len(classes)


def require_clusters(n: float, k: int) -> None:
    if n < k:
        raise ValueError(f"n_samples={n} should be >= n_clusters={k}. Ask for fewer clusters.")
