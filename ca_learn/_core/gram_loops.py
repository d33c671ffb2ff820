"""The Gram matrix of rows that are mostly zeros, as images, counts and indicators are.

It is built as a sparse matrix times a dense one. The columns are cut into panels, as wide as the
registers that hold a sum, and the rows into strips, so that a strip's panel stays in the first
cache. `sums[p, i]` is column i times the p-th panel, for each i up to the end of that panel.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ca_learn._core.compiled import compiled
from ca_learn._core.sparse_loops import add_in_registers

_STRIP = 112  # 28 KB of a panel; a row within it is numbered by an int8


@intrinsic
def _lowest_bit(_: Any, bits: Any) -> Any:
    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        return code.cttz(arguments[0], context.get_constant(types.boolean, False))

    return types.uint64(types.uint64), generate


@compiled
def _mark_nonzeros(strip: np.ndarray, marks: np.ndarray) -> None:
    """A bit for each entry, 64 rows to a word: a vectorised look, which no branch could be."""
    marks.fill(0)
    for r in range(len(strip)):
        row, words, bit = strip[r], marks[r // 64], np.uint64(1) << np.uint64(r % 64)
        for f in range(len(row)):
            words[f] |= bit * np.uint64(row[f] != 0)


@compiled
def _list_marked(
    panel: np.ndarray, marks: np.ndarray, ends: np.ndarray, rows: np.ndarray, values: np.ndarray
) -> None:
    """Append the panel's columns to a sparse matrix, whose entries so far end at `ends[0]`."""
    at = np.uint64
    stored = at(ends[0])
    for j in range(marks.shape[1]):
        for word in range(len(marks)):
            bits = marks[word, j]
            while bits:
                r = at(64 * word) + _lowest_bit(bits)
                rows[stored], values[stored] = r, panel[r, j]
                stored, bits = stored + at(1), bits & (bits - at(1))
        ends[j + 1] = stored


@compiled
def add_panel_products(sums: np.ndarray, X: np.ndarray) -> None:
    (n, d), width = X.shape, sums.shape[2]
    panel, marks = np.zeros((_STRIP, width), X.dtype), np.empty((-(-_STRIP // 64), d), np.uint64)
    ends = np.zeros(d + 1, np.intp)
    rows, values = np.empty(_STRIP * d, np.int8), np.empty(_STRIP * d, X.dtype)
    for top in range(0, n, _STRIP):
        strip = X[top : top + _STRIP]
        _mark_nonzeros(strip, marks)
        for left in range(0, d, width):
            right, out = min(left + width, d), sums[left // width]
            for r in range(len(strip)):
                for j in range(right - left):
                    panel[r, j] = strip[r, np.uint64(left + j)]
            _list_marked(panel, marks[:, left:right], ends[left:], rows, values)
            for i in range(right if ends[left] < ends[right] else 0):
                if ends[i] < ends[i + 1]:
                    add_in_registers(out, panel, rows, values, i, ends[i], ends[i + 1])


@compiled
def unfold(sums: np.ndarray, out: np.ndarray) -> None:
    """Write both triangles of the Gram matrix."""
    d, width = len(out), sums.shape[2]
    for left in range(0, d, width):
        right, panel = min(left + width, d), sums[left // width]
        for i in range(right):
            for j in range(max(left, i), right):
                out[i, j] = out[j, i] = panel[i, j - left]
