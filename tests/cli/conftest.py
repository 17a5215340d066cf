"""A scratch project with a few kernels, and `nkic` run in it."""

import shlex
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner

from nki_compiler.cli import main

IMPORTS = "import nki, nki.isa as nisa, nki.language as nl\nimport numpy as np\n"

# Line 8 is an error for int32, and fine for int64.
BUMP = """
@nki.jit
def bump(x):
    bumped = nl.empty_like(x)
    tile = nl.load(x)
    nisa.scalar_store(tile, nisa.scalar_load(tile) + 2**40)

    nl.store(bumped, tile)
    return bumped
"""

# Over 128 rows at a time is an error, and fewer rows are slower.
SCALE = """
@nki.jit
def scale(x, factor=2.0, rows=128):
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    for start in range(0, x.shape[0], rows):
        part = x[start : min(start + rows, x.shape[0]), :]
        tile = nl.ndarray(part.shape, dtype=x.dtype, buffer=nl.sbuf)
        nisa.dma_copy(dst=tile, src=part)
        nisa.tensor_scalar(dst=tile, data=tile, op0=nl.multiply, operand0=factor)
        nisa.dma_copy(dst=out[start : start + part.shape[0], :], src=tile)
    return out

def scaled(x, factor=2.0, rows=128):
    return x * factor
"""


class Project:
    imports, bump, scale = IMPORTS, IMPORTS + BUMP, IMPORTS + SCALE

    def write(self, name, *parts):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(map(textwrap.dedent, parts)), encoding="utf-8")
        return path

    def __call__(self, words, status=0, stdin=None):
        """Run nkic, which must end with this status, or one of these."""
        words = shlex.split(words) if isinstance(words, str) else words
        result = CliRunner().invoke(main, words, input=stdin, catch_exceptions=False)
        assert result.exit_code in ((status,) if isinstance(status, int) else status), result.output
        assert "Traceback (most" not in result.stderr
        return result


@pytest.fixture
def nkic(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    (folder / ".git").mkdir(parents=True)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in ("NEURON_PLATFORM_TARGET_OVERRIDE", "NEURON_LOGICAL_NC_CONFIG", "FORCE_COLOR", "NKIC_TRACEBACK"):
        monkeypatch.delenv(name, raising=False)
    return Project()
