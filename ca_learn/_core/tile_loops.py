"""Matrix products that read their left side in place, a tile of the result at a time.

A tile, six rows by two vector registers, stays in twelve registers while the sum runs. Numba
vectorises only innermost loops, so `_tile_adder` spells the vectors out for LLVM. In NumPy:

    out[i : i + 6, j : j + width] += term(A[i : i + 6, :, None], B[:, j : j + width]).sum(axis=1)

Nothing is checked at the right edge: B and out must be a whole number of `TILE_BYTES` wide.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ca_learn._core.compiled import compiled
from ca_learn._core.thin import TILE_BYTES

TILE_ROWS = 6
_FUSED = ["contract"]  # lets a product and a sum be one instruction


def _tile_adder(factors: Callable[[Any, Any, Any], tuple[Any, Any]]) -> Any:
    """`factors(code, a, b)` gives the two vectors whose product is a term of the sum."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        (out, A, B, i, j), entry = arguments, signature.args[0].dtype
        lanes = 8 * TILE_BYTES // entry.bitwidth // 2
        vector = ir.VectorType(context.get_value_type(entry), lanes)
        out, A, B = (
            (kind, context.make_array(kind)(context, code, array))
            for kind, array in zip(signature.args, (out, A, B), strict=False)
        )

        def vector_at(array: Any, *index: Any) -> Any:
            address = cgutils.get_item_pointer(context, code, *array, index)
            return code.bitcast(address, vector.as_pointer())

        def spread(array: Any, *index: Any) -> Any:
            value = code.load(cgutils.get_item_pointer(context, code, *array, index))
            first = code.insert_element(vector(None), value, i.type(0))
            return code.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))

        height, depth = cgutils.unpack_tuple(code, A[1].shape)
        # Past the edge the first row repeats, and stores the same sums again.
        rows = [code.add(i, i.type(r)) for r in range(TILE_ROWS)]
        rows = [code.select(code.icmp_signed("<", row, height), row, i) for row in rows]
        columns = j, code.add(j, j.type(lanes))
        places = [vector_at(out, row, column) for row in rows for column in columns]
        sums = [cgutils.alloca_once_value(code, code.load(place, align=1)) for place in places]
        with cgutils.for_range(code, depth) as loop:
            right = [code.load(vector_at(B, loop.index, column), align=1) for column in columns]
            for r, row in enumerate(rows):
                left = spread(A, row, loop.index)
                for total, part in zip(sums[2 * r :], right, strict=False):
                    term = code.fmul(*factors(code, left, part), flags=_FUSED)
                    code.store(code.fadd(code.load(total), term, flags=_FUSED), total)
        for total, place in zip(sums, places, strict=True):
            code.store(code.load(total), place, align=1)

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
