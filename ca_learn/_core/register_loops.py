"""Vector registers for compiled loops, spelled out for LLVM.

Numba vectorises only innermost loops, and keeps their sums in memory. These sums stay in
registers while an outer loop runs.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from ca_learn._core.thin import REGISTER_BYTES

_FUSED = ["contract"]  # lets a product and a sum be one instruction


class Registers:
    """Writes the code of an intrinsic whose first argument is an array of the entries' type."""

    def __init__(self, context: Any, code: Any, signature: Any, arguments: Sequence[Any]) -> None:
        entry = signature.args[0].dtype
        self.context, self.code, self.lanes = context, code, 8 * REGISTER_BYTES // entry.bitwidth
        self.vector = ir.VectorType(context.get_value_type(entry), self.lanes)
        self._kinds = dict(zip(arguments, signature.args, strict=True))

    def _opened(self, array: Any) -> Any:
        return self.context.make_array(self._kinds[array])(self.context, self.code, array)

    def _address(self, array: Any, index: Sequence[Any]) -> Any:
        kind, opened = self._kinds[array], self._opened(array)
        return cgutils.get_item_pointer(self.context, self.code, kind, opened, index)

    def _vector_at(self, array: Any, index: Sequence[Any]) -> Any:
        return self.code.bitcast(self._address(array, index), self.vector.as_pointer())

    def shape(self, array: Any) -> Any:
        return cgutils.unpack_tuple(self.code, self._opened(array).shape)

    def entry(self, array: Any, *index: Any) -> Any:
        return self.code.load(self._address(array, index))

    def spread(self, array: Any, *index: Any) -> Any:
        """One entry in every lane."""
        zeros = ir.VectorType(cgutils.int32_t, self.lanes)(None)
        first = self.code.insert_element(
            self.vector(None), self.entry(array, *index), cgutils.int32_t(0)
        )
        return self.code.shuffle_vector(first, first, zeros)

    def load(self, array: Any, *index: Any) -> Any:
        """The entries from this one on."""
        return self.code.load(self._vector_at(array, index), align=1)

    def start_sum(self, vector: Any) -> Any:
        return cgutils.alloca_once_value(self.code, vector)

    def add(self, total: Any, term: Any) -> None:
        self.code.store(self.code.fadd(self.code.load(total), term, flags=_FUSED), total)

    def add_product(self, total: Any, a: Any, b: Any) -> None:
        self.add(total, self.code.fmul(a, b, flags=_FUSED))

    def store(self, total: Any, array: Any, *index: Any) -> None:
        self.code.store(self.code.load(total), self._vector_at(array, index), align=1)
