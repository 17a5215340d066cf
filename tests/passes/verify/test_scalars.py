"""The rules of scalars, registers and device loops, and the warnings of the range analysis."""

import operator

import nki.isa as nisa
import nki.language as nl
import pytest
from verdicts import codes, hbm, ps, rule, rules, sb, scalar, verdict


def store(value, t="i32"):
    nisa.scalar_store(sb(1, 1, t=t), value)


def fetch(index, memory=hbm, **more):
    nisa.dma_copy(sb(4, 2), memory(4, 8)[:, nl.ds(index, 2)], **more)


def loop(upper, body=lambda i: None, lower=0, step=1):
    def without_result(i):
        body(i)

    nl.fori_loop(lower, upper, without_result, step)


def nothing(value):
    pass


test_widths = rules(
    *(
        rule("scalar-width-mix", lambda t, op=op: op(scalar(), scalar(t)), "i64", "i32", "int64")
        for op in (operator.add, operator.sub, operator.mul, operator.mod, operator.lt)
    ),
    rule("scalar-width-mix", lambda t: store(scalar("i64"), t), "i32", "i64"),
    rule("scalar-width-mix", lambda t: loop(2, lambda i: scalar(t) + i), "i64", "i32", "loop variable is always int32"),
    rule("scalar-literal-range", lambda n: scalar() + n, 2**31, 2**31 - 1),
    rule("scalar-literal-range", lambda n: n * scalar(), -(2**31) - 1, -(2**31)),
    rule("scalar-literal-range", lambda n: scalar("i64") - n, 2**63, 2**63 - 1),
    rule("scalar-literal-range", lambda n: loop(n), 2**31, 2**31 - 1),
    rule("scalar-literal-range", lambda n: nisa.register_alloc(n), 2**32, 5),
    rule("scalar-too-wide", lambda t: scalar(t) >= 3, "i64", "i32"),
    rule("scalar-too-wide", lambda t: scalar(t) // 3, "i64", "i32"),
    rule("scalar-too-wide", lambda t: loop(scalar(t) + 1), "i64", "i32"),
    rule("scalar-too-wide", lambda t: loop(9, lower=scalar(t)), "i64", "i32"),
    rule("scalar-offset-width", lambda m: fetch(scalar("i64"), m), sb, hbm),
    rule("scalar-offset-width", lambda t: nisa.memset(ps(4, 8)[:, nl.ds(scalar(t), 2)], 0), "i64", "i32", "PSUM"),
    *(
        rule("scalar-comparison-used", lambda then: then(scalar() < 3), use, nothing)
        for use in (store, fetch, loop, operator.neg, lambda small: small + small, lambda small: small == 1)
    ),
)

test_loads_and_stores = rules(
    rule("scalar-tile", lambda t: store(scalar(t) + 2**40, "i64"), "u64", "i64", "nl.int64"),
    rule("scalar-tile", lambda t: scalar(t), "f32", "i32"),
    rule("scalar-tile", lambda t: store(scalar(), t), "u32", "i32"),
    rule("scalar-tile", lambda f: nisa.scalar_load(sb(1, f, t="i32")), 2, 1),
    rule("scalar-tile", lambda t: nisa.register_load(nisa.register_alloc(), sb(1, 1, t=t)), "i64", "u8"),
    rule("scalar-tile", lambda p: nisa.register_store(sb(p, 1, t="i32"), nisa.register_alloc(0)), 2, 1),
    rule("scalar-tile", lambda t: fetch(sb(1, 1, t=t)), "f32", "u32"),
    rule("operand-memory", lambda m: fetch(m(1, 1, t="i32")), hbm, sb, "offset tile"),
    rule("scalar-store-constant", lambda value: store(value()), int, scalar, "memset"),
)


def after_loop(make, use, inside):
    kept = []
    loop(2, lambda i: (use if inside else kept.append)(make(i)))
    for value in kept:
        use(value)


def wait_for_a_loop(kind):
    after_loop(
        lambda i: nisa.memset(sb(1, 1), 0), lambda fill: nisa.memset(sb(1, 1), 0).depends_on(fill, kind=kind), False
    )


def wait_in_a_loop(kind):
    fill = nisa.memset(sb(1, 1), 0)
    loop(2, lambda i: nisa.memset(sb(1, 1), 0).depends_on(fill, kind=kind))


test_loops = rules(
    rule("loop-step", lambda step: loop(4, step=step), 0, 3),
    rule("loop-condition", lambda make: nl.while_loop(make(), lambda r: r), scalar, nisa.register_alloc),
    rule("loop-scope", lambda inside: after_loop(lambda i: i, store, inside), False, True, "loop variable"),
    rule("loop-scope", lambda inside: after_loop(lambda i: i + 1, lambda v: store(v * 2), inside), False, True),
    rule("loop-scope", lambda inside: after_loop(lambda i: sb(1, 1), lambda t: nisa.memset(t, 0), inside), False, True),
    rule("loop-scope", lambda inside: after_loop(lambda i: nisa.register_alloc(1), loop, inside), False, True),
    rule("dependency-scope", lambda kind: wait_for_a_loop(kind), nisa.dependency.runtime, nisa.dependency.schedule),
    rule("dependency-scope", lambda body: body(nisa.dependency.runtime), wait_for_a_loop, wait_in_a_loop),
)


def test_uses_of_a_poisoned_value_are_not_reported():
    def body():
        wrong = scalar() * scalar("i64")
        store(wrong + scalar("i64"), "i64")
        loop(wrong)
        store(scalar("i64") < 3)

    assert codes(body) == ["scalar-width-mix", "scalar-too-wide"]


def test_a_note_says_where_a_scalar_was_loaded():
    def body():
        base = nisa.scalar_load(sb(1, 1, t="i64"))
        loop(2, lambda i: base * 2 + i)

    (found,) = verdict(body)
    assert found.message == "cannot add an int32 scalar to an int64 scalar"
    assert "`base` was loaded as int64" in found.notes[0] and f":{body.__code__.co_firstlineno + 1}" in found.notes[0]


def cancelled(then):
    unknown = scalar()
    fetch(unknown - unknown + then)


test_ranges = rules(
    rule("offset-must-stray", lambda n: loop(n, fetch), 8, 7, "is 7, but only 0 to 6"),
    rule("offset-must-stray", lambda n: loop(3, lambda i: fetch(n - i)), 1, 2, "is -1"),
    rule("offset-must-stray", lambda n: loop(n, fetch, step=3), 10, 9),
    rule("offset-must-stray", lambda n: loop(n, lambda i: fetch(i * i, sb)), 4, 3),
    rule("offset-must-stray", lambda n: loop(1000, lambda i: fetch(i % n)), 1000, 7),
    rule(
        "offset-must-stray",
        lambda n: loop(n, lambda i: loop(i + 1, lambda j: fetch(i + j))),
        5,
        4,
        "variables are (4, 4)",
    ),
    rule("offset-must-stray", lambda n: fetch(scalar() % 4 + n), 7, 6),
    rule("offset-must-stray", lambda n: fetch(nisa.register_alloc(n)), 7, 6),
    rule("offset-must-stray", lambda n: cancelled(n), 7, 6),
    rule("offset-must-stray", lambda mode: loop(99, lambda i: fetch(i, oob_mode=mode)), *nisa.oob_mode),
    rule("scalar-must-wrap", lambda n: loop(n, lambda i: store(i * 2**30)), 3, 2, "wraps to -2147483648"),
    rule("scalar-must-wrap", lambda n: loop(4, lambda i: fetch(i * n * 2 - i)), 2**30, 1),
    rule("scalar-zero-divisor", lambda n: loop(4, lambda i: scalar() % (i - n)), 2, 4),
)


def rewritten_register():
    register = nisa.register_alloc(99)
    loop(scalar(), lambda i: nisa.register_move(register, 0))
    fetch(register)


@pytest.mark.parametrize(
    "body",
    [
        lambda: fetch(scalar() * 100000),
        lambda: loop(99, lambda i: fetch(i - i)),
        lambda: loop(99, lambda i: fetch(i * i - i * i)),
        lambda: loop(99, lambda i: fetch(i - i // 4 * 4)),
        lambda: loop(99, lambda i: fetch(i + scalar())),
        lambda: loop(99, lambda i: loop(i + 2, lambda j: fetch(j - i), lower=i)),
        lambda: loop(scalar(), lambda i: fetch(i + 99)),
        lambda: loop(0, lambda i: fetch(i + 99)),
        lambda: loop(7, lambda i: loop(7 - i, lambda j: fetch(i + j))),
        lambda: nl.while_loop(nisa.register_alloc(), lambda r: fetch(nisa.register_alloc(99)) or r),
        rewritten_register,
    ],
)
def test_no_warning_without_proof(body):
    assert codes(body) == []
