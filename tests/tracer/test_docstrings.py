"""The docstrings that an editor shows on hover agree with the ops' signatures and with what a call records."""

import ast
import inspect
import re
from itertools import pairwise

import nki.isa as nisa
import nki.language as nl
import pytest
from tracer.recording import recorded

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.engines import engine_for
from nki_compiler.target.devices import DEVICES, device_named
from nki_compiler.target.operators import BINARY, BITWISE
from nki_compiler.tracer.language import ops

ENGINES = r"\b(Tensor|Vector|Scalar|GpSimd|Sync|DMA)\b"
KINDS = [kind for kind in nki.INSTRUCTIONS if kind in nisa.__all__]


def item(function, label):
    """Return the text of the docstring's list item `- label: ...`, or an empty string."""
    found = re.search(rf"^- {label}: (.*(?:\n  .*)*)", inspect.getdoc(function) or "", re.MULTILINE)
    return " ".join(found[1].split()) if found else ""


def engines_in(text):
    return {name.lower() for name in re.findall(ENGINES, text)}


@pytest.mark.parametrize("kind", KINDS)
def test_an_instruction_lists_the_engines_of_its_signature(kind):
    op = nki.INSTRUCTIONS[kind]
    first_sentence = item(getattr(nisa, kind), "Engines").split(". ")[0]
    expected = {*op.signature().engines, *(["dma"] if issubclass(op, nki.DmaInstruction) else [])}
    assert engines_in(first_sentence) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_an_instruction_lists_the_memories_dtypes_and_targets_of_its_signature(kind):
    function, signature = getattr(nisa, kind), nki.INSTRUCTIONS[kind].signature()
    operands = signature.operands.values()
    memories = {memory.split("_")[-1].upper() for operand in operands for memory in operand.memories}
    assert set(re.findall("SBUF|PSUM|HBM", item(function, "Memories"))) == memories

    short_lists = [operand.dtypes for operand in operands if operand.dtypes and len(operand.dtypes) <= 4]
    words = set(re.findall(r"\w+", item(function, "Dtypes")))
    assert words and words >= {dtype.name for dtypes in short_lists for dtype in dtypes}

    targets = [device.name for device in DEVICES if device.generation >= signature.since]
    assert re.findall(r"trn\d", item(function, "Targets")) == (targets if len(targets) < len(DEVICES) else [])


def engines_used(call):
    """Trace `call` with a float32 tile and an HBM tensor, and return the engines of its instructions."""

    def kernel():
        call(nl.ndarray((32, 32), nl.float32), nl.ndarray((32, 32), nl.float32, nl.hbm))

    return {
        "dma" if isinstance(op, nki.DmaInstruction) else engine_for(op.form, device_named("trn2"))
        for op in recorded(kernel)
        if isinstance(op, nki.Instruction) and not isinstance(op, nki.ReturnOp)
    }


CALLS = {
    "all": lambda x, hbm: nl.all(x, 1),
    "broadcast_to": lambda x, hbm: (nl.broadcast_to(x[:1], (64, 32)), nl.broadcast_to(hbm[:1], (64, 32))),
    "device_print": lambda x, hbm: nl.device_print("x", x),
    "dropout": lambda x, hbm: nl.dropout(x, 0.5),
    "full": lambda x, hbm: nl.full(x.shape, 2.0, x.dtype),
    "gather_flattened": lambda x, hbm: nl.gather_flattened(x, x.view(nl.uint32), dtype=nl.float16),
    "load": lambda x, hbm: nl.load(hbm, nl.float16),
    "load_transpose2d": lambda x, hbm: nl.load_transpose2d(hbm, nl.float16),
    "matmul": lambda x, hbm: nl.matmul(x, x),
    "max": lambda x, hbm: nl.max(x, 1),
    "mean": lambda x, hbm: (nl.mean(x, 0), nl.mean(x, 1)),
    "min": lambda x, hbm: nl.min(x, 1),
    "ones": lambda x, hbm: nl.ones(x.shape, x.dtype),
    "prod": lambda x, hbm: nl.prod(x, 1),
    "rand": lambda x, hbm: nl.rand(x.shape, x.dtype),
    "random_seed": lambda x, hbm: nl.random_seed(x[:1, :1]),
    "rms_norm": lambda x, hbm: nl.rms_norm(x, x, 1, 32),
    "shared_identity_matrix": lambda x, hbm: nl.shared_identity_matrix(32),
    "softmax": lambda x, hbm: nl.softmax(x),
    "store": lambda x, hbm: nl.store(hbm, x),
    "sum": lambda x, hbm: nl.sum(x, 1),
    "transpose": lambda x, hbm: nl.transpose(x, nl.float16),
    "var": lambda x, hbm: nl.var(x, 1),
    "where": lambda x, hbm: nl.where(x, x, 0.0),
    "zeros": lambda x, hbm: nl.zeros(x.shape, x.dtype),
    "zeros_like": lambda x, hbm: nl.zeros_like(x),
}


@pytest.mark.parametrize("name", [name for name in nl.__all__ if engines_in(item(getattr(nl, name), "Engines"))])
def test_a_language_function_lists_the_engines_that_it_uses(name):
    assert engines_in(item(getattr(nl, name), "Engines")) == engines_used(CALLS[name])


def operator_descriptions():
    """Return the sentence on engines below each operator's assignment. Python keeps no such docstring."""
    statements = ast.parse(inspect.getsource(ops)).body
    docs = {a.targets[0].id: b.value.value for a, b in pairwise(statements) if isinstance(a, ast.Assign)}
    return [(name, doc.partition("A call runs on")[2]) for name, doc in docs.items() if "A call runs on" in doc]


@pytest.mark.parametrize("name, description", operator_descriptions())
def test_an_operator_names_the_engines_that_a_call_uses(name, description):
    def call(x, hbm):
        for tile in (x, x.view(nl.int32)) if name in BINARY else (x,):
            getattr(nl, name)(*[tile] * (2 if name in BINARY | BITWISE - {"invert"} else 1))

    assert engines_in(description) == engines_used(call)
