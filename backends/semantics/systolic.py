"""Matrix products with the Tensor engine's own order of rounding, for the "exact" backend.

Each partition gives one term of a dot product. The terms are summed in chains, in order and with a rounding to 24 bits
at each step, and the chains' sums are joined pairwise. Only the result has the exponent range of float32.

| Mode         | The term of a partition                                   | A chain                                 |
|--------------|-----------------------------------------------------------|-----------------------------------------|
| plain        | the exact product                                         | the 32 partitions of a quadrant         |
| `double_row` | the sum of 2 products, rounded to 11 bits                 | the same                                |
| MX           | the sum of 2 such sums, rounded to 11 bits, times scales  | every second block of 8 in a quadrant   |

The rule was measured on trn3 by the project jiayi-wang98/MMA-Sim-TPU-Trainium.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import product

import numpy as np

from nki_compiler.backends.semantics.state import Array
from nki_compiler.target.devices import MX_LANES, QUADRANT

EXACT_MATMULS = ContextVar("exact_matmuls", default=False)
"""Whether the semantics of matmuls use `systolic_product`, and not BLAS."""

_SUM_BITS, _TERM_BITS = 24, 11
_FLOAT64_BITS = 53

_TOP_EXPONENT = 56
"""Each factor is scaled to lie under 2**56, so that no sum overflows float32."""
_MAX_RANGE = 176
"""The most binades that the two factors may span together, if no bit of a term is to underflow float32."""
_SMALLEST_FACTOR = 2.0**-51
"""No bit of the product of two scaled values underflows float32 if both are at least this large."""
_FLOAT64_SHIFT = 600
"""In float64 a chain's sum starts scaled up by 2**600, so that it cannot underflow as each rounding scales it down."""
_CACHED_BYTES = 1 << 18
"""Terms are computed in blocks of about this size, so that they stay in the processor's cache."""


@contextmanager
def exact_matmuls(enabled: bool = True) -> Iterator[None]:
    """Choose whether matmuls are rounded as the Tensor engine does it, inside the block."""
    token = EXACT_MATMULS.set(enabled)
    try:
        yield
    finally:
        EXACT_MATMULS.reset(token)


def systolic_product(stationary: Array, moving: Array) -> Array:
    """The float32 product of two factors of shape (partitions, lanes, columns), contracted over partitions and lanes.

    A partition has 1 lane, 2 under `double_row` and 4 under MX. The factors are float32, or float64 under MX.
    """
    rows, columns = stationary.shape[2], moving.shape[2]
    if rows > columns:
        return np.ascontiguousarray(systolic_product(moving, stationary).T)
    if columns == 1:  # NumPy sums in order only along an axis that is not the innermost.
        return systolic_product(stationary, moving.repeat(2, axis=2))[:, :1]
    if not (np.isfinite(stationary).all() and np.isfinite(moving).all()):
        return _product_with_nonfinite_values(stationary, moving)
    left, right = _in_chains(stationary), _in_chains(moving)
    if _significant_bits(left) + _significant_bits(right) > _SUM_BITS:
        # How a device multiplies full float32 values is not known. These sums are in float64, in a fixed order.
        return _joined(_chain_sums(left.astype(np.float64), right.astype(np.float64))).astype(np.float32)
    (left_low, left_top), (right_low, right_top) = _exponent_range(left), _exponent_range(right)
    if left_top - left_low + right_top - right_low > _MAX_RANGE:
        return _product_from_bounds(left, right) if left.shape[2] == 1 else _product_in_float64(left, right)
    left_shift, right_shift = _TOP_EXPONENT - left_top, _TOP_EXPONENT - right_top
    left, right = _scaled(left, left_shift), _scaled(right, right_shift)
    sums, shift = (_chain_sums(left, right), 0) if left.shape[2] == 1 else _rounded_chain_sums(left, right)
    return _scaled(_joined(sums), shift - left_shift - right_shift)


