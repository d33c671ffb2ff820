"""Matrix products that read their left side in place, a tile of the result at a time.

A tile, six rows by two vector registers, stays in twelve registers while the sum runs. In NumPy:

    out[i : i + 6, j : j + width] += term(A[i : i + 6, :, None], B[:, j : j + width]).sum(axis=1)

Nothing is checked at the right edge: B and out must be a whole number of `TILE_BYTES` wide.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ca_learn._core.compiled import compiled
from ca_learn._core.register_loops import Registers
from ca_learn._core.thin import TILE_BYTES

TILE_ROWS = 6


def _tile_adder(factors: Callable[[Any, Any, Any], tuple[Any, Any]]) -> Any:
    """`factors(code, a, b)` gives the two vectors whose product is a term of the sum."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        (out, A, B, i, j), registers = arguments, Registers(context, code, signature, arguments)
        height, depth = registers.shape(A)
        # Past the edge the first row repeats, and stores the same sums again.
        rows = [code.add(i, i.type(r)) for r in range(TILE_ROWS)]
        rows = [code.select(code.icmp_signed("<", row, height), row, i) for row in rows]
        columns = j, code.add(j, j.type(registers.lanes))
        places = [(out, row, column) for row in rows for column in columns]
        sums = [registers.start_sum(registers.load(*place)) for place in places]
        with cgutils.for_range(code, depth) as loop:
            right = [registers.load(B, loop.index, column) for column in columns]
            for r, row in enumerate(rows):
                left = registers.spread(A, row, loop.index)
                for total, part in zip(sums[2 * r :], right, strict=False):
                    registers.add_product(total, *factors(code, left, part))
        for total, place in zip(sums, places, strict=True):
            registers.store(total, *place)

    @intrinsic
    def add_tile(_: Any, out: Any, A: Any, B: Any, i: Any, j: Any) -> Any:
        if out.dtype == A.dtype == B.dtype and out.layout == B.layout == "C":
            return types.void(out, A, B, types.intp, types.intp), generate
        return None

    return add_tile


_add_products = _tile_adder(lambda code, a, b: (a, b))
_add_squares = _tile_adder(lambda code, a, b: (code.fsub(a, b),) * 2)


@compiled
def add_product(out: np.ndarray, A: np.ndarray, B: np.ndarray) -> None:
    """out += A B."""
    for i in range(0, len(A), TILE_ROWS):
        for j in range(0, B.shape[1], TILE_BYTES // B.itemsize):
            _add_products(out, A, B, i, j)


@compiled
def add_squared_distances(out: np.ndarray, A: np.ndarray, B: np.ndarray) -> None:
    """From each row of A to each column of B, by plain differences."""
    for i in range(0, len(A), TILE_ROWS):
        for j in range(0, B.shape[1], TILE_BYTES // B.itemsize):
            _add_squares(out, A, B, i, j)
