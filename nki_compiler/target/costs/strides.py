"""The cost of strided operands on the compute engines."""

from __future__ import annotations

from nki_compiler.target.costs.parameters import Parameters
from nki_compiler.target.forms import Access

_CYCLES_PER_SECTOR = 2


def innermost_stride(access: Access) -> int:
    """The distance between successive elements of an operand, in elements."""
    return abs(access.free_dims[-1][0]) if access.free_dims else 1


def stride_slowdown(access: Access, table: Parameters) -> float:
    """The factor by which an operand's stride slows an instruction: 1, rising to 2 at one element in each sector."""
    sectors_per_element = min(1, innermost_stride(access) * access.dtype.size / table.sector_bytes)
    return max(1, _CYCLES_PER_SECTOR * sectors_per_element)
