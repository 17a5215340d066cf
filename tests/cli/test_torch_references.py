"""`--expect` with a reference that is written in torch."""

import pytest

pytest.importorskip("torch")

REFERENCES = {
    "functions": "def reference(x): return torch.mul(x, 2)",
    "methods": "def reference(x): return x.float().mul(2).to(x.dtype)",
    "annotated": "def reference(x: torch.Tensor): return 2 * x.transpose(0, 1).T",
    "converting": "def reference(x): return torch.from_numpy(x.astype('float32')) * 2",
    "numpy": "def reference(x): return np.multiply(x, 2)",
}


@pytest.mark.parametrize("name", REFERENCES)
def test_a_reference_gets_the_kind_of_tensor_that_it_takes(nkic, name):
    nkic.write("k.py", nkic.scale, "import torch\n", REFERENCES[name])
    assert "the results match" in nkic("run k.py:scale -a x=bf16[4,8] --expect reference").stderr


def test_a_wrong_reference_differs(nkic):
    nkic.write("k.py", nkic.scale, "import torch\ndef reference(x): return torch.mul(x, 3)")
    assert "wrong-result" in nkic("run k.py:scale -a x=f32[4,8] --expect reference", 1).stderr


def test_the_error_is_that_of_the_kind_that_the_reference_is_written_for(nkic):
    nkic.write("k.py", nkic.scale, "import torch\ndef reference(x): return torch.mm(x, x)")
    assert "cannot be multiplied" in nkic("run k.py:scale -a x=f32[4,8] --expect reference", 1).stderr
