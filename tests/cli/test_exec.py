"""`nkic exec`, which starts a real Python process."""

import os
import re
import signal
import subprocess

import pytest
from support import NKIC

ONES = "np.ones((4, 8), np.float32)"


@pytest.fixture
def execute(nkic, capfd):
    """Run `nkic exec`. Returns the program's stdout, and its stderr followed by nkic's."""

    def run(words, status=0):
        result = nkic(f"exec {words}", status)
        out, err = capfd.readouterr()
        return out, err + result.stderr

    return run


def test_a_script_runs_as_under_python(nkic, execute):
    nkic.write("sub/sibling.py", "NAME = 'sibling'")
    script = "import sys, sibling\nprint(__name__, sys.argv, sibling.NAME, 'numpy' in sys.modules)\nsys.exit(7)"
    nkic.write("sub/s.py", script)
    out, err = execute("sub/s.py --target x -m", 7)
    assert out == "__main__ ['sub/s.py', '--target', 'x', '-m'] sibling False\n"
    assert err == "nkic exec: no kernel was called\n"


def test_calls_of_threads_and_child_processes_are_simulated_and_listed(nkic, execute):
    launch = """
        import subprocess, sys, threading
        large = np.ones((128, 4096), np.float32)
        assert (scale(large) == 2).all()
        if sys.argv[1:] != ["child"]:
            (thread := threading.Thread(target=nki.simulate(scale), args=[large])).start()
            thread.join()
            subprocess.run([sys.executable, __file__, "child"], check=True)
            for rows in range(1, 7):
                scale(np.ones((rows, 1), np.float32))
    """
    nkic.write("k.py", nkic.scale, launch)
    _, err = execute("k.py")
    assert re.search(r"\d us +3  k.py:scale\(x=f32\[128,4096\]\) on trn2", err)
    assert "scale with 4 other argument lists" in err and "simulated 9 calls;" in err


def test_kernels_of_one_factory_get_their_own_estimates(nkic, execute):
    launch = """
        def make(rows):
            return nki.jit(lambda x: scale(x, rows=rows))
        for rows in 128, 1, 128:
            make(rows)(np.ones((128, 512), np.float32))
    """
    nkic.write("k.py", nkic.scale, launch)
    (slow, slow_calls), (fast, fast_calls) = re.findall(r"([\d.]+) us +(\d)  k.py:", execute("k.py")[1])
    assert float(slow) > float(fast) and (slow_calls, fast_calls) == ("1", "2")


def test_options_apply_to_every_call(nkic, execute):
    script = """
        import os
        os.environ["NEURON_PLATFORM_TARGET_OVERRIDE"] = "trn1"
        @nki.jit
        def unwritten():
            print(nisa.get_nc_version().name)
            return nl.ndarray((4, 8), nl.float32, nl.shared_hbm)
        nki.simulate(unwritten)()
    """
    nkic.write("k.py", nkic.imports, script)
    out, err = execute("--target trn3 --sanitize k.py", 1)
    assert out == "gen4\n" and "error[unwritten-output]" in err and "nki_compiler" not in err
    assert re.search(r"FAILED +1  k.py:unwritten\(\): unwritten-output", err)


def test_a_traceback_holds_only_the_users_frames(nkic, execute):
    nkic.write("k.py", nkic.imports, "@nki.jit\ndef kernel():\n    assert False, 'planted'\nkernel()")
    _, err = execute("k.py", 1)
    assert re.findall(r", in (\S+)", err) == ["<module>", "kernel"] and "AssertionError: planted" in err


def test_a_failure_that_the_script_catches_is_listed(nkic, execute):
    nkic.write("k.py", nkic.scale, f"try:\n    scale({ONES})\nexcept Exception:\n    pass")
    _, err = execute("--max-instructions 2 k.py")
    assert "too-many-instructions" in err and "of which 1 failed" in err


def test_a_module_and_the_shadowed_sitecustomize(nkic, execute, monkeypatch):
    nkic.write("site/sitecustomize.py", "print('customized')")
    nkic.write("site/nki/__init__.py", "raise RuntimeError('the other nki')")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("site"))
    nkic.write("test_k.py", nkic.scale, f"def test_it(): assert scale({ONES}).sum() == 64")
    out, err = execute("-m pytest -q -p no:cacheprovider -m 'not slow'")
    assert "customized" in out and "1 passed" in out and "simulated 1 call;" in err


