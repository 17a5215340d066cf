"""`nki.simulate` traces on every call, and compiles again only if something that matters has changed."""

import linecache
from concurrent.futures import ThreadPoolExecutor

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import kernel_warnings, stored

from nki_compiler import CompileError, DeviceError, Limits
from nki_compiler.api import driver, simulation
from nki_compiler.api.program_cache import ProgramCache
from nki_compiler.api.simulation_options import simulating_with
from nki_compiler.dialects import building
from nki_compiler.tracer.context import trace

X = np.arange(1, 33, dtype=np.float32).reshape(4, 8)


@pytest.fixture(autouse=True)
def compiles(monkeypatch):
    """Gives each test an empty cache. The list gets an item for each module that is lowered."""
    found, lower = [], driver._lower
    monkeypatch.setattr(simulation, "_SIMULATED_PROGRAMS", ProgramCache())
    monkeypatch.setattr(driver, "_lower", lambda *args: found.append(args) or lower(*args))
    return found


@nki.jit
def scale(x, factor=2.0, op=nl.multiply, **how):
    tile = nl.load(x)
    nisa.tensor_scalar(tile, tile, op, factor, **how)
    return stored(tile)


def defined_by(source):
    linecache.cache["cell.py"] = (len(source), None, source.splitlines(True), "cell.py")
    exec(compile(source, "cell.py", "exec"), names := dict(globals()))
    return names["kernel"]


def warnings_of(kernel, *args):
    with kernel_warnings() as found:
        nki.simulate(kernel)(*args)
    return found


def test_a_hit_runs_the_python_once_and_builds_no_ops(compiles, monkeypatch):
    calls = []

    def kernel(x):
        calls.append(x.shape)
        return scale(x)

    np.testing.assert_array_equal(nki.simulate(kernel)(X), 2 * X)
    for module in (trace, building):
        monkeypatch.setattr(module, "new_op", lambda *_: pytest.fail("an op was built"))
    np.testing.assert_array_equal(nki.simulate(kernel)(X + 1), 2 * (X + 1))
    assert (len(calls), len(compiles)) == (2, 1)


def test_a_changed_closure_is_never_stale():
    simulate = nki.simulate(lambda x: scale(x, factor))
    for factor in (2.0, 3.0, 0.0, -0.0, 2.0):
        assert simulate(X).tobytes() == (X * np.float32(factor)).tobytes()


def test_offsets_operands_and_constants_are_in_the_key():
    def kernel(a, b, column=0, swap=False, addend=0.0):
        tile, constant = nl.load((b if swap else a)[:, column : column + 1]), np.full((4, 1), addend, np.float32)
        nisa.tensor_tensor(tile, tile, nl.load(nl.shared_constant(constant)), nl.add)
        return stored(tile)

    for how, expected in [
        ({}, X[:, :1]),
        ({"column": 3}, X[:, 3:4]),
        ({"swap": True}, -X[:, :1]),
        ({"addend": 5.0}, X[:, :1] + 5),
    ]:
        np.testing.assert_array_equal(nki.simulate(kernel)(X, -X, **how), expected)


def test_loop_bounds_steps_and_bodies_are_in_the_key():
    def kernel(x, upper, step, is_inside):
        tile = nl.load(x)

        def add(value, wanted=True):
            return nisa.tensor_scalar(tile, tile, nl.add, value) if wanted else None

        nl.fori_loop(0, upper, lambda i: [add(1.0), add(100.0, is_inside)], step)
        add(100.0, not is_inside)
        return stored(tile)

    for how, added in [((4, 1, False), 104), ((6, 1, False), 106), ((6, 2, False), 103), ((6, 2, True), 303)]:
        np.testing.assert_array_equal(nki.simulate(kernel)(X, *how), X + added)


def test_a_hit_returns_the_python_values_of_its_own_call(compiles):
    simulate = nki.simulate(lambda x, key: {key: scale(x), "length": len(key)})
    assert simulate(X, "a").keys() == {"a", "length"}
    result = simulate(X, "bc")
    assert result["length"] == 2 and len(compiles) == 1
    np.testing.assert_array_equal(result["bc"], 2 * X)


def named_pair(x):
    tile, other = nl.load(x), nl.ndarray(x.shape, x.dtype)
    nisa.memset(other, 0.0, name="first")
    nisa.tensor_scalar(tile, tile, nl.multiply, 2.0, name="second")
    return stored(tile)


