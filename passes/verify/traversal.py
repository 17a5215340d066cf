"""Selects ops by their class."""

from collections.abc import Collection, Iterable
from typing import TypeVar, cast

from xdsl.ir import Operation

OpT = TypeVar("OpT", bound=Operation)


def ops_of_type(ops: Iterable[Operation], classes: Collection[type[OpT]]) -> list[OpT]:
    """The ops whose class is exactly one of `classes`. This is much faster than `isinstance` on xDSL's ops."""
    return cast("list[OpT]", [op for op in ops if type(op) in classes])
