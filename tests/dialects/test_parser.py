"""The parser copies the ops of repeated lines, and must give what xDSL's own parser gives."""

import pytest
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError

from nki_compiler import check_ir
from nki_compiler.dialects.parser import new_parser
from nki_compiler.dialects.text import new_context, print_module

AT = 'at "k.py":1:1'
START = f"""nki.core {AT} {{
  %a = nki.alloc sbuf f32[4, 8] {AT}
  %b = nki.alloc sbuf f32[4, 8] {AT}
  %p = nki.alloc psum f32[4, 8] {AT}
  nki.memset(dst = %a f32[p0 + 0 | 1:4, 1:2]) {{value = 0}} {AT}
"""


def memset(buffer="a", offset=0, end=AT):
    return f"nki.memset(dst = %{buffer} f32[p0 + {offset} | 1:4, 1:2]) {{value = 0}} {end}"


def outcome(make_parser, lines):
    text = START + "".join(f"  {line}\n" for line in lines) + f"  nki.return() {AT}\n}}\n"
    try:
        module = make_parser(new_context(), text, "k.mlir").parse_module()
    except ParseError as error:
        return str(error)
    return print_module(module, generic=True), [str(op.location) for op in module.walk()]


@pytest.mark.parametrize(
    "lines",
    [
        [memset("b", 8), memset("a", -16), memset("b", 24)],
        [memset("p"), memset("a")],
        [memset("undefined")],
        [f"%b = nki.alloc sbuf f32[4, 8] {AT}"],
        [memset(), "attributes {extra}", memset()],
        [memset(), 'loc("other.py":3:4)', memset()],
        [memset(end=f'{AT} loc("other.py":3:4)')] * 2,
        [memset(end="")] * 3,
        [memset(end=f'name "%a" {AT}'), memset(end=f'name "%b" {AT}')],
        [f"{memset()} {memset('b')}"] * 2,
        [f"{memset()} // %a", f"{memset('b')} // %c"],
        [f"%{name} = nki.constant 3 : i32 {AT}" for name in ("c3", "c3_1", "7")],
    ],
    ids=lambda lines: lines[0][:30],
)
def test_repeated_lines_parse_as_they_do_alone(lines):
    assert outcome(new_parser, lines) == outcome(Parser, lines)


def test_a_malformed_op_is_found_among_well_formed_ones():
    lines = [f"%r = nki.register_alloc : !nki.register {AT}", f"%c = nki.constant 3 : i32 {AT}"]
    lines += [f"%{n} = nki.register_read %{source} : i32 {AT}" for n, source in enumerate("rrcr")]
    assert [each.code for each in check_ir(START + "\n".join(lines) + f"\nnki.return() {AT}\n}}")] == ["malformed-ir"]