@pytest.mark.parametrize(
    "first, second",
    [
        (lambda: nki.simulate(scale)(X), lambda: nki.simulate(scale)(X[:2])),
        (lambda: nki.simulate(scale)(X), lambda: nki.simulate(scale)(X.astype(np.float16))),
        (lambda: nki.simulate(scale)(X), lambda: nki.simulate(scale)(X, name="step")),
        (lambda: nki.simulate(scale)(X), lambda: nki.simulate(scale, target="trn3")(X)),
        (lambda: nki.simulate(scale)(X), lambda: nki.simulate(scale[2])(X)),
        (
            lambda: nki.simulate(named_pair)(X),
            lambda: nki.simulate(nki.jit(named_pair).with_schedule([("first", "second")]))(X),
        ),
    ],
    ids=["shape", "dtype", "name", "target", "cores", "edge"],
)
def test_another_trace_is_compiled_once(first, second, compiles):
    for call, count in ((first, 1), (second, 2), (first, 2), (second, 2)):
        call()
        assert len(compiles) == count


@pytest.mark.filterwarnings("ignore::nki_compiler.KernelWarning")
@pytest.mark.parametrize(
    "name, value",
    [("NKI_LNC1_SHARED_HBM", "1"), ("NKI_COMPILER_FRONTEND", "custom"), ("NEURON_LOGICAL_NC_CONFIG", "1")],
)
def test_the_environment_is_in_the_key(name, value, compiles, monkeypatch):
    copy = nki.jit(lambda x: stored(nl.load(x)))
    nki.simulate(copy)(X)
    monkeypatch.setenv(name, value)
    nki.simulate(copy)(X)
    assert len(compiles) == 2


def test_an_allowed_rule_warns_on_each_call_and_is_an_error_again_without_the_setting(compiles, monkeypatch):
    monkeypatch.setenv("NKIC_ALLOW", "no-division")
    for _ in range(2):
        assert [each.code for each in warnings_of(scale, X, 2.0, nl.divide)] == ["no-division"]
    assert len(compiles) == 1
    monkeypatch.delenv("NKIC_ALLOW")
    with pytest.raises(CompileError, match="no-division"):
        nki.simulate(scale)(X, 2.0, nl.divide)


def test_the_limits_are_in_the_key():
    def kernel(x):
        tile = nl.load(x)
        nl.fori_loop(0, 100, lambda i: nisa.tensor_scalar(tile, tile, nl.add, 1.0))
        return stored(tile)

    nki.simulate(kernel)(X)
    with simulating_with(limits=Limits(max_steps=50)), pytest.raises(DeviceError, match="step-limit"):
        nki.simulate(kernel)(X)


def test_a_warning_of_the_tracer_is_in_the_key():
    def kernel(x, mode):
        nisa.dma_copy(tile := nl.ndarray(x.shape, x.dtype), x, dge_mode=mode)
        return stored(tile)

    for mode, codes in [(nisa.dge_mode.swdge, []), (1, ["raw-enum-value"]), (nisa.dge_mode.swdge, [])]:
        assert [each.code for each in warnings_of(kernel, X, mode)] == codes


def test_warnings_follow_the_lines_and_the_names_of_the_source():
    source = (
        "def kernel(x):\n"
        "    tile, aaa = nl.load(x), None\n"
        "    aaa = nl.ndarray((8, 8), nl.float32, nl.psum)\n"
        "    nisa.nc_matmul(aaa, tile, tile, accumulate=True)\n"
        "    return stored(tile)\n"
    )
    for text, line, name in [(source, 4, "aaa"), ("\n" + source, 5, "aaa"), (source.replace("aaa", "bbb"), 4, "bbb")]:
        (warning,) = warnings_of(defined_by(text), X)
        assert (warning.code, warning.line) == ("accumulate-unwritten", line) and f"`{name}`" in warning.message


@pytest.mark.parametrize("bound", [{"max_programs": 2}, {"max_ops": 15}])
def test_the_least_recently_used_program_is_evicted(bound, compiles, monkeypatch):
    monkeypatch.setattr(simulation, "_SIMULATED_PROGRAMS", ProgramCache(**bound))  # the kernel has 7 ops
    for factor, count in [(1.0, 1), (2.0, 2), (1.0, 2), (3.0, 3), (1.0, 3), (2.0, 4)]:
        nki.simulate(scale)(X, factor)
        assert len(compiles) == count


def test_threads_share_the_cache(monkeypatch):
    monkeypatch.setattr(simulation, "_SIMULATED_PROGRAMS", ProgramCache(max_programs=2))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: nki.simulate(scale)(X + n, float(n % 3)), range(48)))
    for n, result in enumerate(results):
        np.testing.assert_array_equal(result, (X + n) * (n % 3))
