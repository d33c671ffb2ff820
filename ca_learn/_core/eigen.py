"""Leading eigenpairs of a symmetric matrix or operator, by the cheapest exact route.

Eigenvectors are rows, here and everywhere: an operator maps rows V to V @ A.
"""

import math
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial

import numpy as np

from ca_learn._core.backend import (
    EPS,
    Array,
    beside,
    copy,
    count,
    double,
    eye,
    inverse_factor,
    like,
    namespace,
    on_device,
    on_gpu,
    precision,
    squared_norms,
    to_numpy,
    zeros,
)
from ca_learn._core.memory import require_square
from ca_learn._core.thin import outgrows_cache, threaded_product, wants_own_loops
from ca_learn._core.threads import serial_blas
from ca_learn._core.tridiagonal import by_recurrence, by_reflections

Operator = Callable[[Array], Array]
Eigenpairs = tuple[Array, Array]

# Costs are in flops of a large matrix product. A product with a few vectors is bound
# by memory traffic, and takes this many times what its flops suggest.
THIN_PRODUCT = 3
ONE_VECTOR = 15  # what each entry costs in a product with a single vector
# Up to this size a GPU solves the whole problem sooner than Lanczos launches its small steps.
_WHOLE_ON_GPU = 2048


def dense_cost(size: int, k: int) -> float:
    return min(_reflections_cost(size, k), _recurrence_cost(size, k))


def _reflections_cost(size: int, k: int) -> float:
    return min(3 + 40 * k / size, 15) * size**3 + 2000 * size**2


def _recurrence_cost(size: int, k: int) -> float:
    """While the matrix stays in cache, and with steps enough for a flat spectrum."""
    steps = 5 * k + 25
    if size > 1024 or 4 * steps > size:
        return math.inf
    return steps * (2e6 + ONE_VECTOR * size**2 / 2 + 60 * steps * size) + size**3


def matrix_product_cost(size: int) -> float:
    """Of each vector in a block, with a symmetric matrix that is written out."""
    return 2 * THIN_PRODUCT * size**2


def krylov_cost(size: int, k: int, product: float) -> float:
    """The cost on a typical spectrum, when one product with a vector costs `product`."""
    vectors = _typical_vectors(k)
    if max(vectors, 80) > size / 2:
        return math.inf
    return vectors * (product + _overhead(size, k))


def krylov_pays(size: int, k: int, product: float, alternative: float, reference: Array) -> bool:
    """A flat spectrum costs several times as much, so a narrow gain is not worth trying."""
    if size <= _WHOLE_ON_GPU and on_gpu(reference):
        return False
    return 1.4 * krylov_cost(size, k, product) < alternative


def _typical_vectors(k: int) -> float:
    return 2.5 * k + 8 * _block_width(k) + 15


def _block_width(k: int, most: int = 8) -> int:
    """Wider blocks need more products, and fewer passes over the matrix."""
    return min(max(k, 2), most)


def _overhead(size: int, k: int) -> float:
    """Each vector's share of a step's small operations, of orthogonalising, and of the tests."""
    return 1.6e7 / _block_width(k) + (16 * size + 1.5e4) * _typical_vectors(k)


def recurrence_pays(size: int, k: int, reference: Array) -> bool:
    """Then it beats block Lanczos too, as one vector needs the fewest products."""
    return not on_device(reference) and _recurrence_cost(size, k) < _reflections_cost(size, k)


def blocks_pay(size: int, k: int, reference: Array) -> bool:
    """Block Lanczos, on a symmetric matrix that is written out."""
    return krylov_pays(size, k, matrix_product_cost(size), dense_cost(size, k), reference)


def eigenpairs(matrix: Array, k: int | None = None, try_blocks: bool = True) -> Eigenpairs:
    """The k algebraically largest eigenvalues, descending, and their vectors."""
    size = matrix.shape[0]
    k = size if k is None else k
    if size == 0:
        return namespace(matrix).linalg.diagonal(matrix), matrix
    found = None
    if recurrence_pays(size, k, matrix):
        with serial_blas():
            found = by_recurrence(matrix, k)
    if not found and try_blocks and blocks_pay(size, k, matrix):
        found = _by_blocks(matrix, k)
    return found or _by_reduction(matrix, k)


