"""`compile`, `check` and `Program`, through the public API."""

import gc
from dataclasses import dataclass

import ml_dtypes
import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import codes, compiled, counting, one, stored

import nki_compiler
from nki_compiler import CompileError, KernelWarning, Limits, TensorSpec, UsageError

X = counting(4, 8)


def scaled(x, factor=2.0):
    return stored(nl.multiply(nl.load(x), factor))


def doubles_in_place(x):
    nl.store(x, nl.add(nl.load(x), nl.load(x)))


@pytest.mark.parametrize(
    "given", [X.T.copy().T, X.astype(">f4"), np.repeat(X, 2, 1)[:, ::2], np.broadcast_to(X, X.shape)]
)
def test_any_strides_and_byte_order(given):
    np.testing.assert_array_equal(nki.simulate(scaled)(given), 2 * X)


@pytest.mark.parametrize("make", [X.copy, lambda: X.T.copy().T, lambda: X.astype(">f4")])
def test_writes_reach_the_callers_array(make):
    given = make()
    assert nki.simulate(doubles_in_place)(given) is None
    np.testing.assert_array_equal(given, 2 * X)


def test_one_array_as_two_arguments_is_two_tensors():
    def kernel(written, read):
        nl.store(written, nl.zeros(written.shape, nl.float32))
        return stored(nl.load(read))

    given = X.copy()
    np.testing.assert_array_equal(nki.simulate(kernel)(given, given), X)
    assert not given.any()


def test_results_keep_their_structure_and_dtypes():
    def kernel(x, flags):
        return {"pair": (stored(nl.load(x, nl.bfloat16)), 7), "flags": stored(nl.load(flags))}

    result = nki.simulate(kernel)(X, X > 9)
    assert result["pair"][0].dtype == ml_dtypes.bfloat16 and result["pair"][1] == 7
    assert result["flags"].dtype == bool and (result["flags"] == (X > 9)).all()


@pytest.mark.parametrize("name", ["float32", "bfloat16", "int32"])
def test_torch_in_torch_out(name):
    torch = pytest.importorskip("torch")
    given = torch.arange(32).reshape(8, 4).to(getattr(torch, name)).T
    assert torch.equal(nki.simulate(scaled)(given), 2 * given)
    expected = 2 * given
    nki.simulate(doubles_in_place)(given)
    assert torch.equal(given, expected)


def test_constants_by_keyword_need_not_be_repeated():
    program = compiled(scaled, TensorSpec((4, 8), "float32"), kwargs={"factor": 3.0})
    for result in (program.run(X), program.run(X, 3.0), program.run(x=X, kwargs={"factor": 3.0})):
        np.testing.assert_array_equal(result, 3 * X)


@pytest.mark.parametrize(
    "args, options, says",
    [
        ((X[:2],), {}, r"x=f32\[4,8\].*f32\[2,8\]"),
        ((X.astype(np.float16),), {}, "f16"),
        ((X, 5.0), {}, "factor=2.0.*5.0"),
        ((), {}, "tensors x"),
        ((X, 2.0, 1), {}, "too many"),
        ((TensorSpec((4, 8), "float32"),), {}, "needs its data"),
        ((X,), {"backend": "device"}, "machine, reference"),
        ((X,), {"backend": "reference", "seed": 1}, "for the machine"),
    ],
)
def test_arguments_that_differ_from_the_compiled_ones_are_rejected(args, options, says):
    with pytest.raises(UsageError, match=says):
        compiled(scaled, X).run(*args, **options)


@pytest.mark.parametrize(
    "options, says", [({"target": "trn9"}, "trn2"), ({"lnc": 3}, "1 or 2"), ({"passes": [("late", None)]}, "final")]
)
def test_a_bad_option_is_a_usage_error(options, says):
    with pytest.raises(UsageError, match=says):
        nki_compiler.check(scaled, X, **options)


def test_the_environment_picks_target_cores_and_direct_calls(monkeypatch):
    kernel = nki.jit(mode="trace")(scaled)
    with pytest.raises(RuntimeError, match=r"nki\.simulate"):
        kernel(X)
    monkeypatch.setenv("NKI_SIMULATOR", "1")
    monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", "gen4")
    monkeypatch.setenv("NEURON_LOGICAL_NC_CONFIG", "2")
    np.testing.assert_array_equal(kernel(X, factor=4.0), 4 * X)
    assert (compiled(kernel, X).target, compiled(kernel, X).lnc, compiled(kernel[1], X).lnc) == ("trn3", 2, 1)
    with pytest.raises(nisa.NkiValidationError):
        kernel[3]


