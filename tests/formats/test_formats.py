"""Files that users may have stored still open. A folder here holds those of one format version, and never changes."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import counting, one

import nki_compiler
from nki_compiler.dialects.module import FORMAT_VERSION

FOLDERS = [Path(__file__).parent / f"v{version}" for version in range(1, FORMAT_VERSION + 1)]


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("dialect", ["nki", "trn"])
def test_ir(folder, dialect):
    text = (folder / f"sample.{dialect}.mlir").read_text()
    x, order = counting(4, 8), np.array([[2], [0], [3], [1]], np.uint32)
    product = (x[order[:, 0]] + 1 + x[:3].sum(0)).T @ x
    assert nki_compiler.check_ir(text) == []
    np.testing.assert_array_equal(nki_compiler.compile_ir(text).run(x, order, one(3)), [2 * product, product])


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_configuration(folder):
    command = [sys.executable, "-m", "nki_compiler.cli", "check", "kernel.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0 and "trn2 lnc 2" in done.stderr and "of 500 us" in done.stderr, done.stderr