def _by_blocks(matrix: Array, k: int) -> Eigenpairs | None:
    size = matrix.shape[0]
    budget = dense_cost(size, k) / (matrix_product_cost(size) + _overhead(size, k))
    compiled = outgrows_cache(matrix, size**2)
    apply = partial(threaded_product, A=matrix.T, compiled=compiled)
    with serial_blas():
        return krylov_eigenpairs(apply, size, k, matrix, budget, compiled=compiled)


def _by_reduction(matrix: Array, k: int) -> Eigenpairs:
    """Of the whole matrix to tridiagonal form, which always succeeds."""
    xp, size = namespace(matrix), matrix.shape[0]
    # NumPy's and SciPy's BLAS threads would spin against each other.
    few = size > 32 and 4 * k <= size and not on_device(matrix)
    with serial_blas() if 24 < size < (1500 if few else 500) else nullcontext():
        if few and (found := by_reflections(matrix, k)):
            return found
        values, vectors = xp.linalg.eigh(matrix)
    if not on_device(matrix):
        return values[: -k - 1 : -1].copy(), vectors.T[: -k - 1 : -1].copy()
    return copy(xp.flip(values)[:k]), copy(xp.flip(vectors.T, axis=0)[:k, :])


def operator_eigenpairs(
    apply: Operator, size: int, k: int, reference: Array, eps: float = EPS, widest: int = 8
) -> Eigenpairs:
    """`eigenpairs` of an operator, which is written out only if k is near its size."""
    if krylov_cost(size, k, 0) < math.inf:
        found = krylov_eigenpairs(apply, size, k, reference, 4 * size, eps, widest=widest)
        if found:
            return found
    require_square(size, 6, reference, "Ask for fewer components.")
    return eigenpairs(apply(double(eye(size, reference))), k)


def krylov_eigenpairs(
    apply: Operator,
    size: int,
    k: int,
    reference: Array,
    budget: float = math.inf,
    eps: float = EPS,
    compiled: bool = False,
    widest: int = 8,
) -> Eigenpairs | None:
    """Block Lanczos, to a residual tolerance; None if `budget` products won't suffice.

    `eps` is the precision of the operator's arithmetic. If it runs `compiled` loops, they are
    loaded anyway, and serve to orthogonalise too.
    """
    width = _block_width(k, 32 if on_device(reference) else widest)
    with_width = partial(
        _lanczos, apply, size, k, double(zeros(0, reference)), budget, eps, compiled
    )
    found = with_width(width)
    if found is None or k <= width:
        return found
    # A block sees at most `width` copies of an eigenvalue, so a tie that long may hide more.
    values = to_numpy(found[0])
    tied = (
        values[: k - width] - values[width - 1 : -1] <= 100 * _tolerance(values, eps)[: k - width]
    )
    if np.any(tied & (values[: k - width] - values[-1] > 100 * eps * abs(values[0]))):
        return with_width(k)
    return found


def _tolerance(values: Array, eps: float) -> Array:
    """The residual allowed to each pair: an eigenvalue's error is near its square."""
    xp = namespace(values)
    return max(1e-9, 20 * eps) * xp.abs(values) + 4 * eps * xp.max(xp.abs(values))


def orthonormal_rows(rows: Array) -> Array:
    """Each row depends on those before it only."""
    if not on_device(rows) and rows.size > 2**16:
        # Cholesky of the Gram matrix, twice, is as good as Householder's reflections while
        # the rows are far from dependent, and it runs on matrix products.
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            inverse = inverse_factor(gram := double(rows @ rows.T))
            condition = np.sum(inverse**2 * gram.diagonal())
            if condition * precision(rows) < 1e-3 and np.isfinite(gram).all():
                once = like(inverse, rows) @ rows
                return like(inverse_factor(double(once @ once.T)), rows) @ once
    return namespace(rows).linalg.qr(rows.T)[0].T


