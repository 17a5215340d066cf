"""`verify-trn` accepts small legal modules, and reports the right code for each kind of error."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nki_compiler.dialects.encoding import tables_for
from nki_compiler.dialects.text import parse_module
from nki_compiler.passes.verify_trn import check_trn, implied_waits

ENGINES = ("tensor", "vector", "scalar", "gpsimd", "sync")
TENSORS = """
t0 = argument "x" shared_hbm f32[8, 64] 4096 at "k.py":1:1
t1 = allocated "a" sbuf f32[40, 64] p0 + 0 at "k.py":2:1
t2 = allocated "b" sbuf f32[8, 64] p0 + 256 at "k.py":3:1
t3 = allocated "c" sbuf f32[8, 64] p0 + 512 at "k.py":4:1
"""
X = "t0 shared_hbm f32[4096 | 64:8, 1:64]"
A, B, C = (f"t{1 + n} sbuf f32[p0 + {256 * n} | 1:8, 1:64]" for n in range(3))


def op(engine, head, options="", tail=""):
    return engine, f"trn.{head} {{{options}{', ' if options else ''}engine = {engine}}} {tail}"


def fill(dst, tail="", engine="vector"):
    return op(engine, f"memset(dst = {dst})", "value = 0", tail)


def copy(dst, src, tail="", engine="vector"):
    return op(engine, f"tensor_copy(dst = {dst}, src = {src})", "", tail)


def dma(dst, src, tail="", engine="gpsimd"):
    return op(
        engine, f"dma_copy(dst = {dst}, src = {src})", f"dge_mode = {'swdge' if engine == 'gpsimd' else 'hwdge'}", tail
    )


def wait(engine, condition):
    return op(engine, "event_semaphore()", "", f"wait {condition}")


def move(register, engine="gpsimd", tail=""):
    return op(engine, f"move {register} = ()", "immediate = 0", tail)


def table(name):
    return op("scalar", "act_table_load()", f'table = "{name}"')


def on_every_engine(head, options):
    return [op(engine, head, options) for engine in ENGINES]


def loop(*body):
    return [
        *on_every_engine("move r9 = ()", "immediate = 0"),
        *on_every_engine("barrier()", "number = 0"),
        *on_every_engine("label()", 'target = "head"'),
        *body,
        *on_every_engine("barrier()", "number = 1"),
        *on_every_engine("compare_branch(r9)", 'condition = ne, immediate = 0, target = "head"'),
    ]


def module(ops, tensors=TENSORS):
    ops = [*ops, op("sync", "return()")]
    streams = ("\n".join([f"trn.stream {e} {{", *(text for on, text in ops if on == e), "}"]) for e in ENGINES)
    parsed = parse_module("\n".join([f"trn.core tensors {{{tensors}}} {{", *streams, "}"]))
    parsed.verify()
    return parsed


def codes(ops, tensors=TENSORS):
    return {diagnostic.code for diagnostic in check_trn(module(ops, tensors))}


DONE = wait("sync", "S16 >= 16")
DYNAMIC_ROW = "t0 shared_hbm f32[4096 | 64:1, 1:64] + scalar r2_r3 * 256"
ROW = "t1 sbuf f32[p0 + 0 | 1:1, 1:64]"
EXP = op("scalar", f"activation(dst = {A}, data = {B})", "op = exp")

LEGAL = {
    "write after write on one engine": [fill(A), fill(A)],
    "write after read on one engine": [copy(B, A), fill(A)],
    "the partition step of a single partition is unused": [fill("t1 sbuf f32[p0 + 0 | 0:1, 1:8] skew 2")],
    "in place": [copy(A, A)],
    "read after write with a wait": [fill(A, "update S6"), copy(B, A, "wait S6 >= 1")],
    "an engine completes in order": [fill(A), fill(B, "update S6"), copy(C, A, "wait S6 >= 1", "scalar")],
    "a wait blocks what follows": [fill(A, "update S6"), wait("scalar", "S6 >= 1"), copy(B, A, "", "scalar")],
    "happens-before is transitive": [
        fill(A, "update S6"),
        fill(B, "wait S6 >= 1 update S3", "gpsimd"),
        copy(C, A, "wait S3 >= 1", "scalar"),
    ],
    "two reads": [copy(B, A), copy(C, A, "", "scalar")],
    "a queue completes in order": [dma(A, X, "update S17"), dma(B, X, "update S16"), DONE],
    "a semaphore reused after a wait": [
        dma(A, X, "update S16"),
        dma(B, X, "wait S16 >= 16 update S16"),
        wait("sync", "S16 >= 32"),
    ],
    "a barrier drains the engines": [fill(A), *loop(copy(B, A, "", "scalar"))],
    "any engine may wait for a transfer": loop(dma(A, X, "update S16"), wait("tensor", "S16 >= 16")),
    "a register with a wait": [move("r2_r3", tail="update S3"), dma(ROW, DYNAMIC_ROW, "wait S3 >= 1 update S16"), DONE],
    "a sequencer needs no wait": [move("r1"), op("gpsimd", "move r2 = (r1)")],
}

ILLEGAL = {
    "trn-race": [
        [fill(A), copy(B, A)],
        [fill(A), fill(A, "", "gpsimd")],
        [copy(B, A), fill(A, "", "gpsimd")],
        [fill(B, "update S6"), fill(A, "update S6"), copy(C, A, "wait S6 >= 1", "scalar")],
        [dma(A, X, "update S17"), dma(A, X, "update S16"), DONE],
        [dma(X, A, "update S16"), fill(A, "", "gpsimd"), DONE],
        [dma(A, X, "update S16"), fill(B, "update S3", "gpsimd"), copy(C, A, "wait S3 >= 1"), DONE],
        [dma(A, X, "update S32", "scalar"), dma(B, X, "update S16"), DONE],
        [dma(A, X, "update S16"), wait("vector", "S16 >= 16")],
        loop(dma(A, X, "update S16")),
        [move("r2_r3"), dma(ROW, DYNAMIC_ROW, "update S16"), DONE],
        [
            move("r2_r3", tail="update S3"),
            dma(ROW, DYNAMIC_ROW, "wait S3 >= 1 update S16"),
            dma("t0 shared_hbm f32[5888 | 64:1, 1:64]", "t2 sbuf f32[p0 + 256 | 1:1, 1:64]", "update S32", "sync"),
            wait("sync", "S32 >= 16"),
            DONE,
        ],
    ],
    "trn-deadlock": [
        [fill(A, "update S6"), wait("scalar", "S6 >= 2")],
        [fill(A, "wait S3 >= 1 update S6"), fill(B, "wait S6 >= 1 update S3", "gpsimd")],
        [fill(A, "update S6"), *loop(wait("scalar", "S6 >= 1"))],
    ],
    "trn-semaphore": [
        [fill(A, "update S2")],
        [fill(A, "update S256")],
        [fill(A, "update S6"), fill(B, "update S6", "gpsimd")],
        [dma(A, X, "update S16"), dma(B, X, "update S16"), wait("sync", "S16 >= 32")],
        [dma(A, X, "update S16"), wait("sync", "S16 >= 15")],
    ],
    "trn-register": [
        [move("r64")],
        [move("v1")],
        [move("r3_r4")],
        [move("r1", "vector"), op("gpsimd", "move r2 = (r1)")],
        [move("r2_r3"), move("r3"), op("gpsimd", "move r4_r5 = (r2_r3)")],
        [move("r2_r3"), *loop(op("gpsimd", "move r4_r5 = (r2_r3)"), move("r2"))],
        [move("r2_r3"), op("gpsimd", "alu r2_r3 = (r2_r3)", "op = divide, immediate = 2")],
    ],
    "trn-control-flow": [
        [op("vector", "barrier()", "number = 0")],
        [*on_every_engine("barrier()", "number = 0")[1:], op("tensor", "barrier()", "number = 1")],
        [item for item in loop() if "number = 1" not in item[1]],
        [op("sync", "return()")],
    ],
    "trn-address": [[fill("t1 sbuf f32[p0 + 4 | 1:8, 1:64]")], [fill("t1 sbuf f32[p0 + 0 | 1:41, 1:64]")]],
    "trn-limit": [
        [dma(A, "t0 shared_hbm f32[4096 | 1:8, 8:8, 64:8]", "update S16"), DONE],
        [op("vector", f"dma_copy(dst = {A}, src = {X})", "dge_mode = swdge", "update S16"), DONE],
    ],
    "pattern-rank": [[fill("t1 sbuf f32[p0 + 0 | 1:8, 1:2, 2:2, 4:2, 8:2, 16:2]")]],
    "operand-shape": [[copy(A, "t2 sbuf f32[p0 + 256 | 1:8, 1:63]")]],
    "trn-order": [
        [fill(A, "order 2"), fill(B, "order 1")],
        [fill(A, "order 2 update S6"), fill(B, "order 1 wait S6 >= 1", "gpsimd")],
    ],
    "trn-table": [[EXP], [table("no such set"), EXP]],
}


@pytest.mark.parametrize("name", LEGAL)
def test_a_legal_module_passes(name):
    assert check_trn(module(LEGAL[name])) == []


@pytest.mark.parametrize(("code", "ops"), [(code, ops) for code, cases in ILLEGAL.items() for ops in cases])
def test_an_illegal_module_gets_its_code(code, ops):
    assert codes(ops) == {code}


def test_a_table_must_stay_loaded_across_the_back_edge():
    right = table(min(tables_for(next(o for o in module([EXP]).walk() if o.name == "trn.activation").form)))
    assert codes([right, *loop(EXP)]) == set()
    assert codes([right, *loop(EXP, table("another"))]) == {"trn-table"}


def test_a_step_must_fit_its_field():
    wide = TENSORS + 't4 = allocated "" sbuf u8[1, 40000] p0 + 1024 at "k.py":5:1'
    assert codes([fill("t4 sbuf u8[p0 + 1024 | 1:1, 32767:2]")], wide) == set()
    assert codes([fill("t4 sbuf u8[p0 + 1024 | 1:1, 32768:2]")], wide) == {"trn-limit"}


def test_a_tensor_must_lie_in_its_memory():
    assert codes([], TENSORS.replace("p0 + 512", "p0 + 212736")) == {"trn-address"}
    assert codes([], TENSORS.replace("p0 + 512", "p0 + 212728")) == set()


def test_tensors_may_share_bytes_unless_both_are_live():
    shared, b = TENSORS.replace("p0 + 256", "p0 + 0"), B.replace("256", "0")
    read_a = copy(C, A, "wait S6 >= 1")
    assert codes([fill(A, "update S6"), read_a, fill(b)], shared) == set()
    assert codes([fill(A, "update S6"), copy(b, A, "wait S6 >= 1")], shared) == set()
    head, tail = b.replace("1:64", "1:32"), A.replace("0 | 1:8, 1:64", "128 | 1:8, 1:32")
    assert codes([fill(A, "update S6"), fill(head), copy(tail, tail, "wait S6 >= 1")], shared) == set()
    clash = [fill(A), fill(b, "update S6"), read_a]
    assert codes(clash, shared) == {"trn-overlap"}
    assert codes(clash, shared.replace('allocated "a"', 'pinned "a"')) == {"trn-overlap"}
    assert codes(clash, shared.replace("allocated", "pinned")) == set()
    assert codes([fill(A), *loop(copy(C, A), fill(b))], shared) == {"trn-overlap"}
    each_trip = loop(fill(A, "update S6"), read_a, fill(b))
    assert codes(each_trip, shared) == {"trn-overlap"}
    assert codes(each_trip, shared.replace("p0 + 0 at", "p0 + 0 in_loop 0 at")) == set()


def test_waits_that_others_imply_are_counted():
    first, second = fill(A, "update S6"), fill(B, "wait S6 >= 1 update S3", "gpsimd")
    needed = [first, second, wait("scalar", "S3 >= 1")]
    assert implied_waits(module(needed)) == []
    assert len(implied_waits(module([*needed, wait("scalar", "S6 >= 1")]))) == 1
    assert len(implied_waits(module([wait("scalar", "S6 >= 1"), *needed]))) == 1


@st.composite
def patterns(draw):
    """A view of t1, as text and as the (partition, byte) pairs that it touches."""
    dtype, size = draw(st.sampled_from([("u8", 1), ("f16", 2), ("f32", 4)]))
    first, count = draw(st.sampled_from([(0, 1), (0, 32), (0, 33), (32, 2)]))
    dims = draw(st.lists(st.tuples(st.integers(-4, 5), st.integers(1, 3)), min_size=1, max_size=3))
    start = size * draw(st.integers(24, 30))
    elements = {start + size * sum(offsets) for offsets in product(*([s * i for i in range(n)] for s, n in dims))}
    touched = set(product(range(first, first + count), (at + byte for at in elements for byte in range(size))))
    return f"t1 sbuf {dtype}[p{first} + {start} | 1:{count}, {', '.join(f'{s}:{n}' for s, n in dims)}]", touched


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(patterns(), patterns())
def test_a_race_is_reported_exactly_when_bytes_are_shared(first, second):
    race = {"trn-race"} if first[1] & second[1] else set()
    assert codes([fill(first[0]), fill(second[0], "", "gpsimd")]) == race
