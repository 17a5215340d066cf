"""Small random mutations of kernels and IR text. nkic must answer every mutant with results or diagnostics."""

import ast
import re
import warnings
from contextlib import suppress
from math import prod

import numpy as np

import nki_compiler
from fuzz.compare import load, outcome, route, verify
from nki_compiler.backends.semantics.sequencer import muted_prints
from nki_compiler.target.limits import Limits

LIMITS = Limits(max_instructions=5000, max_steps=3000, max_hbm_bytes=1 << 26)
NUMBERS = (0, 1, -1, 2, 3, 31, 33, 127, 129, 513, 65_537, 2**31, 2**32, 2**63, 2**70, -(2**31) - 1)
EXTREME_VALUES = (0, 1, -1, -7, 200, 70_000, 2**31 - 1, -(2**31), 2**62, -(2**63))
ILL_TYPED_VALUES = (
    "None",
    "True",
    "1.5",
    "float('nan')",
    "'text'",
    "()",
    "[]",
    "[[1, 2]]",
    "{}",
    "np.ones(3)",
    "np.int64(2)",
    "...",
)
NAMES = {
    "nl": "float32 bfloat16 int64 uint8 bool_ float8_e4m3fn_x4 sbuf psum hbm shared_hbm add divide exp power invert",
    "nisa": "tensor_copy dma_copy tensor_tensor nc_matmul memset dma_transpose reciprocal max8 scalar_load engine",
}
TOKENS = re.compile(r'"[^"\n]*"|-?\d+(?:\.\d+)?|%?[A-Za-z_][\w.]*|%\d+|\S')
"""The tokens of IR text."""
INPUT_KINDS = ("py", "nki", "trn")


def _mutate_kernel(source, random):
    """The source with one edit in its kernel."""
    tree = ast.parse(source)
    kernel = tree.body[-1]
    nodes = [node for statement in kernel.body for node in ast.walk(statement)]

    def any_of(kind, wanted=lambda node: True):
        return random.choice([node for node in nodes if isinstance(node, kind) and wanted(node)])

    def expression(text):
        return ast.parse(text, mode="eval").body

    call = any_of(ast.Call, lambda node: node.keywords or node.args)
    match random.randrange(7):
        case 0 | 1:
            number = any_of(ast.Constant, lambda node: type(node.value) is int)
            number.value = random.choice([*NUMBERS, *[number.value + 1, number.value - 1] * 4])
        case 2:
            member = any_of(ast.Attribute, lambda node: getattr(node.value, "id", "") in NAMES)
            member.attr = random.choice(NAMES[member.value.id].split())
        case 3:
            name = any_of(ast.Name, lambda node: node.id not in NAMES and isinstance(node.ctx, ast.Load))
            name.id = any_of(ast.Name, lambda node: node.id not in NAMES).id
        case 4:
            del kernel.body[random.randrange(len(kernel.body))]
        case _:
            value = random.choice([expression(random.choice(ILL_TYPED_VALUES)), any_of(ast.keyword).value])
            if call.keywords:
                random.choice(call.keywords).value = expression(ast.unparse(value))
            else:
                call.args[random.randrange(len(call.args))] = expression(ast.unparse(value))
    return ast.unparse(tree) + "\n"


def _mutate_ir(text, random):
    """The text with one edit. Most edits replace a token with another of its class, so that the text still parses."""
    lines = text.splitlines()
    row, other = random.randrange(len(lines)), random.randrange(len(lines))
    match random.randrange(12):
        case 0:
            del lines[row]
        case 1:
            lines.insert(other, lines.pop(row))
        case 2:
            lines.insert(row, lines[other])
        case choice:
            tokens = [
                token for token in TOKENS.finditer(lines[row].split(" at ")[0]) if choice == 3 or _token_class(token[0])
            ]
            if tokens:
                token = random.choice(tokens)
                similar = sorted(
                    word for word in set(TOKENS.findall(text)) if _token_class(word) == _token_class(token[0])
                )
                similar = (
                    [*NUMBERS, int(token[0]) + 1, int(token[0]) // 2] if _token_class(token[0]) == "number" else similar
                )
                lines[row] = f"{lines[row][: token.start()]}{random.choice(similar or [''])}{lines[row][token.end() :]}"
    return "\n".join(lines) + "\n"


def _token_class(token):
    """The class of a token. Tokens of one class can replace each other, and punctuation has none."""
    classes = {
        "number": r"-?\d+",
        "value": r"%\w+",
        "op": r"(nki|trn)\..*",
        "dtype": r"(b?f|i|u)\d+\w*",
        "register": r"r\d+(_r\d+)?",
        "memory": r"sbuf|psum|\w+_hbm",
        "engine": r"tensor|vector|scalar|gpsimd|sync",
        "tensor": r"t\d+",
        "partition": r"p\d+",
        "semaphore": r"S\d+",
        "text": r'".*"',
        "word": r"\w+",
    }
    return next((name for name, pattern in classes.items() if re.fullmatch(pattern, token)), None)


def mutants(input_kind, source, random, count):
    """Texts that are one edit away from a generated kernel, or from its IR in the dialect `input_kind`."""
    if input_kind == "py":
        return [_mutate_kernel(source, random) for _ in range(count)]
    case = load(source)
    text = nki_compiler.compile(case.kernel, *case.arguments(), target=case.TARGET, lnc=case.LNC).ir(input_kind)
    return [_mutate_ir(text, random) for _ in range(count)]


def is_refused(input_kind, text):
    """Check and run a mutant, and return whether nkic refuses it. Raises `Failure` if nkic crashes."""
    with route(f"mutated {input_kind}"), warnings.catch_warnings(), muted_prints():
        warnings.simplefilter("ignore", nki_compiler.KernelWarning)
        if input_kind == "py":
            case = load(text)
            given, options = (case.kernel, *case.arguments()), {"target": case.TARGET, "lnc": case.LNC}
            check, compile = nki_compiler.check, nki_compiler.compile
        else:
            given, options = (text, "mutant.mlir"), {}
            check, compile = nki_compiler.check_ir, nki_compiler.compile_ir
        refused = any(diagnostic.severity == "error" for diagnostic in check(*given, **options, limits=LIMITS))
        if not refused or input_kind == "trn":  # a module with a race still runs
            with suppress(*[nki_compiler.CompileError] * refused):
                _run(compile(*given, **options, limits=LIMITS))
        return refused


def _run(program):
    """Run a program on small values and on extreme ones. A DeviceError is an acceptable outcome."""
    specs, rng = program.arguments.values(), np.random.default_rng(0)
    if sum(prod(spec.shape) for spec in specs) > LIMITS.max_hbm_bytes:
        return
    program.listing()
    for values in ((0, 1, 2, 3), EXTREME_VALUES):
        with np.errstate(all="ignore"):
            arguments = [rng.choice(values, spec.shape).astype(spec.numpy_dtype) for spec in specs]
        with suppress(nki_compiler.DeviceError):
            program.profile(*(array.copy() for array in arguments))
        for how in ({}, {"seed": 1, "sanitize": True}, *[{"backend": "reference"}] * program.is_trusted):
            with suppress(nki_compiler.DeviceError):
                outcome(program, arguments, **how)
    if program.is_trusted:
        verify("a legal mutant", program)
