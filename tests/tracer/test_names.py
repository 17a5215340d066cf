"""The public names of the `nki` package, and the errors for unknown and retired names."""

import inspect
import pickle

import neuronxcc.nki
import neuronxcc.nki.language
import neuronxcc.nki.typing
import nki
import nki.collectives as ncc
import nki.isa as nisa
import nki.language as nl
import pytest
from nki.isa.constants import dge_mode
from tracer.recording import attempt, f32, inside

from nki_compiler.target.dtypes import DTYPES


def test_the_number_of_public_names():
    instructions = [name for name in nisa.__all__ if inspect.isfunction(getattr(nisa, name)) and name[:4] != "get_"]
    assert (len(nisa.__all__), len(instructions)) == (72, 53)
    assert len(set(nl.__all__) - {"average"}) == 146


@pytest.mark.parametrize("module", [nisa, nl, ncc])
def test_every_function_and_class_is_documented(module):
    members = [getattr(module, name) for name in module.__all__]
    assert not [member for member in members if callable(member) and not member.__doc__]


def test_a_dtype_is_its_name():
    assert {getattr(nl, dtype.name) for dtype in DTYPES} == {dtype.name for dtype in DTYPES}
    assert nl.bool is nl.bool_ and nki.dtype.float8_e4m3 == "float8_e4m3" and nl.DType is str


def test_memories():
    assert nl.hbm is nl.private_hbm and nl.sbuf.value == "sbuf"
    tests = (nl.is_sbuf, nl.is_psum, nl.is_on_chip, nl.is_hbm)
    table = [[int(test(memory)) for test in tests] for memory in (nl.sbuf, nl.psum, nl.hbm, nl.shared_hbm)]
    assert table == [[1, 0, 1, 0], [0, 1, 1, 0], [0, 0, 0, 1], [0, 0, 0, 1]]


@pytest.mark.parametrize("target, generation, mib", [("trn1", 2, 24), ("trn2", 3, 28), ("trn3", 4, 32)])
def test_a_kernel_sees_its_target(monkeypatch, target, generation, mib):
    def look():
        return nisa.get_nc_version(), nl.tile_size.sbuf_size_bytes

    assert inside(look, target=target) == (nisa.nc_version(generation), mib << 20)
    monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", target)
    assert look() == (nisa.nc_version(generation), mib << 20)


def test_tile_sizes(monkeypatch):
    sizes = nl.tile_size
    assert (sizes.pmax, sizes.psum_fmax, sizes.gemm_moving_fmax, sizes.psum_num_banks) == (128, 512, 512, 8)
    assert inside(lambda: (sizes.total_available_sbuf_size, sizes.sbuf_fmax)) == (212984, 212984 // 4)
    monkeypatch.setenv("NKI_DMA_TRANSPOSE_AS_PE_TRANSPOSE", "1")
    assert sizes.psum_num_banks == 7


def test_older_names():
    assert dge_mode is nisa.dge_mode and nisa.vector_engine is nisa.engine.vector
    assert nki.typing.tensor[128, 4] is neuronxcc.nki.typing.tensor
    assert nisa.nc_version.gen2 < nisa.nc_version.gen3 <= nisa.nc_version.gen3


def test_constants_can_be_sent_to_another_process():
    constants = (nl.add, nl.max, nl.sbuf, nisa.engine.vector, nl.NKIObject)
    assert pickle.loads(pickle.dumps(constants)) == constants


@pytest.mark.parametrize(
    "use, code, says",
    [
        (lambda x: nisa.multiply, "unknown-name", "nisa.tensor_tensor with op=nl.multiply"),
        (lambda x: nisa.exp, "unknown-name", "nisa.activation"),
        (lambda x: nisa.matmul, "unknown-name", "nisa.nc_matmul"),
        (lambda x: nisa.dma_cpy, "unknown-name", "nisa.dma_copy"),
        (lambda x: nl.flaot32, "unknown-name", "nl.float32"),
        (lambda x: nl.dma_copy, "unknown-name", "nisa.dma_copy"),
        (lambda x: nki.simulat, "unknown-name", "nki.simulate"),
        (lambda x: x.rehsape, "unknown-name", "reshape"),
        (lambda x: nl.tile_size.p_max, "unknown-name", "pmax"),
        (lambda x: nisa.dge_mode.sw_dge, "unknown-name", "swdge"),
        (lambda x: nisa.divide, "unknown-name", "reciprocal"),
        (lambda x: x.astype, "unknown-name", "nl.copy"),
        (lambda x: nisa.oob_mode.ignore, "unknown-name", "error, skip"),
        (lambda x: nisa.dma_copy(dest=x, src=x), "python-error", "did you mean dst=?"),
        (lambda x: nisa.nc_matmul(x, x), "python-error", "nisa.nc_matmul(dst, stationary, moving, "),
        (lambda x: nisa.scalar_load(x) << 2, "python-error", "a scalar has +, - and *"),
        (lambda x: nisa.register_alloc(0) + 1, "python-error", "scalar_load"),
        (lambda x: nisa.tensor_tensor(x, x, 2.0, nl.add), "python-error", "nisa.tensor_scalar"),
        (lambda x: x / x, "retired-api", "reciprocal"),
        (lambda x: nl.mgrid, "retired-api", "slices"),
        (lambda x: nl.load(x, mask=None), "retired-api", "slice"),
        (lambda x: nisa.tensor_copy(src=x), "retired-api", "dst="),
        (lambda x: x * 2, "retired-api", "nl.multiply"),
        (lambda x: neuronxcc.nki.jit, "retired-api", "import nki"),
        (lambda x: neuronxcc.nki.language.arange, "retired-api", "slices"),
        (lambda x: nl.dynamic_range(4), "not-supported", "fori_loop"),
    ],
)
def test_an_unknown_name_gets_a_suggestion(use, code, says):
    _, (error,) = attempt(use, f32(4, 4))
    assert (error.code, error.line) == (code, use.__code__.co_firstlineno) and says in error.help


def test_an_import_of_an_unknown_name_gets_a_suggestion():
    def kernel(x):
        from nki.isa import tensor_scaler

        return tensor_scaler

    _, (error,) = attempt(kernel, f32(4, 4))
    assert error.code == "unknown-name" and "nisa.tensor_scalar" in error.help


def test_hasattr_works():
    assert not hasattr(nisa, "multiply") and not hasattr(nl, "arange") and not hasattr(neuronxcc.nki, "jit")


def test_replica_groups():
    assert ncc.ReplicaGroup.from_partition_op(4, ncc.rg_partition_op.mod, 2).rank_lists == [[0, 2], [1, 3]]
