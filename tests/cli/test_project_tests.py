"""`nkic check` of kernels that only a project's pytest tests call."""

import subprocess

import pytest
from support import NKIC

ONES = "np.ones((4, 8), np.float32)"
TALL = "np.ones((256, 8), np.float32), rows=256"
HEAD = "import numpy as np, pytest\nfrom lib import apply\n"


@pytest.fixture
def library(nkic):
    nkic.write("src/lib/__init__.py", "from .kernels import scale\napply = scale")
    nkic.write("src/lib/kernels.py", nkic.scale)
    return nkic


def test_a_library_is_checked_through_its_tests(library):
    library.write("pyproject.toml", "[tool.pytest.ini_options]\naddopts = '-x -n 2 --junitxml=report.xml'")
    library.write(
        "tests/conftest.py", "import pytest\n@pytest.fixture(params=[4, 6])\ndef n(request): return request.param"
    )
    tests = "def test_wrong(): assert False\ndef test_it(n): assert apply(np.ones((n, 8), 'f4')).sum() == 16 * n"
    library.write("tests/test_lib.py", HEAD, tests)
    ran = library.write("tests/test_other.py", "def test_it(): open('ran', 'w')").parent.parent / "ran"
    said = library("check .").stderr
    assert "ok     src/lib/kernels.py:scale(x=f32[4,8])" in said and "scale(x=f32[6,8])" in said
    assert "1 of 3 tests failed" in said and not ran.exists() and not ran.with_name("report.xml").exists()


def test_a_repeated_call_is_compiled_once(library):
    plugin = """
        from xdsl.passes import ModulePass
        class Count(ModulePass):
            name = "count"
            def apply(self, context, module):
                with open("compiles", "a") as file:
                    file.write("x")
    """
    library.write("count.py", plugin)
    calls = "def test_it():\n  for n in 1, 2, 3: assert (apply(np.full((4, 8), n, 'f4')) == 2 * n).all()\n"
    test = library.write("tests/test_lib.py", HEAD, calls, f"  assert (apply({ONES}, 5.0) == 5).all()")
    said = library("check . --pass traced=count.py:Count").stderr
    assert "checked 2 calls" in said and "failed" not in said
    assert (test.parent.parent / "compiles").read_text() == "xx"


def test_a_fault_that_tests_meet_at_several_sizes_is_reported_once(library):
    calls = "@pytest.mark.parametrize('n', [200, 1000])\ndef test_it(n): apply(np.ones((n, 8), 'f4'), rows=n)"
    library.write("tests/test_lib.py", HEAD, calls)
    library.write("nkic.toml", "python_path = ['src']")
    library.write("src/example.py", HEAD, f"apply({TALL})")
    said = library("check src tests", 1).stderr
    counts = {said.count(f"found in scale(x=f32[{rows},8]") for rows in (256, 200, 1000)}
    assert counts == {said.count("error[too-many-partitions]")} != {0}


def test_a_fixture_may_make_the_call(library):
    library.write("conftest.py", HEAD, f"@pytest.fixture\ndef result(): return apply({TALL})")
    library.write("nkic.toml", "python_path = ['src']")
    library.write("tests/test_lib.py", "def test_it(result): pass")
    assert "error[too-many-partitions]" in library("check .", 1).stderr


@pytest.mark.parametrize("path", ["tests", "tests/test_lib.py"])
def test_tests_that_are_named_run(library, path):
    library.write("nkic.toml", "python_path = ['src']")
    library.write("tests/test_lib.py", HEAD, f"def test_it(): apply({ONES})")
    assert "checked 1 call" in library(f"check {path}").stderr


def test_tests_do_not_run_when_every_kernel_is_checked(library):
    library.write("nkic.toml", "[[case]]\nkernel = 'src/lib/kernels.py:scale'\nargs = {x = 'f32[4,8]'}")
    library.write("tests/test_lib.py", HEAD, f"def test_it(): apply({TALL})")
    library("check .")


def test_an_error_that_a_test_expects_is_not_reported(library):
    tests = f"""
        def test_refusal():
            apply({ONES})
            with pytest.raises(AssertionError, match="partitions"):
                apply({TALL})
        @pytest.mark.xfail(strict=True)
        def test_known():
            apply({TALL})
    """
    library.write("tests/test_lib.py", HEAD, tests)
    said = library("check .").stderr
    assert "checked 1 call: 0 errors" in said and "failed" not in said


@pytest.mark.parametrize("name", ["k.py", "test_k.py"])
def test_importorskip_is_a_skip(nkic, name):
    nkic.write(name, "import pytest\npytest.importorskip('nowhere')\n", nkic.scale, f"def test_it(): scale({ONES})")
    said = nkic(f"check {name}").stderr
    assert f"{name} was skipped: could not import 'nowhere'" in said and "which was skipped: scale" in said
    assert "could not import 'nowhere'" in nkic(f"run {name} -a x=f32[4,8]", 1).stderr


def test_a_test_file_that_cannot_be_imported(library):
    library.write("tests/test_lib.py", HEAD, "import nowhere\ndef test_it(): pass")
    said = library("check .", 2).stderr
    assert "unchecked-kernel" in said and "test_lib.py:3 (ModuleNotFoundError" in said
    library.write("tests/test_lib.py", library.scale, "import nowhere\ndef test_it(): pass")
    assert "error[file-failed]: ModuleNotFoundError" in library("check tests", 1).stderr


def test_a_script_that_prints_a_lot_does_not_bury_the_diagnostics(nkic):
    nkic.write("k.py", nkic.scale, f"for line in range(1000): print('line', line)\nscale({TALL})")
    said = subprocess.run([*NKIC, "check", "k.py"], capture_output=True, text=True).stderr
    assert "line 9\n" in said and "line 10\n" not in said and "k.py printed 990 more lines" in said


def test_a_faulty_call_returns_torch_tensors_for_torch_tensors(nkic):
    pytest.importorskip("torch")
    calls = "import torch\nzeros = scale(torch.ones(256, 8).double(), rows=256)\nscale(zeros.cpu()[:4])"
    nkic.write("k.py", nkic.scale, calls)
    assert "ok     k.py:scale(x=f32[4,8])" in nkic("check k.py", 1).stderr


def test_a_call_in_another_thread_is_checked(nkic):
    call = f"from concurrent.futures import ThreadPoolExecutor\nThreadPoolExecutor().submit(scale, {ONES}).result()"
    nkic.write("k.py", nkic.scale, call)
    assert "ok     k.py:scale(x=f32[4,8])" in nkic("check k.py").stderr


def test_gradcheck_makes_one_forward_and_one_backward_call(library):
    pytest.importorskip("torch")
    tests = """
        import torch
        from torch.autograd import gradcheck

        class Scale(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                with open("calls", "a") as file:
                    file.write("x")
                return apply(x, 3.0).double()

            @staticmethod
            def backward(context, gradient):
                return apply(gradient, 3).double()

        def test_it():
            assert gradcheck(Scale.apply, torch.ones(4, 8, dtype=torch.float64, requires_grad=True), eps=1e-6)
    """
    test = library.write("tests/test_lib.py", HEAD, tests)
    said = library("check .").stderr
    assert "factor=3.0)" in said and "factor=3)" in said and "failed" not in said
    assert (test.parent.parent / "calls").read_text() == "x"
