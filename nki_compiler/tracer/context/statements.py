"""Finds the `while` statement that tests a register, which the parser front end turns into a device loop."""

import ast
import linecache
from collections.abc import Iterable
from functools import lru_cache
from types import FrameType


def while_statement(frame: FrameType) -> int | None:
    """Return the first line of the statement whose condition a frame is testing, if it can be a device loop.

    It can if it is a `while` without a `break`, and its condition is just a variable, an attribute or an item.
    """
    return _while_statements("".join(linecache.getlines(frame.f_code.co_filename))).get(frame.f_lineno)


@lru_cache(maxsize=16)
def _while_statements(source: str) -> dict[int, int]:
    try:
        loops = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.While)]
    except SyntaxError:  # The file has changed since it was imported.
        return {}
    return {
        line: loop.lineno
        for loop in loops
        if isinstance(loop.test, ast.Name | ast.Attribute | ast.Subscript) and not _has_break(loop.body)
        for line in (loop.lineno, loop.test.lineno)
    }


def _has_break(nodes: Iterable[ast.AST]) -> bool:
    """Whether the body of a loop has a `break` that leaves it, and not only a loop inside it."""
    return any(
        isinstance(node, ast.Break)
        or _has_break(node.orelse if isinstance(node, ast.For | ast.While) else ast.iter_child_nodes(node))
        for node in nodes
    )