def _lanczos(
    apply: Operator,
    size: int,
    k: int,
    reference: Array,
    budget: float,
    eps: float,
    compiled: bool,
    width: int,
) -> Eigenpairs | None:
    """With full reorthogonalisation and thick restarts."""
    xp = namespace(reference)
    capacity = min(max(4 * k + 12 * width, 160), size - width)
    basis, projected = zeros((capacity, size), reference), zeros((capacity,) * 2, reference)
    # The answer does not depend on the start, so it need not follow `random_state`.
    noise = beside(np.random.default_rng(0).uniform(-1, 1, (width, size)), reference)
    block = orthonormal_rows(noise)
    used = coupled = products = 0
    next_test, first_test, last_test = min(2 * k + 2 * width, capacity), None, None
    # The last of many pairs is slow to start, so a budget that covers a flat spectrum waits longer.
    patience = max(budget / 4, 6 * k if budget > 3.5 * _typical_vectors(k) else 0)
    while products < budget:
        new = slice(used, used + width)
        basis[new, :] = block
        used, products = used + width, products + width
        image, known = double(apply(block)), basis[:used, :]

        # In exact arithmetic the image meets the last two blocks only.
        overlap = image @ known[coupled:, :].T
        projected[new, coupled:used] = overlap
        projected[coupled:used, new] = overlap.T
        coupled = new.start
        residual = image - overlap @ known[used - overlap.shape[1] :, :]
        # A trace of noise opens new directions when the space so far is invariant.
        trace = EPS * xp.max(xp.abs(overlap)) / math.sqrt(size) + 1e-150
        block = _normalise(residual + trace * xp.roll(noise, products, axis=1), known, compiled)

        full = used + width > capacity
        if products < next_test and not full:
            continue
        values, ritz = xp.linalg.eigh(projected[:used, :used])
        values, ritz = xp.flip(values), xp.flip(ritz.T, axis=0)
        errors = xp.sqrt(squared_norms(ritz[:k, new] @ (residual @ block.T)))
        excess = to_numpy(errors / (_tolerance(values, eps)[:k] + 1e-300))
        unconverged = k - count(excess <= 1)
        if unconverged == 0:
            return copy(values[:k]), copy(ritz[:k, :]) @ known
        test = products, math.log(excess.max())
        first_test = first_test or test
        overall, lately = (_least_needed(then or test, test) for then in (first_test, last_test))
        if products > patience and products + min(overall, lately) > budget:
            return None
        wait, last_test = min(lately, products / 4), test
        next_test = products + max(unconverged, min(products, capacity) // 16, int(wait))
        if full:
            used, coupled = (k + capacity - width) // 2 - width // 2, 0
            basis[:used, :] = copy(ritz[:used, :]) @ known
            projected = zeros((capacity,) * 2, reference)
            projected[:used, :used] = eye(used, reference) * values[:used]
    return None


def _least_needed(earlier: tuple[int, float], later: tuple[int, float]) -> float:
    """Half the products still needed at the rate between two tests, as that rate will rise.

    A test is the products so far, and the log of the error over its tolerance.
    """
    (then, before), (now, left) = earlier, later
    return left * (now - then) / max(2 * (before - left), 1e-9)


def _normalise(block: Array, known: Array, compiled: bool) -> Array:
    """Orthonormal rows that span `block`, orthogonal to the rows of `known`."""
    xp = namespace(block)
    compiled = compiled or wants_own_loops(known)
    for _ in range(4):
        along = threaded_product(threaded_product(block, known.T, compiled), known, compiled)
        block = (block - along) / xp.sqrt(squared_norms(block))[:, None]
        values, vectors = xp.linalg.eigh(block @ block.T)
        if (least := float(values[0])) < 1e-10:
            block = orthonormal_rows(block)
            continue
        block = (vectors / xp.sqrt(values)).T @ block
        if least > 1e-2:  # little was cancelled, so little was magnified
            break
    return block


def complete_rows(rows: Array, k: int) -> Array:
    """Extend orthonormal rows to k of them, in a way that depends on their span alone."""
    xp, (known, size) = namespace(rows), rows.shape
    if known >= k:
        return rows
    extra = beside(np.random.default_rng(0).uniform(-1, 1, (k - known, size)), rows)
    for _ in range(2):
        extra = orthonormal_rows(extra - (extra @ rows.T) @ rows)
    return xp.concat([rows, extra])


def positive_part(values: Array, vectors: Array) -> Eigenpairs:
    """The pairs whose value is above zero."""
    xp = namespace(values)
    kept = values > 0
    if count(kept) == values.shape[0]:
        return values, vectors
    return values[kept], xp.take(vectors, xp.nonzero(kept)[0], axis=0)


def polar(matrix: Array) -> Array:
    """The nearest matrix with orthonormal rows."""
    left, _, right = namespace(matrix).linalg.svd(matrix, full_matrices=False)
    return left @ right
