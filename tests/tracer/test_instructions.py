"""Each function of `nki.isa` records its arguments under their own names."""

import inspect
import math

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from tracer.recording import attempt, named, recorded, round_trips

from nki_compiler.dialects.nki import (
    INSTRUCTIONS,
    CollectiveInstruction,
    ComputeInstruction,
    CoreBarrierOp,
    DmaInstruction,
)

KINDS = [
    kind
    for kind, op in INSTRUCTIONS.items()
    if issubclass(op, ComputeInstruction | DmaInstruction | CoreBarrierOp) and not issubclass(op, CollectiveInstruction)
]
SAMPLES = {
    "True or False": lambda default: (not default, not default),
    "an int": lambda default: (np.int64(7), 7),
    "a number": lambda default: (np.float32(0.25), 0.25),
    "a sequence of ints": lambda default: ([np.int32(1)], (1,)),
    "a sequence of numbers": lambda default: ([1.0], (1.0,)),
    "a sequence of sequences of 2 ints": lambda default: ([[1, 4]], ((1, 4),)),
}
ENUMS = {"perf_mode": "matmul_perf_mode"}


def tile(columns=4):
    return nl.ndarray((4, columns), nl.float32)


def sample(name, option):
    """An argument that is not the default, and what the option should then hold."""
    if option.expected in SAMPLES:
        return SAMPLES[option.expected](option.default)
    if "operator" in option.expected:
        return nl.subtract, "subtract"
    member = list(getattr(nisa, ENUMS.get(name, name)))[-1]
    return member, member.name


