"""Kernel arguments and results, source locations, and traces that fail."""

import dataclasses
import runpy
import threading
from typing import NamedTuple

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from tracer.recording import attempt, f32, inside, marked_line, named, recorded, round_trips

from nki_compiler.dialects.nki import cores_of
from nki_compiler.tracer import is_tracing
from nki_compiler.tracer.arguments import TensorSpec, bind


@dataclasses.dataclass(frozen=True)
class Config(nl.NKIObject):
    bias: object
    scale: float = 2.0


class Pair(NamedTuple):
    left: object
    right: object


def test_tensors_are_found_inside_containers():
    def kernel(x, config, *rest, table=None, count=3):
        assert (type(config), config.scale, type(rest[0]), count) == (Config, 2.0, Pair, 3)
        tensors = [x, config.bias, rest[0].left, table["w"][1]]
        assert [tensor.shape for tensor in tensors] == [(1,), (2,), (3,), (4,)]
        assert rest[0].right == np.float32(1) and rest[1] is np.float32

    config = Config(np.zeros(2, ">i4"))
    args = (f32(1), config, Pair(np.zeros(3, bool), np.float32(1)), np.float32)
    arguments = named(recorded(kernel, *args, kwargs={"table": {"w": [0, f32(4)]}}), "argument")
    assert [op.get("name") for op in arguments] == ["x", "config.bias", "rest[0][0]", "table['w'][1]"]
    assert [op.buffer.dtype.name for op in arguments] == ["float32", "int32", "bool", "float32"]
    assert isinstance(config.bias, np.ndarray)


def test_a_torch_tensor():
    torch = pytest.importorskip("torch")
    (argument,) = bind(lambda x: x, [torch.zeros(2, 3, dtype=torch.bfloat16)], {}).tensors
    assert argument.spec == TensorSpec([2, 3], "bf16")


@pytest.mark.parametrize(
    "args, says",
    [
        ((), "missing.*'x'"),
        ((1, 2), "too many"),
        ((np.zeros(2),), "`x`.*float64"),
        ((np.zeros(0, "f4"),), "no element"),
    ],
)
def test_a_bad_argument_list(args, says):
    with pytest.raises(TypeError, match=says):
        bind(lambda x: x, args, {})


def test_the_result_keeps_its_structure():
    def kernel(x, y):
        nl.load(x)
        return {"pair": Pair(y, None), "list": [3, x[1:]]}  # here

    traced, _ = attempt(kernel, f32(4), f32(2))
    (end,) = named(traced.module.walk(), "return")
    assert traced.rebuild(["first", "second"]) == {"pair": ("first", None), "list": [3, "second"]}
    assert ([access.shape for access in end.form.accesses], end.site.line) == ([(2,), (3,)], marked_line(kernel))


def test_each_core_is_traced_separately():
    seen = []

    def kernel():
        seen.append((nl.program_id(), nl.num_programs(), nl.program_ndim()))

    assert [len(cores_of(attempt(kernel, lnc=lnc)[0].module)) for lnc in (1, 2)] == [1, 2]
    assert seen == [(0, 1, 0), (0, 2, 1), (1, 2, 1)]


def helper():
    return nl.zeros(
        (1, 1),
        nl.float32,
    )


def test_a_site_spans_the_call_and_lists_its_callers():
    def kernel():
        tiles = [helper() for _ in range(2)]  # here
        helper()
        assert tiles

    first, second, third = (op.site for op in named(recorded(kernel), "memset"))
    line = helper.__code__.co_firstlineno + 1
    assert first == second and first[:5] == third[:5] == (__file__, line, 12, line + 3, 6)
    assert [[call.line for call in site.callers()] for site in (first, third)] == [
        [marked_line(kernel)],
        [marked_line(kernel) + 1],
    ]
    assert first.assigned_name() == "tiles"


@pytest.mark.parametrize("encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("latin-1", "\n")])
def test_columns_count_characters(tmp_path, encoding, newline):
    lines = [f"# coding: {encoding.removesuffix('-sig')}", "import nki.language as nl", "def kernel():"]
    lines += ["\tgröße = nl.zeros((1, 1), nl.int8, name='é')"]
    path = tmp_path / "a kernel.py"
    path.write_bytes(newline.join(lines).encode(encoding))
    (op,) = named(recorded(runpy.run_path(str(path))["kernel"]), "memset")
    assert op.site[1:5] == (4, lines[3].index("nl.") + 1, 4, len(lines[3]) + 1)


def test_a_failed_trace_keeps_the_ops_before_the_exception():
    def kernel(x):
        def body(i):
            nl.load(x)
            np.zeros(3).reshape(2).sum()  # here

        nl.fori_loop(0, 2, body)

    traced, (error,) = attempt(kernel, f32(4, 4), lnc=2)
    assert isinstance(traced.failure.exception, ValueError) and not is_tracing()
    assert (error.code, error.line, len(error.calls)) == ("python-error", marked_line(kernel), 1)
    assert [op.name for op in named(traced.module.walk(), "dma_copy", "return")] == ["nki.dma_copy"] * 2
    assert round_trips(traced.module)


def test_endless_recursion_is_a_failure_like_any_other():
    def kernel():
        kernel()  # here

    _, (error,) = attempt(kernel)
    assert error.message.startswith("RecursionError") and error.line == marked_line(kernel)


def test_a_value_of_an_earlier_trace_is_refused():
    tile, scalar, fill = inside(lambda: (t := nl.ndarray((1, 1), nl.int32), nisa.scalar_load(t), nisa.memset(t, 0)))
    for use in (lambda: nisa.memset(tile, 0), lambda: scalar + 1, lambda: fill.depends_on(fill)):
        assert [error.code for error in attempt(use)[1]] == ["stale-value"]
    with pytest.raises(RuntimeError, match="inside a kernel"):
        nisa.memset(tile, 0)


def test_threads_trace_concurrently():
    meeting, values = threading.Barrier(2, timeout=10), {}

    def kernel(value):
        for _ in range(3):
            meeting.wait()
            nl.full((1, 1), value, nl.int32)

    def work(value):
        values[value] = [op.form.options["value"] for op in named(recorded(kernel, value), "memset")]

    threads = [threading.Thread(target=work, args=(value,)) for value in (1, 2)]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    assert values == {1: [1] * 3, 2: [2] * 3}


def test_dataclass_constructors_are_lenient_inside_a_kernel():
    @dataclasses.dataclass
    class Section(nl.NKIObject):
        start: int
        end: int
        label = None

    section = inside(lambda: Section(start=1, label="a"))
    assert vars(section) == {"start": 1, "label": "a"} and Section(1, 2).end == 2
    with pytest.raises(TypeError, match="lable"):
        inside(lambda: Section(1, 2, lable="a"))
    with pytest.raises(TypeError, match="end"):
        Section(1)


def test_an_ignored_setting_gets_a_warning(monkeypatch):
    monkeypatch.setenv(variable := "NKI_COMPILER_FRONTEND", "beta")
    (warning,) = attempt(lambda: None)[1]
    assert warning.severity == "warning" and variable in warning.message
