"""Each example matches its NumPy reference, and the two that show speed reach their share of the peak."""

import importlib

import embedding
import matmul
import numpy as np
import pytest
import scale_add
from support import compiled, numbers, run

from nki_compiler import TensorSpec

KERNELS = ["paged_gather", "softmax", "matmul", "blocked_matmul", "rmsnorm", "scale_add", "flash_attention"]
LAUNCH_NS = 11600


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("target", ["trn2", "trn3"])
def test_example(name, target):
    module = importlib.import_module(name)
    kernel, args = getattr(module, name), module.inputs()
    options = {"target": target, "lnc": 2 if name == "flash_attention" else 1}
    result = run(kernel, *args, **options)
    np.testing.assert_allclose(result, module.reference(*args), rtol=1e-4, atol=1e-4)
    program = compiled(kernel, *args, **options)
    assert program.diagnostics == []
    np.testing.assert_array_equal(program.run(*args, sanitize=True), result)


@pytest.mark.filterwarnings("error")
def test_embedding():
    table, tokens = embedding.inputs()
    gradient = numbers(len(tokens), table.shape[1])
    np.testing.assert_array_equal(run(embedding.lookup, table, tokens), embedding.lookup_reference(table, tokens))
    expected = embedding.update_reference(table, tokens, gradient)
    np.testing.assert_array_equal(run(embedding.update, table, tokens, gradient), expected)
    compiled(embedding.update, table, tokens, gradient).run(table, tokens, gradient, sanitize=True)
    np.testing.assert_array_equal(table, expected)


def test_the_matmul_reaches_85_percent_of_the_tensor_peak():
    square = TensorSpec((2048, 2048), "bfloat16")
    ideal_ns = 2048**3 / (128 * 128 * 2.4)
    assert 0.85 < ideal_ns / (compiled(matmul.matmul, square, square).profile().time_ns - LAUNCH_NS) <= 1


def test_the_stream_reaches_90_percent_of_the_dma_bound():
    tensor = TensorSpec((2048, 4096), "float32")
    ideal_ns = 3 * 2048 * 4096 * 4 / (16 * 27.2)
    assert 0.9 < ideal_ns / (compiled(scale_add.scale_add, tensor, tensor).profile().time_ns - LAUNCH_NS) <= 1