@pytest.mark.parametrize("prefer_tiles", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_every_argument_is_recorded(kind, prefer_tiles):
    function, signature = getattr(nisa, kind), INSTRUCTIONS[kind].signature()
    names = [name for name in inspect.signature(function).parameters if name not in ("name", "dtype")]
    roles = [name for name in names if name in signature.operands and (prefer_tiles or name not in signature.options)]
    options = {name: sample(name, signature.all_options[name]) for name in names if name not in roles}

    def kernel():
        tiles = {role: [tile(n + 1)] if role == "srcs" else tile(n + 1) for n, role in enumerate(roles)}
        assert isinstance(function(**tiles, **{k: v[0] for k, v in options.items()}, name="it"), nisa.NkiInstruction)

    (op,) = named(ops := recorded(kernel), kind)
    assert {role: access.free_size for role, access in op.form.operands()} == {r: n + 1 for n, r in enumerate(roles)}
    assert repr({name: op.form.options[name] for name in options}) == repr({k: v[1] for k, v in options.items()})
    assert op.get("name") == "it" and round_trips(ops[0].parent_op())


@pytest.mark.parametrize("kind", KINDS)
def test_defaults_are_those_of_the_dialect(kind):
    options = INSTRUCTIONS[kind].signature().all_options
    for name, parameter in inspect.signature(getattr(nisa, kind)).parameters.items():
        if name in options and parameter.default not in (None, parameter.empty):
            assert getattr(parameter.default, "name", parameter.default) == options[name].default


def test_equal_numbers_of_different_type_or_sign_get_separate_forms():
    values = [1, 1.0, True, np.float32(1), 0.0, -0.0, math.inf]

    def kernel():
        for value in values:
            nisa.memset(tile(), value)

    found = [repr(op.form.options["value"]) for op in named(recorded(kernel), "memset")]
    assert found == ["1", "1.0", "1", "1.0", "0.0", "-0.0", "inf"]


@pytest.mark.parametrize(
    "operator, name",
    [(np.add, "add"), (np.max, "maximum"), (nl.max, "maximum"), (nl.min, "minimum"), (nl.Op("multiply"), "multiply")],
)
def test_other_spellings_of_an_operator(operator, name):
    def kernel():
        nisa.tensor_reduce(tile(1), operator, nl.ndarray((4, 2, 2), nl.float32), axis=[-1, 1])

    (op,) = named(recorded(kernel), "tensor_reduce")
    assert (op.form.options["op"], op.form.options["axis"]) == (name, (1, 2))


@pytest.mark.parametrize(
    "call, says",
    [
        (lambda t: nisa.memset(t, 0, engine="vector"), "member of nisa.engine"),
        (lambda t: nisa.memset(t, 0, engine=5), "member of nisa.engine"),
        (lambda t: nisa.dma_copy(t, t, oob_mode=1), "member of nisa.oob_mode"),
        (lambda t: nisa.dma_copy(t, t, dge_mode="swdge"), "member of nisa.dge_mode"),
        (lambda t: nisa.dma_copy(t, t, dge_mode=nisa.oob_mode.skip), "member of nisa.dge_mode"),
        (lambda t: nisa.tensor_tensor(t, t, t, "add"), "operator of nki.language"),
        (lambda t: nisa.tensor_tensor(t, t, t, max), "operator of nki.language"),
        (lambda t: nisa.tensor_tensor(t, t, 2.0, nl.add), "data2 must be an NkiTensor, not float"),
        (lambda t: nisa.dma_copy(t, np.zeros(4)), "shared_constant"),
        (lambda t: nisa.dma_copy(t, None), "needs the tensor src"),
        (lambda t: nisa.dma_compute(t, t, nl.add), "list of tensors"),
        (lambda t: nisa.memset(t, t), "not a tile"),
        (lambda t: nisa.memset(t, "0"), "a number"),
        (lambda t: nisa.iota(t, [1, 4]), "sequences of 2 ints"),
        (lambda t: nisa.memset(t, 0, name=3), "name must be a string"),
    ],
)
def test_a_malformed_call(call, says):
    with pytest.raises(TypeError, match=says):
        recorded(lambda: call(tile()))


def test_the_raw_values_of_older_releases_are_a_warning():
    def kernel():
        nisa.dma_copy(tile(), tile(), dge_mode=3)
        nisa.nc_matmul(tile(), tile(), tile(), perf_mode="double_row")

    traced, found = attempt(kernel)
    copy, product = named(traced.module.walk(), "dma_copy", "nc_matmul")
    assert (copy.form.options["dge_mode"], product.form.options["perf_mode"]) == ("none", "double_row")
    assert [(d.severity, d.code) for d in found] == [("warning", "raw-enum-value")]
    assert found[0].notes[0] == f"this warning also applies to line {found[0].line + 1} of the file"


def fills(kernel, **options):
    return named(recorded(kernel, **options), "memset")


def fill(name=None):
    return nisa.memset(tile(), 0, name=name)


def test_depends_on():
    def kernel():
        first, second, third = fill(), fill(), fill()
        assert third.depends_on(first, first).depends_on(second, kind=nisa.dependency.schedule) is third

    first, second, third = fills(kernel)
    assert (third.get("after"), third.get("follows")) == ((first.get("label"),), (second.get("label"),))
    assert first.get("label") != second.get("label")


def test_no_reorder_chains_just_its_own_instructions():
    def kernel():
        fill()
        with nl.no_reorder():
            fill()
            with nl.no_reorder():
                fill()
            fill()
        fill()

    ops = fills(kernel)
    assert [op.get("follows") for op in ops] == [None, None, (ops[1].get("label"),), (ops[2].get("label"),), None]


def test_with_schedule_joins_instructions_by_name():
    a, b, c = fills(lambda: [fill(name) for name in "abc"].clear(), edges=[("c", ["a", "b"]), ("a", "b")])
    assert (a.get("after"), c.get("after")) == ((b.get("label"),), (a.get("label"), b.get("label")))


def test_profiler_regions_nest():
    def kernel():
        for label in ("outer", "inner"):
            nl.profiler_region_open(label, color="#fff")
            fill()
        for _ in range(2):
            nl.profiler_region_close()
            fill()

    assert [op.get("region") for op in fills(kernel)] == ["outer", "outer|inner", "outer", None]
    assert [d.code for d in attempt(nl.profiler_region_close)[1]] == ["profiler-region"]
    with pytest.raises(ValueError, match="label"):
        recorded(lambda: nl.profiler_region_open("a|b"))