def _product_with_nonfinite_values(stationary: Array, moving: Array) -> Array:
    """A result with an infinite or NaN term depends only on the signs of the finite values, and on no order of sums.

    Every NaN gets the same bits, because the sign of a new NaN depends on the processor.
    """
    factors = [(factor, np.isfinite(factor)) for factor in (stationary, moving)]
    finite = systolic_product(*(np.where(is_finite, factor, 0) for factor, is_finite in factors))
    left, right = (np.where(is_finite, np.sign(factor), factor).astype(np.float32) for factor, is_finite in factors)
    signs = np.tensordot(left, right, axes=((0, 1), (0, 1)))
    return np.where(np.isfinite(signs), finite, np.where(np.isnan(signs), np.float32(np.nan), signs))


def _significant_bits(values: Array) -> int:
    """The most significant bits that any value has."""
    fraction_bits, bits = np.finfo(values.dtype).nmant, values.view(f"u{values.itemsize}")
    used = int(np.bitwise_or.reduce(bits, axis=None)) | 1 << fraction_bits
    return int(fraction_bits) + 2 - (used & -used).bit_length()


def _scaled(values: Array, exponent: int) -> Array:
    """`values * 2**exponent` in float32, with at most one rounding."""
    return np.multiply(values, 2.0**exponent, dtype=np.float64).astype(np.float32)


