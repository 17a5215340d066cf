"""`Program.source` gives a readable kernel that compiles to the same bits."""

import ast
import re
import runpy
from dataclasses import dataclass

import nki
import nki.collectives as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from flash_attention import flash_attention
from instructions import CALLS
from matmul import matmul
from ml_dtypes import bfloat16
from support import compiled, counting, numbers, one, stored, tile

import nki_compiler
from nki_compiler import TensorSpec


@pytest.fixture
def retrace(tmp_path):
    def load(program):
        (tmp_path / "emitted.py").write_text(program.source(), encoding="utf-8")
        (kernel,) = [
            each for each in runpy.run_path(str(tmp_path / "emitted.py")).values() if hasattr(each, "with_schedule")
        ]
        return kernel

    return load


@pytest.fixture
def round_trip(retrace):
    """Checks the emitted kernel against the original, and gives its source."""

    def check(kernel, *args, **options):
        program = kernel if isinstance(kernel, nki_compiler.Program) else compiled(kernel, *args, **options)
        again = nki_compiler.compile(retrace(program), *args, target=program.target, lnc=program.lnc)
        assert {each.code for each in again.diagnostics} <= {each.code for each in program.diagnostics}
        before, after = ([array.tobytes() for array in each.effects(*args).values()] for each in (program, again))
        assert before == after
        assert again.profile(*args).time_ns == pytest.approx(program.profile(*args).time_ns, rel=0.03)
        return program.source()

    return check


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.kind)
def test_every_instruction(call, round_trip):
    assert f"nisa.{call.kind}(" in round_trip(call.program, *call.tiles.values())


def test_the_large_matmul_is_rolled_up_again(retrace):
    square = TensorSpec((2048, 2048), "bfloat16")
    program = nki_compiler.compile(matmul, square, square)
    source = program.source()
    assert len(source.splitlines()) < 100 and ".ap(" not in source and "nki_compiler" not in source
    assert "def matmul(lhs_t, rhs):" in source and "tile_n = 512" in source and "'matmul.py:" in source
    assert re.search(r"for k in range\(16\):\n.*stationary=left\[:, k\], moving=right\[k\]", source)
    assert nki_compiler.compile(retrace(program), square, square).profile().time_ns == program.profile().time_ns


def test_an_argument_that_starts_at_its_default_does_not_split_a_loop(round_trip):
    def kernel():
        indices = tile(4, 32, dtype=nl.int32)
        for start in range(0, 32, 8):
            nisa.iota(indices[:, start : start + 8], [[1, 8]], offset=start)
        return stored(indices)

    source = round_trip(kernel)
    assert source.count("nisa.iota") == 1 and "offset=8 * i)" in source and "channel_multiplier" not in source


def test_a_loop_starts_at_the_top_of_an_iteration_when_the_first_one_differs(round_trip):
    def kernel(x):
        for number in range(5):
            row = nl.load(x[number]) if number else nl.zeros((1, 8), nl.float32)
            nl.store(x[number], nl.exp(row))

    body = round_trip(kernel, numbers(5, 1, 8)).partition("for i in range(4):")[2]
    assert re.findall(r"(?:nl|nisa)\.(\w+)\(", body) == ["ndarray", "dma_copy", "ndarray", "activation", "dma_copy"]
    assert body.split()[0] == "row"


@pytest.mark.parametrize(("index", "is_noted"), [(lambda i: i % 4, True), (lambda i: 3 - i, False)])
def test_the_header_says_if_scalars_are_divided(index, is_noted, round_trip):
    source = round_trip(lambda x, i: stored(nl.load(x[index(nisa.scalar_load(i))])), counting(4, 1, 8), one(2))
    assert ("# It uses // or % on scalars" in source) is is_noted


def test_other_shapes_are_refused(retrace):
    kernel = retrace(compiled(lambda x: stored(nl.load(x)), numbers(4, 8)))
    for other in (numbers(4, 9), numbers(4, 8, dtype=np.float16)):
        with pytest.raises(AssertionError):
            nki_compiler.compile(kernel, other)


def test_two_cores_share_what_differs_only_in_offsets(round_trip):
    q, k, v = (numbers(*shape, dtype=bfloat16) for shape in ((128, 256), (128, 1024), (1024, 128)))
    source = round_trip(flash_attention, q, k, v, lnc=2)
    assert "128 * core" in source and "if core" not in source


