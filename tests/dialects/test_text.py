"""The custom and the generic assembly of both dialects parse back."""

from io import StringIO

import pytest
from xdsl.printer import Printer
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import ParseError

from nki_compiler.dialects.building import retype
from nki_compiler.dialects.nki import buffer_type
from nki_compiler.dialects.snapshot import Snapshot
from nki_compiler.dialects.text import parse_module, print_module
from nki_compiler.target.dtypes import FLOAT32

NKI = """
builtin.module attributes {nki.kernel = "k", nki.target = "trn2", nki.version = 1 : i32} {
  nki.core at "k é.py":1:1 {
    %x = nki.argument shared_hbm f32[4, 8] name "x" at "k.py":1:1
    %word = nki.alloc sbuf i32[1, 1] pinned [0, 64] at "k.py":2:5 to 2:9 from "k.py":9:1
    %rows = nki.alloc sbuf f32[4, 8] at "k.py":3:5
    %count = nki.scalar_load(src = %word i32[p0 + 0 | 1:1, 1:1]) : i32 at "k.py":4:5
    %c-3 = nki.constant -3 : i32 at "k.py":4:5
    %less = nki.compare lt %count, %c-3 : i1 at "k.py":4:5
    %register = nki.register_alloc : !nki.register at "k.py":4:5
    nki.register_move %register, %count at "k.py":4:5
    nki.for %i = %c-3 to %count step 2 at "k.py":5:5 {
      nki.dma_copy(dst = %rows f32[p0 + 0 | 1:%count, 1:8], \
src = %x f32[0 | 8:%count, 1:8] + scalar %i * 32) at "k.py":6:5
      nki.scalar_store(dst = %word i32[p0 + 0 | 1:1, 1:1], value = %i) name "s" label 1 at "k.py":6:5
    }
    nki.while %register at "k.py":7:5 {
    }
    nki.dma_copy(dst = %rows f32[p0 + 0 | 1:1, 1:8], src = %x f32[0 | 8:1, 1:8] + vector * 32, \
src.index = %word i32[p0 + 0 | 1:1, 1:1]) {dge_mode = none} after [1] at "k.py":8:5
    nki.tensor_scalar(dst = %rows f32[p0 + 0 | 1:4], data = %rows f32[p0 + 0 | 1:4] skew 3) \
{op0 = add, operand0 = 1.0e-06, op1 = maximum, operand1 = -inf} at "k.py":8:5
    nki.return(result = %x f32[0 | 8:4, 1:8]) at "k.py":1:1
  }
}
"""

TRN = """
builtin.module {
  trn.core tensors {
    t0 = constant "x" shared_hbm i32[1, 1] 4096 contents "07000000" at "k.py":1:1
    t1 = allocated "" sbuf i32[1, 1] p0 + 0 at "k.py":2:1
  } at "k.py":1:1 {
    trn.tensor_load r0 = (src = t0 shared_hbm i32[4096 | 1:1]) {engine = sync} at "k.py":3:1
    trn.alu r2_r3 = (r2_r3) {op = multiply, immediate = 32, engine = sync} update S7 at "k.py":3:1
    trn.tensor_store(dst = t1 sbuf i32[p0 + 0 | 1:1, 1:1] + checked r1 * 4, r0) {engine = sync} at "k.py":3:1
    trn.memset(dst = t1 sbuf i32[p0 + 0 | 1:1, 1:1]) {value = 0, engine = vector} order 3 wait S7 >= 1 at "k.py":4:1
  }
}
"""


@pytest.mark.parametrize("text", [NKI, TRN])
def test_custom_assembly_round_trips(text):
    assert print_module(parse_module(text)).replace("\\C3\\A9", "é").strip() == text.strip()


@pytest.mark.parametrize("text", [NKI, TRN])
def test_generic_assembly_round_trips(text):
    module, generic = parse_module(text), StringIO()
    Printer(stream=generic, print_generic_format=True).print_op(module)
    assert print_module(parse_module(generic.getvalue())) == print_module(module)


@pytest.mark.parametrize("change_type", [retype, Rewriter.replace_value_with_new_type])
def test_a_snapshot_outlasts_changes(change_type):
    module = parse_module(NKI.replace('f32[4, 8] at "k.py":3:5', 'f32[4, 8] at "k.py":3:5 attributes {mark}'))
    before, snapshot = print_module(module), Snapshot(module)
    for op in module.walk():
        op.properties.pop("name", None)
        if op.name == "nki.alloc":
            change_type(op.results[0], buffer_type("sbuf", FLOAT32, (2, 2)))
    assert print_module(snapshot.restore()) == before != print_module(module)


def test_an_op_without_a_site_gets_its_own_line():
    module = parse_module("nki.core {\n  %x = nki.alloc sbuf f32[4, 8]\n}", "k.mlir")
    assert list(module.walk())[-1].site[:3] == ("k.mlir", 2, 3)


def test_a_misspelt_option_is_named():
    with pytest.raises(ParseError, match="no option 'opp0'"):
        parse_module(NKI.replace("op0 =", "opp0 ="))
