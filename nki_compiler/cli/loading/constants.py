"""Finds the module-level constants in a file's syntax tree, and overrides them for a sweep."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Mapping

from nki_compiler.cli.errors import CommandError

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def assignment_lines(tree: ast.Module) -> dict[str, list[int]]:
    """The lines that assign to each global name, in any branch, and in functions that declare it `global`."""
    lines: dict[str, list[int]] = {}
    for block, declared in _blocks(tree.body, None):
        for statement in block:
            for name in _assigned(statement):
                if declared is None or name in declared:
                    lines.setdefault(name, []).append(statement.lineno)
    return {name: sorted(found) for name, found in lines.items()}


def override(tree: ast.Module, expressions: Mapping[str, str]) -> None:
    """Make every binding of these globals give the expression's value, so that values derived from them change too."""
    for block, declared in list(_blocks(tree.body, None)):
        names = [name for name in expressions if declared is None or name in declared]
        statements = []
        for statement in block:
            bound = _assigned(statement) | _imported(statement, names)
            overrides = [_assignment(name, expressions[name], statement) for name in names if name in bound]
            match statement:
                case ast.Assign(targets=[ast.Name()]) | ast.AnnAssign() | ast.AugAssign() if overrides:
                    statements += overrides  # the old value may not even be computable here
                    continue
                case ast.For() | ast.With():
                    statement.body[:0] = overrides
            statements += [statement, *overrides]
        block[:] = statements


def _blocks(
    block: list[ast.stmt], declared: Collection[str] | None
) -> Iterator[tuple[list[ast.stmt], Collection[str] | None]]:
    """Yield a block and those nested in it, each with the names that are global there. None stands for all names."""
    yield block, declared
    for statement in block:
        inner = declared
        if isinstance(statement, _SCOPES):
            inner = {name for each in statement.body if isinstance(each, ast.Global) for name in each.names}
        for node in (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
            for field in ("body", "orelse", "finalbody"):
                if nested := getattr(node, field, None):
                    yield from _blocks(nested, inner)


def _assigned(statement: ast.stmt) -> set[str]:
    targets: list[ast.expr] = []
    match statement:
        case ast.Assign():
            targets = statement.targets
        case ast.AugAssign() | ast.For() | ast.AnnAssign(value=ast.expr()):
            targets = [statement.target]
        case ast.With():
            targets = [item.optional_vars for item in statement.items if item.optional_vars]
    nodes = (node for target in targets for node in ast.walk(target))
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def _imported(statement: ast.stmt, candidates: Collection[str]) -> set[str]:
    """The names that an import binds. `import *` may bind any of the candidates."""
    if not isinstance(statement, ast.ImportFrom):
        return set()
    names = {alias.asname or alias.name for alias in statement.names}
    return set(candidates) if "*" in names else names


def _assignment(name: str, expression: str, place: ast.stmt) -> ast.stmt:
    try:
        statement = ast.Assign([ast.Name(name, ast.Store())], ast.parse(expression, mode="eval").body)
    except (SyntaxError, ValueError):
        raise CommandError("bad-argument", f"`{name}={expression}` is not a Python expression") from None
    for node in ast.walk(statement):
        ast.copy_location(node, place)
    return statement
