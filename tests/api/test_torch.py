"""torch tensors as the arguments and results of kernels."""

import nki
import nki.isa as nisa
import nki.language as nl
import pytest
from support import codes, compiled, stored, tile

from nki_compiler import KernelWarning, TensorSpec, UsageError

torch = pytest.importorskip("torch")


def double(x):
    return stored(nl.multiply(nl.load(x), 2))


def double_in_place(x):
    nl.store(x, nl.multiply(nl.load(x), 2))


def square(x):
    held = nl.load(x)
    value = nisa.scalar_load(held)
    nisa.scalar_store(held, value * value)
    return stored(held)


def count_up(count):
    total = nl.zeros((1, 1), nl.float32)
    nl.fori_loop(0, nisa.scalar_load(nl.load(count)), lambda _: nisa.tensor_scalar(total, total, nl.add, 1.0))
    return stored(total)


@pytest.mark.parametrize("wide, narrow", [("int64", "int32"), ("uint64", "uint32"), ("float64", "float32")])
def test_64_bit_tensors_are_narrowed(wide, narrow):
    x = torch.arange(32).reshape(4, 8).to(getattr(torch, wide))
    result = nki.simulate(double)(x)
    assert result.dtype == getattr(torch, narrow) and result.flatten().tolist() == list(range(0, 64, 2))
    assert compiled(double, TensorSpec(x.shape, x.dtype)).arguments == {"x": TensorSpec((4, 8), narrow)}
    nki.simulate(double_in_place)(x)
    assert x.dtype == getattr(torch, wide) and x.flatten().tolist() == list(range(0, 64, 2))


def test_numpy_arrays_are_not_narrowed():
    assert compiled(lambda x: stored(nl.load(x)), torch.ones(4, 8).long().numpy()).arguments["x"].dtype == "int64"


@pytest.mark.parametrize("value, dtype", [(2**31, torch.int64), (-(2**31) - 1, torch.int64), (1e39, torch.float64)])
def test_a_value_that_does_not_fit_is_an_error(value, dtype):
    x = torch.zeros(4, 8, dtype=dtype)
    x[2, 5] = value
    with pytest.raises(UsageError, match=r"`x\[2, 5\]` is .* does not fit (int|float)32"):
        nki.simulate(double)(x)


def test_infinity_fits_and_an_output_may_hold_anything():
    assert nki.simulate(double)(torch.full((1, 1), torch.inf, dtype=torch.float64)).item() == torch.inf
    out = torch.full((4, 8), 2**50)
    nki.simulate(lambda out: nl.store(out, nl.ones(out.shape, out.dtype)))(out)
    assert (out == 1).all()


@pytest.mark.parametrize("value", [3, 100_000])
def test_a_scalar_keeps_its_64_bits(value):
    result = nki.simulate(square)(torch.tensor([[value]]))
    assert result.dtype == torch.int64 and result.item() == value**2


def test_a_loop_bound_is_narrowed():
    assert nki.simulate(count_up)(torch.tensor([[5]])).item() == 5


def test_each_argument_gets_the_width_that_it_needs():
    def kernel(wide, count, data):
        held = tile(1, 1, dtype="int64")
        nisa.dma_copy(dst=held, src=wide)
        return square(stored(held)), count_up(count), double(data)

    results = nki.simulate(kernel)(torch.tensor([[2**31]]), torch.tensor([[3]]), torch.tensor([[4]]))
    assert [each.item() for each in results] == [2**62, 3, 8]


def test_only_the_errors_of_the_chosen_widths_are_reported():
    def kernel(count):
        nisa.memset(tile(32, 8)[8:16], 0.0)
        return count_up(count)

    assert codes(kernel, torch.tensor([[5]])) == ["partition-start"]


VIEWS = {
    "transposed": lambda x: x.T,
    "strided": lambda x: x[1::2, ::3],
    "negated": lambda x: x._neg_view(),
    "negated and strided": lambda x: x._neg_view()[:, ::2],
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("view", VIEWS)
def test_views_are_read_and_written(view, dtype):
    base = torch.arange(48).reshape(6, 8).to(dtype)
    expected = base.clone()
    VIEWS[view](expected).mul_(2)
    assert torch.equal(nki.simulate(double)(VIEWS[view](base)).to(dtype), VIEWS[view](expected))
    nki.simulate(double_in_place)(VIEWS[view](base))
    assert torch.equal(base, expected)


def test_an_expanded_view_is_read():
    assert (nki.simulate(double)(torch.ones(1, 8).expand(4, 8)) == 2).all()


@pytest.mark.parametrize("make", [lambda x: x.to("meta"), lambda x: x.to_sparse()])
def test_a_tensor_without_dense_data_compiles_and_does_not_run(make):
    x = make(torch.ones(4, 8))
    with pytest.raises(UsageError, match="dense tensors that hold data"):
        compiled(double, x).run(x)


def test_autograd_notices_a_written_argument():
    saved, untouched = torch.ones(4, 8), torch.ones(4, 8)
    loss = (torch.ones(4, 8, requires_grad=True) * saved).sum()
    nki.simulate(double)(untouched)
    nki.simulate(double_in_place)(saved[:2])
    assert untouched._version == 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("kernel", [double, double_in_place])
def test_a_lost_gradient_is_a_warning_at_the_call(kernel):
    with pytest.warns(KernelWarning, match="`x` has requires_grad") as caught:
        nki.simulate(kernel)(torch.ones(4, 8, requires_grad=True) * 1)
    assert [(each.filename, each.message.diagnostic.code) for each in caught] == [(__file__, "lost-gradient")]


@pytest.mark.filterwarnings("error")
def test_no_gradient_is_lost_without_autograd_or_through_integers():
    class Double(torch.autograd.Function):
        forward = backward = staticmethod(lambda context, x: nki.simulate(double)(x))

    x = torch.ones(4, 8, requires_grad=True)
    with torch.no_grad():
        nki.simulate(double)(x)
    nki.simulate(lambda x: stored(nl.load(x, nl.int32)))(x)
    Double.apply(x).sum().backward()
    assert (x.grad == 2).all()


def test_an_inference_tensor_is_written():
    with torch.inference_mode():
        x = torch.ones(4, 8)
        nki.simulate(double_in_place)(x)
    assert (x == 2).all()


def test_torch_compile_does_not_look_inside_a_kernel():
    graphs = []

    def backend(graph, inputs):
        graphs.append([node.target.__name__ for node in graph.graph.nodes if node.op == "call_function"])
        return graph

    model = torch.compile(lambda x: nki.simulate(double)(x + 1) - 1, backend=backend)
    assert (model(torch.ones(4, 8, dtype=torch.bfloat16)) == 3).all()
    assert graphs == [["add"], ["sub"]]
