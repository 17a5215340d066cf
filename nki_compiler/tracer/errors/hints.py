"""Help texts for the errors that Python itself raises when NKI is misused."""

from __future__ import annotations

import inspect
import re
import sys
from difflib import get_close_matches
from traceback import walk_tb

PREFIXES = {"nki.isa": "nisa", "nki.language": "nl"}

_BAD_CALL = re.compile(r"(\w+)\(\) (missing|takes|got)(?: an unexpected keyword argument '(\w+)')?")
_OPERATOR_HELP = {
    "VirtualRegister": "a register has no arithmetic: load the value with nisa.scalar_load, which gives a scalar",
    "NkiScalar": "a scalar has +, - and *, and as int32 also // and %; compute all else on a "
    "tile, and load the result. The result of a comparison cannot be used at all",
}
_NUMPY_ATTRIBUTES = {
    "astype": "convert with nl.copy(tile, dtype=...), or nisa.tensor_copy into a tile of the other dtype",
    "broadcast_to": "use nl.broadcast_to(tile, shape), or .broadcast(dim, size) for a view",
    "copy": "use nl.copy(tile)",
    "T": "move partitions with nl.transpose or nisa.nc_transpose, and other dims with .permute",
    "transpose": "move partitions with nl.transpose or nisa.nc_transpose, and other dims with .permute",
}


def failed_lookup(error: BaseException) -> AttributeError | None:
    """Recover the AttributeError behind a failed `from nki.isa import name`, whose suggestion Python discards."""
    wanted = re.match(r"cannot import name '(\w+)' from '((?:neuronxcc\.)?nki\b[\w.]*)'", str(error))
    if isinstance(error, ImportError) and wanted and wanted[2] in sys.modules:
        try:
            getattr(sys.modules[wanted[2]], wanted[1])
        except AttributeError as cause:
            return cause
    return None


def missing_member(error: AttributeError) -> tuple[str, str | None] | None:
    """Return the message and help text for a missing attribute of an NKI tensor, grid or enum."""
    owner = error.obj if isinstance(error.obj, type) else type(error.obj)
    if not owner.__module__.startswith("nki_compiler.") or not error.name:
        return None
    message = f"{owner.__name__} has no attribute {error.name!r}"
    if owner.__name__ == "NkiTensor" and error.name in _NUMPY_ATTRIBUTES:
        return message, _NUMPY_ATTRIBUTES[error.name]
    members = getattr(owner, "__members__", None)
    if nearest := get_close_matches(error.name, [name for name in members or dir(owner) if name[0] != "_"], 1):
        return message, f"did you mean .{nearest[0]}?"
    return message, f"its members are {', '.join(members)}" if members else None


def help_for(error: TypeError) -> str | None:
    """Return the help text for an unsupported operand or a call with the wrong arguments."""
    text = str(error)
    if "operand type" in text:
        return next((help for kind, help in _OPERATOR_HELP.items() if f"'{kind}'" in text), None)
    if re.match(r"tensor_tensor: data\d must be an NkiTensor, not (int|float)", text):
        return "for a constant operand, use nisa.tensor_scalar"
    if not (call := _BAD_CALL.match(text)):
        return None
    name, fault, keyword = call.groups()
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    names = frames[-1].f_globals | dict(frames[-1].f_locals) if frames else {}
    for module, prefix in PREFIXES.items():
        function = getattr(sys.modules.get(module), name, None)
        if inspect.isfunction(function) and names.get(name, function) is function:
            return _usage(f"{prefix}.{name}", inspect.signature(function), fault == "missing", keyword)
    return None


def _usage(name: str, signature: inspect.Signature, lacks_arguments: bool, keyword: str | None) -> str:
    unannotated = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    usage = f"the call is {name}{inspect.Signature(unannotated)}"
    if keyword and (nearest := get_close_matches(keyword, signature.parameters, 1)):
        return f"{usage}; did you mean {nearest[0]}=?"
    if lacks_arguments and "dst" in signature.parameters:
        return f"{usage}; it returns no tile, so allocate dst with nl.ndarray"
    return usage
