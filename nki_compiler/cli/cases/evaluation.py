"""Evaluates a SPEC: a shape, an array file, or an expression in the kernel's module."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from nki_compiler.cli.cases.specs import Spec, dtype_prefix, without_dtype
from nki_compiler.cli.errors import CommandError, did_you_mean, exception_summary, is_out_of_memory
from nki_compiler.cli.files import require_path
from nki_compiler.diagnostics import Site
from nki_compiler.diagnostics.text import short_path
from nki_compiler.target.dtypes import DTYPES, DType, dtype_named
from nki_compiler.tracer.arguments import TensorSpec

_DTYPE_NAMES = frozenset(name for dtype in DTYPES for name in (dtype.short, dtype.name))
_MLIR_SHAPE = re.compile(r"((?:\d+x)+)([a-z]\w*)", re.ASCII)
_HEXADECIMAL = re.compile(r"0x[0-9a-f_]+", re.IGNORECASE)
_OTHER_FILE = re.compile(
    r"""([^'"]+\.(pt|pth|safetensors|pkl|pickle|h5|hdf5|bin|raw|csv|txt|gz))(:.*)?""", re.IGNORECASE
)
_READERS = {"pt": "torch.load", "pth": "torch.load", "safetensors": "safetensors.numpy.load_file"}


def value_of(name: str, written: object, names: Mapping[str, Any], site: Site) -> Any:
    """Evaluate a Spec, or a TOML array or table of Specs. `names` are the globals of its expressions."""
    if isinstance(written, tuple):
        return tuple(value_of(name, each, names, site) for each in written)
    if isinstance(written, dict):
        return {key: value_of(name, each, names, site) for key, each in written.items()}
    if not isinstance(written, Spec):
        return written
    if written.file is not None:
        require_path(written.file, site)
    try:
        if written.file is not None:
            return _array_in(written.file, written.member, dtype_prefix(written.text))
        if (shape := _MLIR_SHAPE.fullmatch(written.text)) and not _HEXADECIMAL.fullmatch(written.text):
            return TensorSpec([int(extent) for extent in shape[1].split("x")[:-1]], shape[2])
        return evaluate(written.text, names)
    except (Exception, SystemExit) as error:
        if is_out_of_memory(error):
            raise
        cause, help = _cause_and_help(error, written.text, names)
        raise CommandError("bad-argument", f"cannot read `{name}={written}`: {cause}", site, help=help) from None


def evaluate(text: str, names: Mapping[str, Any]) -> Any:
    """Evaluate a Python expression in which `f32[4, 8]` is a TensorSpec, and dtypes, `np`, `nl` and `nisa` exist."""
    nki = import_module("nki")  # imported late, after `loading()` has put nkic's package first on the path
    tree = ast.fix_missing_locations(_ShapesAsCalls().visit(ast.parse(text.strip(), mode="eval")))
    dtypes = {name: dtype_named(name).name for name in _DTYPE_NAMES - {"bool"}}
    known = {**dtypes, "np": np, "nki": nki, "nl": nki.language, "nisa": nki.isa, **names, "__tensor__": TensorSpec}
    return eval(compile(tree, "<argument>", "eval"), known)


class _ShapesAsCalls(ast.NodeTransformer):
    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.value, ast.Name) and node.value.id in _DTYPE_NAMES:
            return ast.Call(ast.Name("__tensor__", ast.Load()), [node.slice, ast.Constant(node.value.id)], [])
        return node


def _cause_and_help(error: BaseException, text: str, names: Mapping[str, Any]) -> tuple[str, str | None]:
    """Explain why a SPEC failed to evaluate. Returns the cause, and a help text if one beats the default."""
    if isinstance(error, SyntaxError | NameError | AttributeError) and (
        file := _OTHER_FILE.fullmatch(without_dtype(text))
    ):
        reader = _READERS.get(file[2].lower(), "your own code")
        help = f"read it with {reader}, save the tensor with np.save, and pass that .npy file"
        return f"nkic does not read .{file[2]} files, only .npy and .npz", help
    if isinstance(error, SyntaxError):
        return "it is not a shape, a .npy or .npz file, or a Python expression", None
    if isinstance(error, NameError) and error.name and f"{error.name}[" in text:
        dtypes = ", ".join(dtype.short for dtype in DTYPES)
        return f"`{error.name}` is neither a dtype nor a name in the kernel's module", f"the dtypes are {dtypes}"
    if isinstance(error, NameError) and error.name:
        help = did_you_mean(error.name, [*names, "True", "False", "None"]) or f"for a string, add quotes: \"'{text}'\""
        return f"`{error.name}` is not a name in the kernel's module", help
    return str(error) if type(error) in (ValueError, TypeError) else exception_summary(error), None


def _array_in(file: Path, member: str | None, dtype: DType | None) -> np.ndarray[Any, Any]:
    """Read an array, and view it as or convert it to `dtype`."""
    from nki_compiler.cli.cases.array_files import read_array

    array, name = read_array(file, member), short_path(file) + (f":{member}" if member else "")
    if array.dtype.kind == "V" and not array.dtype.names:  # how NumPy saves bfloat16 and float8
        if dtype is None or dtype.size != array.itemsize:
            example = "bf16" if array.itemsize == 2 else "f8e4m3"
            raise ValueError(f"{name} does not name its {array.itemsize}-byte dtype; write it as {example}:{name}")
        return array.view(dtype.numpy)
    if dtype is not None:
        if dtype.kind == "packed" or dtype.numpy.name != dtype.name:
            raise ValueError(f"NumPy has no array of {dtype.name}")
        converted = array.astype(dtype.numpy, copy=False)
        if dtype.is_integer and not np.array_equal(converted, array):
            raise ValueError(f"{name} holds values that {dtype.name} cannot")
        return converted
    if array.dtype.name == "float64":
        raise ValueError(f"{name} holds float64, which NKI lacks; to convert it, write f32:{name}")
    return array