def test_a_failed_trace_is_still_verified():
    def kernel(x):
        nisa.scalar_load(nl.load(x))
        raise KeyError("mine")

    assert codes(kernel, one(1, np.uint32))[1:] == ["python-error"]
    with pytest.raises(KeyError, match="mine") as caught:
        compiled(kernel, one(1, np.uint32))
    assert "uint32" in caught.value.__notes__[-1]
    assert gc.isenabled()


def test_a_compile_error_is_an_nki_validation_error():
    with pytest.raises(nisa.NkiValidationError) as caught:
        nki.simulate(lambda x: nl.load(x))(X)
    assert isinstance(caught.value, CompileError) and "test_program.py" in str(caught.value)


def test_simulate_shows_warnings():
    def kernel(x):
        left, total = nl.load(x), nl.zeros((8, 8), nl.float32, nl.psum)
        nisa.nc_matmul(total, left, left, accumulate=True)
        return stored(nl.copy(total))

    with pytest.warns(KernelWarning, match="memset"):
        np.testing.assert_array_equal(nki.simulate(kernel)(X), X.T @ X)


@pytest.mark.filterwarnings("error")
def test_a_comment_silences_a_warning_of_simulate():
    def kernel(x):
        total, left = nl.zeros((8, 8), nl.float32, nl.psum), nl.load(x)
        nisa.nc_matmul(total, left, left, accumulate=True)  # nkic: ignore[accumulate-onto-fill]
        return stored(nl.copy(total))

    assert codes(kernel, X) == ["accumulate-onto-fill"]
    np.testing.assert_array_equal(nki.simulate(kernel)(X), X.T @ X)


def test_the_limit_on_hbm_can_be_raised():
    def kernel(x, y):
        nl.store(y[:1, :8], nl.load(x[:1, :8]))

    huge = TensorSpec((2**19, 2**15), "uint8")
    assert codes(kernel, huge, huge) == ["hbm-overflow"]
    assert codes(kernel, huge, huge, limits=Limits(max_hbm_bytes=2**35)) == []


@pytest.mark.parametrize(
    "change, says",
    [
        (lambda text: text.replace("version = 1", "version = 99"), "format version 99"),
        (lambda text: text.replace('"trn2"', '"trn9"'), "trn9"),
        (lambda text: text.replace("nki.dma_copy", "nki.dma_cpoy", 1), "dma_cpoy"),
        (lambda text: "", "nki.core"),
        (lambda text: text.replace("src = %", "src = %gone", 1), "not defined"),
    ],
)
def test_bad_ir_is_a_diagnostic(change, says):
    (found,) = nki_compiler.check_ir(change(compiled(scaled, X).ir("nki")), "k.mlir")
    assert (found.code, found.file) == ("malformed-ir", "k.mlir") and says in found.message


def test_a_dataclass_of_tensors():
    @dataclass(frozen=True)
    class Layer(nl.NKIObject):
        weight: object
        factor: float

    program = compiled(lambda layer: scaled(layer.weight, layer.factor), Layer(X, 3.0))
    assert list(program.arguments) == ["layer.weight"]
    np.testing.assert_array_equal(program.run(Layer(X + 1, 3.0)), 3 * X + 3)


def test_precise_fp_off_holds_narrow_floats_in_float32(monkeypatch):
    def kernel(x, kept):
        narrow = nl.add(nl.load(x), 2.0**-12)
        nl.store(kept, narrow)
        return stored(nl.copy(nl.transpose(narrow[:, 2:6])))

    x, kept = X.astype(ml_dtypes.bfloat16) + 1, np.zeros(X.shape, ml_dtypes.bfloat16)
    np.testing.assert_array_equal(nki.simulate(kernel)(x, kept), x[:, 2:6].T)
    monkeypatch.setenv("NKI_PRECISE_FP", "0")
    kept[...] = 0
    np.testing.assert_array_equal(nki.simulate(kernel)(x, kept), (X + 1 + np.float32(2.0**-12))[:, 2:6].T)
    np.testing.assert_array_equal(kept, x)


def test_a_kernel_on_the_bits_of_narrow_floats_still_rounds_and_says_so():
    x = X.astype(np.float16)
    program = compiled(lambda x: stored(nl.load(x).view(nl.uint16)), x)
    with pytest.warns(KernelWarning, match="bits of a float16"):
        np.testing.assert_array_equal(program.run(x, backend="unrounded"), x.view(np.uint16))
