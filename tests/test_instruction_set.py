"""Every instruction has all five of its parts: an API function, an op, a semantics function, a cost row and a test."""

import inspect
from pathlib import Path

import nki.collectives as ncc
import nki.isa as nisa
import pytest
from instructions import CALLS

from nki_compiler.backends.semantics import SEMANTICS
from nki_compiler.backends.semantics.collectives import ROUTES
from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.traits import Mnemonics
from nki_compiler.target.costs.rows import ROWS

DATA_OPS = {
    kind: op
    for kind, op in nki.INSTRUCTIONS.items()
    if not issubclass(op, nki.SequencerInstruction | nki.CollectiveInstruction)
}
COLLECTIVES = {
    kind: op for kind, op in nki.INSTRUCTIONS.items() if issubclass(op, nki.CollectiveInstruction | nki.RankInstruction)
}
FUNCTIONS = {name: value for name, value in vars(nisa).items() if inspect.isfunction(value)}
BACKEND_TESTS = "".join(path.read_text() for path in Path(__file__).parent.glob("backends/**/test_*.py"))


@pytest.mark.parametrize("kind", DATA_OPS)
def test_an_op_has_its_other_parts(kind):
    op = DATA_OPS[kind]
    has_state = op.signature().state is not nki.MemsetOp.signature().state
    parts = {
        "an exported function in nki.isa": kind in FUNCTIONS and kind in nisa.__all__,
        "a Mnemonics trait": trn.INSTRUCTIONS[kind].has_trait(Mnemonics),
        "a semantics function": kind in SEMANTICS,
        "a cost row for each engine": all((kind, engine) in ROWS for engine in op.signature().engines),
        # One call alone cannot test an instruction whose result depends on hidden state.
        "a test in tests/instructions.py": any(call.kind == kind for call in CALLS)
        or (has_state and f"nisa.{kind}(" in BACKEND_TESTS),
    }
    assert [part for part, exists in parts.items() if not exists] == [], f"{kind} lacks these"


@pytest.mark.parametrize("kind", COLLECTIVES)
def test_a_collective_has_its_other_parts(kind):
    assert kind in ncc.__all__ and trn.INSTRUCTIONS[kind].has_trait(Mnemonics) and (kind, "gpsimd") in ROWS
    assert (kind in ROUTES) == issubclass(COLLECTIVES[kind], nki.CollectiveInstruction) and kind in BACKEND_TESTS


def test_every_function_that_records_an_instruction_has_an_op():
    recording = {name for name, value in FUNCTIONS.items() if "NkiInstruction" in str(inspect.signature(value))}
    assert "dma_copy" in recording
    assert recording - {"register_move"} <= nki.INSTRUCTIONS.keys()
