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

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import product

import numpy as np

from nki_compiler.backends.semantics.state import Array
from nki_compiler.target.devices import MX_LANES, QUADRANT

EXACT_MATMULS = ContextVar("exact_matmuls", default=False)
"""Whether the semantics of matmuls use `systolic_product`, and not BLAS."""

_SUM_BITS, _TERM_BITS = 24, 11
_DROPPED_BITS = _SUM_BITS - _TERM_BITS

_TOP_EXPONENT = 56
"""Each factor is scaled to lie under 2**56, so that no sum overflows float32."""
_MAX_RANGE = 176
"""The most binades that the two factors may span together, if no bit of a term is to underflow float32."""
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
    left, right = _in_chains(stationary), _in_chains(moving)
    if _significant_bits(left) + _significant_bits(right) > _SUM_BITS:
        # How a device multiplies full float32 values is not known. These sums are in float64, in a fixed order.
        return _to_float32(_joined(_chain_sums(left.astype(np.float64), right.astype(np.float64))))
    (left_low, left_top), (right_low, right_top) = _exponent_range(left), _exponent_range(right)
    if left_top - left_low + right_top - right_low > _MAX_RANGE:
        return _to_float32(_product_in_float64(left.astype(np.float64), right.astype(np.float64)))
    left_shift, right_shift = _TOP_EXPONENT - int(left_top), _TOP_EXPONENT - int(right_top)
    total, shift = _product_in_float32(_scaled(left, left_shift), _scaled(right, right_shift))
    return _scaled(total, shift - left_shift - right_shift)


def _to_float32(values: Array) -> Array:
    """Round a result. Every NaN gets the same bits, because the sign of a new NaN depends on the processor."""
    return np.where(np.isnan(values), np.float32(np.nan), values.astype(np.float32))


def _significant_bits(values: Array) -> int:
    """The most significant bits that any finite value has."""
    fraction_bits, bits = np.finfo(values.dtype).nmant, values.view(f"u{values.itemsize}")
    finite = np.isfinite(values)
    used = int(np.bitwise_or.reduce(bits if finite.all() else bits[finite], axis=None)) | 1 << fraction_bits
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


def _exponent_range(values: Array) -> tuple[float, float]:
    """The exponents of the smallest and the largest magnitude but zero. The range is endless if one is not finite."""
    magnitudes = np.abs(values)
    largest = magnitudes.max()
    if not np.isfinite(largest):
        return -np.inf, np.inf
    smallest = magnitudes.min() or magnitudes.min(where=magnitudes > 0, initial=largest)
    return int(np.frexp(smallest)[1]), int(np.frexp(largest)[1])


def _product_in_float32(left: Array, right: Array) -> tuple[Array, int]:
    """The product of factors whose terms are all exact in float32, and the exponent by which it must be scaled.

    No result depends on how NumPy or BLAS orders or fuses operations, because each product is exact, and BLAS sums
    only two of them.
    """
    chains, steps, lanes, rows = left.shape
    if lanes == 1:
        return _joined(_chain_sums(left, right)), 0
    columns, pairs = right.shape[3], lanes // 2
    left = np.ascontiguousarray(left.reshape(chains, steps, pairs, 2, rows).transpose(0, 1, 2, 4, 3))
    right = right.reshape(chains, steps, pairs, 2, columns)
    batch = min(max(_CACHED_BYTES // (pairs * rows * columns * left.itemsize), 1), steps)
    sums = np.zeros((chains, rows, columns), np.float32)
    terms, scratch = np.empty((2, batch, pairs, rows, columns), np.float32)
    for chain, start in product(range(chains), range(0, steps, batch)):
        part, count = (chain, slice(start, start + batch)), min(batch, steps - start)
        values = _shorten(np.matmul(left[part], right[part], out=terms[:count]), scratch[:count])[:, 0]
        if pairs == 2:
            _shorten(np.add(values, terms[:count, 1], out=values), scratch[:count, 0])
        for term in values:
            sums[chain] += term
    return _joined(list(sums)), _DROPPED_BITS * pairs


def _chain_sums(left: Array, right: Array) -> list[Array]:
    """The sum of each chain's products, added one step after another in the factors' dtype."""
    return [np.einsum("kjm,kjn->mn", one, other) for one, other in zip(left, right)]


def _shorten(values: Array, scratch: Array) -> Array:
    """Round float32 values to 11 bits, ties to even, and divide them by 2**13, in place.

    This is a form of Veltkamp's splitting: in `x - x / 2**13`, float32 has room for only 11 bits of the second term.
    """
    values -= np.multiply(values, np.float32(1 - 2.0**-_DROPPED_BITS), out=scratch)
    return values


def _joined(sums: list[Array], bits: int | None = None) -> Array:
    """Add the chains' sums pairwise, and round each result to `bits` if that is given."""
    while len(sums) > 1:
        pairs = [first + second for first, second in zip(sums[::2], sums[1::2])]
        sums = [*(pairs if bits is None else (_rounded(each, bits) for each in pairs)), *sums[2 * len(pairs) :]]
    return sums[0]


def _product_in_float64(left: Array, right: Array) -> Array:
    """The same product by a slower method, which takes any exponents, infinities and NaN."""
    sums = []
    for chain_left, chain_right in zip(left, right):
        total = np.zeros((left.shape[3], right.shape[3]))
        for one, other in zip(chain_left, chain_right):
            total = _rounded(total + _joined(list(one[:, :, None] * other[:, None, :]), _TERM_BITS), _SUM_BITS)
        sums.append(total)
    return _joined(sums, _SUM_BITS)


def _rounded(values: Array, bits: int) -> Array:
    fraction, exponent = np.frexp(values)
    rounded: Array = np.ldexp(np.rint(fraction * 2.0**bits), exponent - bits)
    return rounded
