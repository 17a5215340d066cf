"""The Python API in an environment that also has another package called `nki`."""

import os
import subprocess
import sys

import pytest

OTHER_NKI = """
class Kernel:
    def __call__(self):
        raise RuntimeError("no device")

def jit(function):
    return Kernel()
"""

KERNEL = """
import nki

@nki.jit
def kernel():
    import nki.language as nl
    out = nl.ndarray((1, 1), nl.float32, nl.shared_hbm)
    nl.store(out, nl.zeros((1, 1), nl.float32))
    return out
"""


@pytest.fixture
def python(tmp_path):
    (tmp_path / "nki.py").write_text(OTHER_NKI)

    def output_of(*parts):
        command = [sys.executable, "-c", "\n".join(["import nki_compiler", *parts])]
        done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)
        return done.stdout + done.stderr

    return output_of


def test_use_own_nki_selects_our_package(python):
    assert python("nki_compiler.use_own_nki()", KERNEL, "print(nki_compiler.check(kernel))") == "[]\n"


def test_a_kernel_of_the_other_package_is_rejected_with_the_fix(python):
    last_line = python(KERNEL, "nki_compiler.check(kernel)").splitlines()[-1]
    assert "UsageError" in last_line and "use_own_nki()" in last_line


def test_use_own_nki_after_the_import_is_rejected(python):
    assert "is already imported" in python("import nki", "nki_compiler.use_own_nki()")