def test_a_function_that_a_stub_lacks_is_an_error(nkic, execute):
    nkic.write("k.py", "from torch_neuronx.testing import assert_close\nassert_close(1, 2)")
    assert "torch_neuronx.testing.assert_close needs the real package" in execute("k.py", 1)[1]


def test_another_package_is_stubbed_on_request(nkic, execute):
    nkic.write("k.py", "from serving.models import Base\nclass Model(Base): pass")
    assert "No module named 'serving'" in execute("k.py", 1)[1]
    execute("--stub serving k.py")


@pytest.mark.parametrize("words", ["absent.py", "--target trn9 k.py", "--allow nothing k.py", "-m", ""])
def test_usage_errors(nkic, words):
    nkic.write("k.py", "open('ran', 'w')")
    nkic(f"exec {words}", 2)
    assert not os.path.exists("ran")


def test_sigterm_reaches_the_program(nkic):
    nkic.write("k.py", "import time\nprint('started', flush=True)\ntime.sleep(600)")
    with subprocess.Popen([*NKIC, "exec", "k.py"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM and process.stdout.read() == b""


def test_a_matmul_of_16_bit_floats_is_computed_in_float32(nkic, execute):
    pytest.importorskip("torch")
    script = """
        import torch
        from torch.utils._python_dispatch import TorchDispatchMode

        class Spy(TorchDispatchMode):
            def __torch_dispatch__(self, function, types, args=(), kwargs=None):
                if function is torch.ops.aten.mm.default:
                    print(args[0].dtype)
                return function(*args, **(kwargs or {}))

        x = torch.full((2, 300), 0.5, dtype=torch.bfloat16, device="xla", requires_grad=True)
        with Spy():
            products = [x @ x.T, torch.mm(x, x.T)]
        assert all(each.dtype == torch.bfloat16 and (each == 75).all() for each in products)
        products[0].sum().backward()
        assert x.grad.dtype == torch.bfloat16 and (x.grad == 2).all()
    """
    nkic.write("k.py", script)
    assert execute("k.py")[0].split() == ["torch.float32"] * 2


def test_trace_runs_the_kernels_and_changes_nothing(nkic, execute):
    pytest.importorskip("torch")
    script = """
        import torch, torch_neuronx

        class Model(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("calls", torch.zeros(()))

            def forward(self, x):
                self.calls += 1
                return scale(x.add_(1), rows=256)

        model, x = Model(), torch.ones(4, 8)
        torch_neuronx.trace(model, example_inputs=(x,))
        print(int(model.calls), int(x.sum()))
        torch_neuronx.trace(model, torch.ones(256, 8))
    """
    nkic.write("k.py", nkic.scale, script)
    out, err = execute("k.py", 1)
    assert out == "0 32\n" and "error[too-many-partitions]" in err


def test_the_torch_environment(nkic, execute):
    pytest.importorskip("torch")
    script = """
        import torch
        assert torch.ones(1, device="neuron").is_cpu and torch.neuron.is_available()
        import torch_neuronx, torch_xla, torch_xla.core.xla_model as xm
        from torch_neuronx.utils import get_platform_target

        @nki.jit
        def clear(x):
            nl.store(x, nl.zeros(x.shape, x.dtype))

        for device in "xla", "xla:0", torch.device("neuron:0"), torch.device("xla", 0), xm.xla_device():
            host = torch.ones(4, 8)
            moved = host.to(device)
            clear(moved.to(device=device))
            assert host.all() and not moved.any() and moved.device == torch_xla.device()

        class Model(torch.nn.Linear):
            def forward(self, x):
                return scale(x @ self.weight)

        model, x = Model(8, 8).to("xla"), torch.ones(4, 8)
        traced = torch_neuronx.trace(model, x)
        assert torch.equal(traced(x), 2 * (x @ model.weight)) and not traced(x).requires_grad
        assert (torch.compile(lambda x: scale(x.to("xla") + 1), backend="neuron", fullgraph=True)(x) == 4).all()
        assert get_platform_target() == "trn1" and torch_xla.__version__ == torch.__version__
    """
    nkic.write("k.py", nkic.scale, script)
    assert "Warning" not in execute("--target trn1 k.py")[1]
