"""Finds a case's kernel among the globals of its file, and binds the case's arguments to its parameters."""

from __future__ import annotations

import inspect
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from nki_compiler.api.kernel import Kernel, jit
from nki_compiler.cli.building.units import Arguments
from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.cases.evaluation import evaluate, value_of
from nki_compiler.cli.errors import CommandError, did_you_mean, exception_summary
from nki_compiler.diagnostics import UNKNOWN_SITE
from nki_compiler.diagnostics.text import short_path
from nki_compiler.tracer import definition_site
from nki_compiler.tracer.arguments import bind, name_of

_Parameter = inspect.Parameter
_VARIADIC = (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)
_VARIABLE = re.compile(r"\b\w+\b(?!\s*=[^=])")  # a word that is not the keyword of an argument


def kernels_in(names: Mapping[str, Any], case: Case) -> dict[str, Kernel]:
    """The kernels that the file defines, or if there are none, those that it imports."""
    kernels = {name: value for name, value in names.items() if issubclass(type(value), Kernel)}
    own = {name: kernel for name, kernel in kernels.items() if kernel_id(kernel)[0] == str(case.file)}
    return own or kernels


def kernel_id(kernel: Kernel) -> tuple[str, int]:
    """Identify a kernel by the file and first line of its function. All kernels from one factory share them."""
    function = inspect.unwrap(getattr(kernel.function, "func", kernel.function))
    code = getattr(function, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else ("", 0)


def find_kernels(names: Mapping[str, Any], case: Case) -> list[Kernel]:
    """Find the kernel that the case names. If it names none, find the kernels that accept its arguments."""
    kernels = kernels_in(names, case)
    if case.kernel is not None:
        return [_named_kernel(case.kernel, _with_sweep_values(names, case), case)]
    if not kernels:
        help = "mark one with @nki.jit, or name a function or a factory's call, as in FILE:make_kernel(128)"
        raise CommandError(
            "unknown-kernel", f"{short_path(case.file)} has no kernel at its top level", case.site, help=help
        )
    distinct = list({id(kernel): kernel for kernel in kernels.values()}.values())
    given = (case.args or {}).keys()
    accepting = [kernel for kernel in distinct if not _unknown_parameters(kernel, given)]
    found = (
        [kernel for kernel in accepting if not missing_parameters(kernel, {*given, *case.point})]
        or accepting
        or distinct
    )
    if len(found) > 1 and not accepting:
        raise ambiguous_kernel_error(case, list(kernels), f", and none takes {', '.join(given)}")
    return found


def ambiguous_kernel_error(case: Case, names: list[str], detail: str = "") -> CommandError:
    message = f"{short_path(case.file)} has the kernels {', '.join(names)}{detail}"
    return CommandError(
        "unknown-kernel", message, case.site, help=f"name one, as in {short_path(case.file)}:{names[0]}"
    )


def _named_kernel(text: str, names: Mapping[str, Any], case: Case) -> Kernel:
    file = short_path(case.file)
    if text.isidentifier() and text not in names:
        kernels = list(kernels_in(names, case))
        notes = [f"its kernels are {', '.join(kernels)}"] if kernels else []
        raise CommandError(
            "unknown-kernel", f"{file} has no `{text}`", case.site, notes=notes, help=did_you_mean(text, kernels)
        )
    try:
        found = evaluate(text, names)
    except (Exception, SystemExit) as error:
        raise CommandError(
            "unknown-kernel", f"cannot evaluate `{text}` in {file}: {exception_summary(error)}", case.site
        ) from None
    if not isinstance(found, Kernel) and not inspect.isfunction(getattr(found, "func", found)):
        raise CommandError("unknown-kernel", f"`{text}` in {file} is a {type(found).__name__}, not a kernel", case.site)
    return found if isinstance(found, Kernel) else jit(found)


def missing_parameters(kernel: Kernel, given: Collection[str]) -> list[str]:
    """The names of the kernel's required parameters that are not in `given`."""
    parameters = inspect.signature(kernel.function).parameters.values()
    return [
        each.name
        for each in parameters
        if each.default is each.empty and each.kind not in _VARIADIC and each.name not in given
    ]


def _unknown_parameters(kernel: Kernel, given: Collection[str]) -> list[str]:
    parameters = inspect.signature(kernel.function).parameters
    if any(each.kind is _Parameter.VAR_KEYWORD for each in parameters.values()):
        return []
    return [name for name in given if name not in parameters]


def _with_sweep_values(names: Mapping[str, Any], case: Case) -> dict[str, Any]:
    """The file's globals, extended with the values of the sweep point. Each value may refer to the earlier ones."""
    known = dict(names)
    for name, spec in case.point.items():
        known[name] = value_of(name, spec, known, case.site)
    return known


def lacks_arguments(kernel: Kernel, case: Case) -> bool:
    """Whether the case leaves out a required parameter of the kernel."""
    return case.inputs is None and bool(missing_parameters(kernel, {*(case.args or {}), *case.point}))


def with_fallback(kernel: Kernel, names: Mapping[str, Any], case: Case) -> Case:
    """Complete a case from the kernel's first configured case: its reference, and any required arguments it lacks."""
    for other in case.fallbacks:
        if other.kernel in (None, case.kernel) or names.get(other.kernel or "") is kernel:
            if lacks_arguments(kernel, case):
                args = {**(other.args or {}), **(case.args or {})}
                case = replace(case, args=args, inputs=other.inputs, settings=other.settings)
            return replace(case, expect=other.expect, rtol=other.rtol, atol=other.atol)
    return case


def bind_case(
    kernel: Kernel,
    names: Mapping[str, Any],
    case: Case,
    constants: Collection[str] = (),
    launch: Arguments | None = None,
) -> Arguments:
    """Evaluate a case's arguments, and bind them to the kernel's parameters.

    They override the arguments of `launch`, a call that the script made, or else those of the case's `inputs`.
    `constants` are the module constants that a sweep sets.
    """
    function, signature = kernel.function, inspect.signature(kernel.function)
    site = definition_site(function) if case.site == UNKNOWN_SITE else case.site
    described = f"`{name_of(function)}({', '.join(signature.parameters)})`"
    written = dict(case.args or {})
    expressions = f"{case.kernel} {case.inputs} {list(written.values())} {list(case.point.values())}"
    used = {*constants, *_VARIABLE.findall(expressions)}
    swept = [name for name in case.point if name in signature.parameters or name not in used]
    for name in _unknown_parameters(kernel, [*written, *swept]):
        help = did_you_mean(name, [*signature.parameters, *(names if name in swept else ())])
        also = ", and its file sets no such constant" if name in swept else ""
        raise CommandError("bad-argument", f"{described} has no parameter `{name}`{also}", site, help=help)
    known = _with_sweep_values(names, case)
    values = {name: value_of(name, each, known, case.site) for name, each in written.items() if name not in swept}
    values |= {name: known[name] for name in swept}
    given = launch or _evaluate_inputs(case, known)
    try:
        bound = signature.bind_partial(*given.args, **given.kwargs)
    except TypeError as error:
        raise CommandError("bad-argument", f"`inputs={case.inputs}` does not fit {described}: {error}", site) from None
    extra = {name: values.pop(name) for name in list(values) if name not in signature.parameters}
    bound.arguments.update(values)
    if absent := missing_parameters(kernel, bound.arguments):
        help = f"add {' '.join(f'-a {name}=SPEC' for name in absent)}, with a SPEC such as f32[128,512]"
        message = f"{described} has no value for {', '.join(absent)}"
        raise CommandError("bad-argument", message, site, help=help if case.site == UNKNOWN_SITE else None)
    try:
        arguments = Arguments(bound.args, bound.kwargs | extra)
        bind(function, arguments.args, arguments.kwargs)
    except (TypeError, ValueError) as error:
        raise CommandError("bad-argument", str(error), site) from None
    return arguments


def _evaluate_inputs(case: Case, names: Mapping[str, Any]) -> Arguments:
    """The arguments that `inputs` gives: a tuple or a list by position, a mapping by name, or else one value."""
    if case.inputs is None:
        return Arguments()
    value = value_of("inputs", case.inputs, names, case.site)
    if isinstance(value, Mapping):
        return Arguments(kwargs=dict(value))
    if value is None or inspect.isfunction(value):
        help = "return the arguments from the function" if value is None else f'call it: inputs = "{case.inputs}()"'
        message = f"`inputs={case.inputs}` gives {'None' if value is None else 'a function'}, not the arguments"
        raise CommandError("bad-argument", message, case.site, help=help)
    return Arguments(tuple(value) if isinstance(value, tuple | list) else (value,))
