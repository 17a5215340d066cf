"""Finds the Python syntax in a kernel that the vendor's parser front end refuses.

The parser reads every function that a kernel refers to, whether it runs or not, so this check reads the source too.
"""

import ast
import inspect
import linecache
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from nki_compiler.diagnostics import Site, diagnose, report
from nki_compiler.tracer.context.sites import is_user_code, span_site

_Located = ast.expr | ast.stmt | ast.arg | ast.keyword
_AS_LOOP = "build the result in a `for` loop"
_AS_BRANCH = "test the condition with `if` or `assert`"
_AT_MODULE_LEVEL = "move the import to the top of the file"
_REFUSED: dict[type[ast.AST], tuple[str, str]] = {
    ast.ListComp: ("a list comprehension", _AS_LOOP),
    ast.GeneratorExp: ("a generator expression", _AS_LOOP),
    ast.Yield: ("`yield`", "collect the values in a list, and return it"),
    ast.Lambda: ("`lambda`", "define the function with `def`"),
    ast.Try: ("`try`", _AS_BRANCH),
    ast.Raise: ("`raise`", _AS_BRANCH),
    ast.Import: ("`import` inside a function", _AT_MODULE_LEVEL),
    ast.ImportFrom: ("`import` inside a function", _AT_MODULE_LEVEL),
}
"""The description and the help for each kind of node that is refused wherever it stands."""
_WEAKLY_REPORTED = (ast.Lambda, ast.Import, ast.ImportFrom, ast.Starred)
"""The kinds of node for which the evidence is weak, so that they give a warning."""


def check_parser_subset(kernel: Callable[..., Any]) -> None:
    """Report refused syntax in a kernel, and in the user's functions that it reaches through global names."""
    pending, seen = [kernel], set()
    while pending:
        function = inspect.unwrap(pending.pop())
        if not isinstance(function, FunctionType) or function in seen or not is_user_code(code := function.__code__):
            continue
        seen.add(function)
        source = "".join(linecache.getlines(code.co_filename))
        if (definition := _definitions(source).get((code.co_name, code.co_firstlineno))) is None:
            continue
        nodes = [node for statement in definition.body for node in ast.walk(statement)]
        for node, what, help in _refused_syntax(definition, nodes):
            rule = "parser-reported-syntax" if isinstance(node, _WEAKLY_REPORTED) else "parser-syntax"
            report(diagnose(rule, _site(code, node), f"the parser front end does not accept {what}", help=help))
        captured = (node for node in nodes if isinstance(node, ast.Name) and node.id in code.co_freevars)
        if (first := next(captured, None)) is not None:
            message = f"the parser front end may not find `{first.id}`, which belongs to an enclosing function"
            report(diagnose("parser-closure", _site(code, first), message))
        local = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        names = dict.fromkeys(node.id for node in nodes if isinstance(node, ast.Name) and node.id not in local)
        pending += [value for name in names if callable(value := function.__globals__.get(name))]


def _site(code: CodeType, node: _Located) -> Site:
    return span_site(code, (node.lineno, node.end_lineno, node.col_offset, node.end_col_offset))


@lru_cache(maxsize=64)
def _definitions(source: str) -> dict[tuple[str, int], ast.FunctionDef]:
    """The functions of a file, by their name and first line, which is that of the first decorator."""
    try:
        functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    except SyntaxError:  # The file has changed since it was imported.
        return {}
    return {(node.name, (node.decorator_list[0] if node.decorator_list else node).lineno): node for node in functions}


def _refused_syntax(definition: ast.FunctionDef, nodes: list[ast.AST]) -> Iterator[tuple[_Located, str, str]]:
    """Each refused node of a function, with its description and its help. `nodes` are all those of the body."""
    if (parameters := definition.args.kwonlyargs) and not definition.args.vararg:
        yield parameters[0], f"the bare `*` before the parameter `{parameters[0].arg}`", "remove the `*`"
    inner_functions = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    for node in nodes:
        if isinstance(node, ast.expr | ast.stmt) and type(node) in _REFUSED:
            yield node, *_REFUSED[type(node)]
        elif isinstance(node, ast.Starred) and isinstance(node.ctx, ast.Load):
            yield node, "expansion with `*`", "write out each element"
        elif isinstance(node, ast.keyword) and node.arg is None:
            yield node, "expansion with `**`", "write out each keyword argument"
        elif isinstance(node, ast.For) and isinstance(node.target, ast.Tuple | ast.List):
            yield node.target, "a `for` target that unpacks", "loop over one name, and index it in the body"
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in inner_functions:
            help = "move the function to the top level of the file, and pass it the variables that it uses"
            yield node, f"a call of the inner function `{node.func.id}`", help
