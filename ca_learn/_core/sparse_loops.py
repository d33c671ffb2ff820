"""The compiled sparse products; SciPy's hold one core and are not vectorised."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ca_learn._core.compiled import compiled
from ca_learn._core.register_loops import Registers
from ca_learn._core.thin import MOST_REGISTERS, REGISTER_BYTES

_RUN = 512  # entries between carries into float64


@compiled
def _four(indices: np.ndarray, data: np.ndarray, p: int) -> tuple:
    """The columns and values of the four entries from p on."""
    at = np.uint64  # an unsigned index needs no test for wrapping
    p0, p1, p2, p3 = at(p), at(p + 1), at(p + 2), at(p + 3)
    columns = at(indices[p0]), at(indices[p1]), at(indices[p2]), at(indices[p3])
    return columns, (data[p0], data[p1], data[p2], data[p3])


@compiled
def _combined(M: np.ndarray, j: int, entries: tuple) -> float:
    (a, b, c, d), (s, t, u, v) = entries
    return s * M[a, j] + t * M[b, j] + u * M[c, j] + v * M[d, j]


def _generate_sum(context: Any, code: Any, signature: Any, arguments: Any) -> None:
    out, M, indices, data, i, start, stop = arguments
    registers, number = Registers(context, code, signature, arguments), i.type
    lanes, width = registers.lanes, registers.shape(M)[1]
    last = code.sub(width, number(lanes))  # the last register may overlap the one before
    others = code.sdiv(code.sub(width, number(1)), number(lanes))
    for case in range(MOST_REGISTERS):  # a loop for each number of registers
        with code.if_then(code.icmp_signed("==", others, number(case))):
            columns = [*(number(r * lanes) for r in range(case)), last]
            sums = [(j, registers.start_sum(registers.vector(None))) for j in columns]
            with cgutils.for_range(code, stop, start) as loop:
                row = code.sext(registers.entry(indices, loop.index), number)
                factor = registers.spread(data, loop.index)
                for j, total in sums:
                    registers.add_product(total, factor, registers.load(M, row, j))
            for j, total in sums:  # last, as a sum that starts small is rounded less
                registers.add(total, registers.load(out, i, j))
            for j, total in sums:
                registers.store(total, out, i, j)


@intrinsic
def add_in_registers(
    _: Any, out: Any, M: Any, indices: Any, data: Any, i: Any, start: Any, stop: Any
) -> Any:
    """out[i] += data[start:stop] @ M[indices[start:stop]], if that fills a few registers."""
    if out.dtype == M.dtype == data.dtype and out.layout == M.layout == "C":
        return types.void(out, M, indices, data, *[types.intp] * 3), _generate_sum
    return None


@compiled
def sparse_times_dense(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    M: np.ndarray,
    out: np.ndarray,
) -> None:
    width, at = M.shape[1], np.uint64
    fits = REGISTER_BYTES <= width * M.itemsize <= MOST_REGISTERS * REGISTER_BYTES
    carried = np.zeros(width)  # a float32 sum of millions would lose its last terms
    for i in range(len(out)):
        for j in range(width):
            out[i, j] = 0
        p, end = indptr[i], indptr[i + 1]
        while p < end:
            stop = min(p + _RUN, end)
            if fits:
                add_in_registers(out, M, indices, data, i, p, stop)
            else:
                while p + 8 <= stop:  # eight at a time, so that `out` is stored less often
                    first, second = _four(indices, data, p), _four(indices, data, p + 4)
                    for j in range(width):
                        out[i, j] += _combined(M, j, first) + _combined(M, j, second)
                    p += 8
                for q in range(p, stop):
                    a, s = at(indices[q]), data[q]
                    for j in range(width):
                        out[i, j] += s * M[a, j]
            if (p := stop) < end:
                for j in range(width):
                    carried[j], out[i, j] = carried[j] + out[i, j], 0
        if end - indptr[i] > _RUN:
            for j in range(width):
                carried[j], out[i, j] = 0, carried[j] + out[i, j]


@compiled
def add_sparse_product(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    right_indptr: np.ndarray,
    right_indices: np.ndarray,
    right_data: np.ndarray,
    out: np.ndarray,
) -> None:
    at = np.uint64
    for i in range(len(out)):
        for p in range(at(indptr[i]), at(indptr[i + 1])):
            j, entry = indices[p], data[p]
            for q in range(at(right_indptr[j]), at(right_indptr[j + 1])):
                out[i, at(right_indices[q])] += entry * right_data[q]


@compiled
def there_and_back_in_pairs(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, V: np.ndarray
) -> np.ndarray:
    """X'X V, for two columns, whose scores stay in registers while a row is in cache."""
    out, at = np.zeros_like(V), np.uint64
    for i in range(len(indptr) - 1):
        stored, a, b = range(at(indptr[i]), at(indptr[i + 1])), 0.0, 0.0
        for p in stored:
            j, entry = at(indices[p]), data[p]
            a, b = a + entry * V[j, 0], b + entry * V[j, 1]
        for p in stored:
            j, entry = at(indices[p]), data[p]
            out[j, 0], out[j, 1] = out[j, 0] + entry * a, out[j, 1] + entry * b
    return out


@compiled
def products_at(
    indptr: np.ndarray, indices: np.ndarray, left: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    """The entries of left @ right.T at a sparse matrix's stored positions."""
    at = np.uint64
    for i in range(len(left)):
        last = indptr[i + 1] - 1
        for first in range(indptr[i], last + 1, 4):  # four share a short loop; the last repeats
            p, q = at(first), at(min(first + 1, last))
            r, s = at(min(first + 2, last)), at(min(first + 3, last))
            a, b, c, d = at(indices[p]), at(indices[q]), at(indices[r]), at(indices[s])
            w = x = y = z = out.dtype.type(0)
            for j in range(left.shape[1]):
                w, x = w + left[i, j] * right[a, j], x + left[i, j] * right[b, j]
                y, z = y + left[i, j] * right[c, j], z + left[i, j] * right[d, j]
            out[p], out[q], out[r], out[s] = w, x, y, z


@compiled
def chebyshev_of_four(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, degree: int, V: np.ndarray
) -> np.ndarray:
    """T_degree(A / 2) @ V, for four columns, whose sums stay in registers. Overwrites V."""
    previous, current, at = np.zeros_like(V), V, np.uint64
    for step in range(degree):
        flat, half = current.ravel(), 0.5 if step == 0 else 1.0
        for i in range(len(V)):
            a = b = c = d = 0.0
            for p in range(at(indptr[i]), at(indptr[i + 1])):
                j, entry = at(4) * at(indices[p]), data[p]
                a, b = a + entry * flat[j], b + entry * flat[j + at(1)]
                c, d = c + entry * flat[j + at(2)], d + entry * flat[j + at(3)]
            previous[i, 0], previous[i, 1] = half * a - previous[i, 0], half * b - previous[i, 1]
            previous[i, 2], previous[i, 3] = half * c - previous[i, 2], half * d - previous[i, 3]
        previous, current = current, previous
    return current
