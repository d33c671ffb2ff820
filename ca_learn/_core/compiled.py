"""Numba, for the modules named `*_loops`, which only large fits import."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

# Reordering sums lets loops vectorise; infinities and NaN keep their meaning.
_njit = partial(
    numba.njit, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"}
)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return _njit(cache=True)(function)
    except RuntimeError:  # a read-only install, and no writable cache folder either
        return _njit()(function)