def test_two_cores_with_different_work_get_a_branch(round_trip):
    def kernel(x):
        out = tile(2, 8, buffer=nl.shared_hbm)
        row = nl.load(x)
        nl.store(out[nl.program_id(0)], nl.exp(row) if nl.program_id(0) else row)
        return out

    assert "if core == 1:" in round_trip(kernel, numbers(1, 8), lnc=2)


VIEWS = {
    "x[2:6, 1, 3:8:2]": lambda x: x[2:6, 1, 3:9:2],
    "x[:, :, 5].permute((1, 0))": lambda x: x.permute((1, 0, 2))[:, :, 5],
    "x[0, 0:1].broadcast(0, 5)": lambda x: x[0, 0:1].broadcast(0, 5),
    "x.reshape((32, 16))[1:9]": lambda x: x.reshape((32, 16))[1:9],
    "x.view(nl.uint16)[:, 3]": lambda x: x.view(nl.uint16)[:, 3],
    "x.ap([[3, 4], [1, 40]], offset=7)": lambda x: x.ap([[3, 4], [1, 40]], offset=7),
}


@pytest.mark.parametrize("text", VIEWS)
def test_views(text, round_trip):
    source = round_trip(lambda x: stored(nl.load(VIEWS[text](x))), counting(8, 4, 16))
    assert f"src={text})" in source


def test_scalars_keep_their_names_and_their_parentheses(round_trip):
    def kernel(x, count):
        total = nl.zeros((1, 8), nl.float32)
        bound = nisa.scalar_load(count)

        def add_rows(step):
            for shift in range(3):
                row = (step + shift) * 2 - (bound - (2 * shift + 3))
                nisa.tensor_tensor(total, total, nl.load(x[nl.ds(row, 1)]), nl.add)

        nl.fori_loop(0, bound, add_rows)
        return stored(total)

    source = round_trip(kernel, counting(32, 8), one(3))
    assert "def body(step):" in source and "row = (step + i) * 2 - (bound - (2 * i + 3))" in source


def test_registers_and_while_loops(round_trip):
    def kernel(x, count):
        left, total = nl.load(count), nl.zeros((1, 8), nl.float32)

        def body(register):
            nisa.tensor_tensor(total, total, nl.load(x.ap([[8, 1], [1, 8]], scalar_offset=register)), nl.add)
            nisa.tensor_scalar(left, left, nl.subtract, 1)
            return nisa.register_alloc(left)

        nl.while_loop(nisa.register_alloc(left), body)
        nl.fori_loop(0, nisa.register_alloc(2), lambda row: nl.store(x[row], total))
        return stored(total)

    assert "nl.while_loop(" in round_trip(kernel, counting(8, 8), one(3))


def test_ordering_regions_names_and_addresses_are_kept(round_trip, retrace):
    def kernel(x):
        first, second = tile(4, 8, address=(32, 64)), tile(4, 8)
        nl.profiler_region_open("fill")
        with nl.no_reorder():
            for column in range(0, 8, 2):
                filled = nisa.memset(first[:, column : column + 2], 1.0, name=f"fill_{column}")
        nl.profiler_region_close()
        nisa.dma_copy(second, x)
        nisa.dma_copy(x, first).depends_on(filled)
        return stored(second)

    source = round_trip(kernel, numbers(4, 8))
    assert "with nl.no_reorder():" in source and "address=(32, 64)" in source and "name=f'fill_{2 * i}'" in source

    def edges(program):
        return re.findall(r'(?:name|region) ".*?"|(?:label|after|follows) \S+', program.ir("nki"))

    program = compiled(kernel, numbers(4, 8))
    assert edges(nki_compiler.compile(retrace(program), numbers(4, 8))) == edges(program)


@pytest.mark.parametrize(
    "constant", [counting(2, 3, dtype=np.int16), numbers(40, 8, dtype=bfloat16), one(np.nan, "f4")]
)
def test_constants(constant, round_trip):
    def kernel():
        return stored(nl.load(nl.shared_constant(constant))), stored(nl.shared_identity_matrix(4, nl.float32))

    assert "nl.shared_identity_matrix(4" in round_trip(kernel)


@dataclass
class Weights:
    bias: object