def _in_chains(values: Array) -> Array:
    """Arrange a factor as (chains, steps, lanes, columns). Partitions that it lacks in a quadrant hold zeros."""
    partitions, lanes, columns = values.shape
    if partitions > QUADRANT or lanes == MX_LANES:
        if missing := -partitions % QUADRANT:
            values = np.concatenate([values, np.zeros((missing, lanes, columns), values.dtype)])
        partitions = QUADRANT
    if lanes == MX_LANES:
        values, partitions = values.reshape(-1, 2, 2, QUADRANT // 4, lanes, columns).swapaxes(1, 2), QUADRANT // 2
    return np.ascontiguousarray(values).reshape(-1, partitions, lanes, columns)


def _exponent_range(values: Array) -> tuple[int, int]:
    """The exponents of the smallest and the largest magnitude but zero."""
    magnitudes = np.abs(values)
    largest = magnitudes.max()
    smallest = magnitudes.min() or magnitudes.min(where=magnitudes > 0, initial=largest)
    return int(np.frexp(smallest)[1]), int(np.frexp(largest)[1])


def _product_from_bounds(left: Array, right: Array) -> Array:
    """The product of one-lane factors whose exponents span too much for float32, by interval arithmetic in float32.

    Values far below the largest of their column are flushed to zero. Each term is then followed by a bound on the
    error of that, which one pass subtracts and another adds. Rounding is monotonic, so the two passes enclose the true
    result, and give its bits wherever they agree. Only the other results are computed in float64.
    """
    (left_kept, left_unit), (right_kept, right_unit) = _normalized_columns(left), _normalized_columns(right)
    error = (left != 0) * np.float32(_SMALLEST_FACTOR * 2.0**_TOP_EXPONENT)
    right_terms, unit = np.concatenate([right_kept, right != 0], axis=2), np.outer(left_unit, right_unit)
    lower, upper = (
        (_joined(_chain_sums(np.concatenate([left_kept, bound], axis=2), right_terms)) * unit).astype(np.float32)
        for bound in (-error, error)
    )
    undecided = lower.view(np.uint32) != upper.view(np.uint32)
    if undecided.any():
        rows, columns = undecided.any(axis=1), undecided.any(axis=0)
        lower[np.ix_(rows, columns)] = _product_in_float64(left.compress(rows, 3), right.compress(columns, 3))
    result: Array = lower
    return result


def _normalized_columns(values: Array) -> tuple[Array, Array]:
    """Scale each column to just under 2**56 and flush its tiny values to zero. Also returns each column's divisor."""
    magnitudes = np.abs(values)
    unit = np.ldexp(1.0, np.frexp(magnitudes.max(axis=(0, 1, 2)))[1] - _TOP_EXPONENT)
    return (values * (magnitudes >= _SMALLEST_FACTOR * unit) / unit).astype(np.float32), unit


def _product_in_float64(left: Array, right: Array) -> Array:
    """The product of factors whose exponents span too much for float32. Each sum is rounded to 24 bits explicitly."""
    steps, dropped = left.shape[1], _FLOAT64_BITS - _SUM_BITS
    left = left * 2.0 ** (_FLOAT64_SHIFT - dropped * np.arange(steps)).reshape(steps, 1, 1)
    right, blocks = right.astype(np.float64), []
    height = max(_CACHED_BYTES // right[0, 0].nbytes, 1)
    for start in range(0, left.shape[3], height):
        sums, shift = _rounded_chain_sums(left[..., start : start + height], right)
        total = _joined(sums, lambda one, other: _shorten(one + other, _SUM_BITS) * 2.0**dropped)
        blocks.append(_scaled(total, shift + dropped * steps - _FLOAT64_SHIFT))
    return np.concatenate(blocks)


def _chain_sums(left: Array, right: Array) -> list[Array]:
    """The sum of each chain's products, added one step after another in the factors' dtype."""
    return [np.einsum("kjm,kjn->mn", one, other) for one, other in zip(left, right)]


def _rounded_chain_sums(left: Array, right: Array) -> tuple[list[Array], int]:
    """The sum of each chain's rounded terms, and the exponent by which the rounding of the terms has scaled it down.

    In float64 each sum is rounded too, which scales it down further: `left` must follow that from step to step.
    No result depends on how NumPy or BLAS orders or fuses operations, because each product is exact, and BLAS sums
    only two of them.
    """
    (chains, steps, lanes, rows), columns = left.shape, right.shape[3]
    pairs, is_float64 = lanes // 2, left.dtype == np.float64
    groups = (chains, steps, max(pairs, 1), min(lanes, 2), -1)
    left, right = np.ascontiguousarray(left.reshape(groups).swapaxes(3, 4)), right.reshape(groups)
    batch = min(max(_CACHED_BYTES // (groups[2] * rows * columns * left.itemsize), 1), steps)
    sums = np.zeros((chains, rows, columns), left.dtype)
    terms, scratch = np.empty((2, batch, groups[2], rows, columns), left.dtype)
    for chain, start in product(range(chains), range(0, steps, batch)):
        part, count = (chain, slice(start, start + batch)), min(batch, steps - start)
        if pairs:
            _shorten(np.matmul(left[part], right[part], out=terms[:count]), _TERM_BITS, scratch[:count])
        else:
            np.einsum("...mk,...kn->...mn", left[part], right[part], out=terms[:count])
        values = terms[:count, 0]
        if pairs == 2:
            _shorten(np.add(values, terms[:count, 1], out=values), _TERM_BITS, scratch[:count, 0])
        for term in values:
            sums[chain] += term
            if is_float64:
                _shorten(sums[chain], _SUM_BITS, term)
    return list(sums), _dropped_bits(left, _TERM_BITS) * pairs


def _dropped_bits(values: Array, bits: int) -> int:
    return (_FLOAT64_BITS if values.dtype == np.float64 else _SUM_BITS) - bits


def _shorten(values: Array, bits: int, scratch: Array | None = None) -> Array:
    """Round values to `bits` significant bits, ties to even, and divide them by 2**(the bits dropped), in place.

    This is a form of Veltkamp's splitting: in `x - x / 2**dropped`, there is room for only `bits` of the second term.
    """
    values -= np.multiply(values, 1 - 2.0 ** -_dropped_bits(values, bits), out=scratch)
    return values


def _joined(sums: list[Array], add: Callable[[Array, Array], Array] = np.add) -> Array:
    """Add the chains' sums pairwise."""
    while len(sums) > 1:
        pairs = list(map(add, sums[::2], sums[1::2]))
        sums = [*pairs, *sums[2 * len(pairs) :]]
    return sums[0]
