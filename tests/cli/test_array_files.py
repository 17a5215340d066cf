"""Arguments that come from .npy and .npz files."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from nki_compiler.cli.cases.evaluation import value_of
from nki_compiler.cli.cases.specs import Spec
from nki_compiler.cli.errors import CommandError
from nki_compiler.diagnostics import UNKNOWN_SITE

X = np.arange(6).reshape(2, 3)


def read(text):
    return value_of("x", Spec.of(text, Path.cwd()), {}, UNKNOWN_SITE)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    "prefix, dtype",
    [
        ("", ">i4"),
        ("", ml_dtypes.float8_e5m2),
        ("f8e5m2:", ml_dtypes.float8_e5m2),
        ("f8e4m3:", ml_dtypes.float8_e4m3),
        ("bf16:", ml_dtypes.bfloat16),
    ],
)
def test_every_container_and_dtype(nkic, prefix, dtype, order):
    array = X.astype(dtype, order)
    np.save("a.npy", array)
    np.savez("one.npz", array)
    np.savez_compressed("two.npz", **{"other": X, "result['a']": array})
    for name in ("a.npy", "one.npz", "two.npz:result['a']"):
        found = read(prefix + name)
        assert found.dtype == dtype and found.flags.writeable and found.astype(int).tolist() == X.tolist()


@pytest.mark.parametrize(
    "text, says",
    [
        ("two.npz", "holds the arrays first, second; name one, as in two.npz:first"),
        ("two.npz:third", "has no array `third`"),
        ("two.npz:second", "pickled"),
        ("cut.npz:first", "not a whole .npz"),
        ("none.npz:first", "none.npz does not exist"),
        ("w.pt", "does not read .pt files"),
        ("bf16:../models/w-1.safetensors:layer.0", "does not read .safetensors files"),
    ],
)
def test_a_file_that_cannot_be_used(nkic, text, says):
    np.savez("two.npz", first=X, second=np.array([{}]))
    Path("cut.npz").write_bytes(Path("two.npz").read_bytes()[:99])
    with pytest.raises(CommandError, match=says):
        read(text)


def test_a_string_that_looks_like_a_file_stays_a_string():
    assert read("'a.npz:b'") == "a.npz:b" and read("'w.pt'") == "w.pt"