def test_containers_of_arguments_and_results_keep_their_shape(retrace):
    def kernel(rows, scale, weights, *more):
        loaded = [stored(nl.multiply(nl.load(each), scale)) for each in (*rows, weights["w"].bias, *more)]
        return {"rows": loaded[:2], "rest": tuple(loaded[2:])}

    x = counting(2, 4)
    emitted = retrace(compiled(kernel, [x, x + 1], 2.0, {"w": Weights(x + 2)}, x + 3))
    result = nki.simulate(emitted)([x, x + 1], {"w": Weights(x + 2)}, x + 3)
    assert (type(result["rows"]), type(result["rest"])) == (list, tuple)
    np.testing.assert_array_equal([*result["rows"], *result["rest"]], [2 * (x + shift) for shift in range(4)])


HOSTILE = ['"""\nraise SystemExit #', "'{raise_}1\\", "\r\nimport os", "nl", "for", "é 1", "x[print(1)]", "\0\1,\0"]


@pytest.mark.parametrize("text", HOSTILE)
def test_users_text_stays_text(text, round_trip):
    def quoted(string):
        return '"' + "".join(f"\\{byte:02X}" for byte in string.encode()) + '"'

    view = "f32[p0 + 0 | 1:4, 1:8]"
    program = nki_compiler.compile_ir(f"""
    builtin.module attributes {{nki.kernel = {quoted(text)}}} {{
      nki.core at {quoted(text)}:1:1 {{
        %x = nki.argument shared_hbm f32[4, 8] name {quoted(text)}
        %range = nki.alloc sbuf f32[4, 8]
        nki.memset(dst = %range {view}) {{value = 1}} name {quoted(text + "1")}
        nki.memset(dst = %range {view}) {{value = 2}} name {quoted(text + "2")}
        nki.memset(dst = %range {view}) {{value = 3}} name {quoted(text + "3")}
        nki.dma_copy(dst = %x f32[0 | 8:4, 1:8], src = %range {view})
        nki.return()
      }}
    }}""")
    tree = ast.parse(round_trip(program, numbers(4, 8)))
    assert [type(node) for node in tree.body] == [ast.Import] * 3 + [ast.FunctionDef]
    called = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    assert called == {"tuple", "range", "nl.ndarray", "nisa.memset", "nisa.dma_copy"}


def test_ir_that_a_pass_leaves_can_mix_constants_registers_and_scalars(retrace):
    program = nki_compiler.compile_ir("""
    nki.core {
      %x = nki.argument shared_hbm i32[1, 2]
      %r = nki.register_alloc : !nki.register
      %five = nki.constant 5 : i32
      %one = nki.constant 1 : i32
      nki.register_move %r, %five
      %old = nki.register_read %r : i32
      nki.register_move %r, %one
      %square = nki.mul %old, %old : i32
      nki.scalar_store(dst = %x i32[0 | 1:1, 1:1], value = %square)
      nki.scalar_store(dst = %x i32[0 | 1:1, 1:1] + scalar %one * 4, value = %five)
      nki.return()
    }""")
    x = np.zeros((1, 2), np.int32)
    nki.simulate(retrace(program))(x)
    assert x.tolist() == [[25, 5]]


def test_ir_that_no_source_gives_is_refused_at_its_line():
    program = nki_compiler.compile_ir("""nki.core {
      %x = nki.argument shared_hbm i64[1, 1]
      %wide = nki.constant 5 : i64
      nki.scalar_store(dst = %x i64[0 | 1:1, 1:1], value = %wide)
      nki.return()
    }""")
    with pytest.raises(nki_compiler.CompileError) as error:
        program.source()
    assert [(each.code, each.line) for each in error.value.diagnostics] == [("not-supported", 4)]


def test_collectives(retrace):
    ranks = ncc.ReplicaGroup([[0, 1]])

    def kernel(x, table):
        mine = stored(nl.load(table[ncc.rank_id()]))
        total, passed = (tile(1, 8, buffer=nl.shared_hbm) for _ in range(2))
        ncc.all_reduce([mine], [total], ranks, nl.add)
        ncc.collective_permute_implicit([[stored(nl.load(x))]], [[passed]], ranks)
        return stored(nl.load(total)), stored(nl.load(passed))

    table, rows = counting(2, 1, 8), [numbers(1, 8, seed=seed) for seed in range(2)]
    emitted = retrace(compiled(kernel, rows[0], table))
    results = nki_compiler.compile(emitted, rows[0], table).run_ranks([(row, table) for row in rows])
    np.testing.assert_array_equal(results, [(table.sum(0), row) for row in rows[::-1]])
