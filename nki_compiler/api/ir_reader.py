"""Parses and validates IR text from users, and reports every problem with it as a diagnostic."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.utils.exceptions import MultipleSpansParseError, ParseError

from nki_compiler.api.errors import UsageError
from nki_compiler.diagnostics import Diagnostic, Site, diagnose, report
from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.attributes import NumbersAttr
from nki_compiler.dialects.base import FormOp, LocatedOp
from nki_compiler.dialects.building import all_ops_of, operands_of
from nki_compiler.dialects.module import FORMAT_VERSION, device_of, ranks_of, set_ranks, version_of
from nki_compiler.dialects.parser import new_parser
from nki_compiler.dialects.text import new_context
from nki_compiler.target.devices import Device
from nki_compiler.target.topology import MAX_RANKS, ranks_needed


def parse_failure(error: Exception, name: str) -> Diagnostic:
    """The diagnostic for an exception of xDSL's parser."""
    if not isinstance(error, ParseError):
        return diagnose("malformed-ir", Site(name, 1), f"cannot parse the IR: {_first_line(error)}")
    location = error.span.get_location()
    message = error.msg + (f" {error.ref_text or ''}".rstrip() if isinstance(error, MultipleSpansParseError) else "")
    return diagnose("malformed-ir", Site(name, location.line, location.col), message.partition("\n")[0])


def structure_failure(module: ModuleOp, name: str) -> Diagnostic | None:
    """The diagnostic for the first op that `module.verify()` would refuse."""
    verified: set[tuple[object, ...]] = set()
    for op in module.walk(region_first=True):
        if (key := _verification_key(op)) in verified:
            continue
        verified.add(key)
        try:
            op.verify(verify_nested_ops=False)
        except Exception as error:
            site = op.site if isinstance(op, LocatedOp) and isinstance(op.get("site"), Site) else Site(name, 1)
            return diagnose("malformed-ir", site, f"{op.name}: {_first_line(error)}")
    return None


def _verification_key(op: Operation) -> tuple[object, ...]:
    """A key that is equal for two ops only if both are well formed or neither is. Unrolled IR has few such keys."""
    if not isinstance(op, LocatedOp) or op.regions or op.successors or op.next_op is None:
        return (op,)
    properties = [
        len(value.data) if name == "offsets" and type(value) is NumbersAttr else (name, id(value))
        for name, value in op.properties.items()
    ]
    types = [id(value.type) for value in (*op.results, *operands_of(op))]
    return type(op), id(op.parent), len(op.results), *properties, *types


def read_module(text: str, name: str, device: Device | None) -> ModuleOp | None:
    """Parse one kernel's IR, and retarget it to `device` if given. Reports an error and returns None if invalid."""
    try:
        module = ModuleOp([]) if not text.strip() else new_parser(new_context(), text, name).parse_module()
    except Exception as error:
        report(parse_failure(error, name))
        return None
    if failure := header_failure(module, name) or _kernel_failure(module, name):
        report(failure)
        return None
    if device is not None and device is not device_of(module):
        if trn.cores_of(module):
            raise UsageError(f"{name} was lowered for {device_of(module).name}, and cannot be used for {device.name}")
        module.attributes["nki.target"] = StringAttr(device.name)
    set_ranks(
        module,
        ranks_of(module) or ranks_needed({op.form for op in all_ops_of(module.body.block) if isinstance(op, FormOp)}),
    )
    return module


def header_failure(module: ModuleOp, name: str) -> Diagnostic | None:
    """The diagnostic for a format version, a target or a number of ranks that this nkic does not know."""
    top = Site(name, 1)
    if (version := version_of(module)) not in range(1, FORMAT_VERSION + 1):
        message = f"the IR has format version {version}, and this nkic reads up to {FORMAT_VERSION}"
        return diagnose("malformed-ir", top, message, help="use the nkic that wrote it, or a later one")
    if (ranks := ranks_of(module)) is not None and not 1 <= ranks <= MAX_RANKS:
        return diagnose("malformed-ir", top, f"nki.ranks must be from 1 to {MAX_RANKS}, not {ranks}")
    try:
        device_of(module)
    except ValueError as error:
        return diagnose("malformed-ir", top, str(error))
    return None


def _kernel_failure(module: ModuleOp, name: str) -> Diagnostic | None:
    """The diagnostic for a module that is not exactly one complete kernel.

    `module.verify()` does not check this, because passes also accept other modules, such as a failed trace whose core
    has no return.
    """
    if {type(op) for op in module.ops} not in ({nki.CoreOp}, {trn.CoreOp}) or len(module.ops) > 2:
        message = "a module must hold one or two nki.core ops, or one or two trn.core ops"
        return diagnose("malformed-ir", Site(name, 1), message)
    if failure := structure_failure(module, name):
        return failure
    for core in nki.cores_of(module):
        if not isinstance(core.block.last_op, nki.ReturnOp):
            return diagnose("malformed-ir", core.site, "the core does not end with nki.return")
    return None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
