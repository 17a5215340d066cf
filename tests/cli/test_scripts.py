"""`nkic check` of files that are run as scripts."""

import json
import os
import sys

import pytest

CALL = "\nif __name__ == '__main__':\n    result = bump(np.ones((1, 1), np.{}))\n"


def test_the_script_gets_results_and_its_prints_stay_off_stdout(nkic, capfd):
    ending = "assert result[0, 0] == 2**40 + 1\nimport os\nos.write(1, b'hello')\nraise SystemExit(0)\n"
    nkic.write("k.py", nkic.bump, CALL.format("int64"), ending)
    result = nkic("check k.py --format json -j 1")
    assert json.loads(result.stdout) == {"diagnostics": []} and "hello" in capfd.readouterr().err


def test_the_script_goes_on_after_a_faulty_kernel(nkic):
    ending = "scale(np.ones((4, 8), np.float32) * result[0, 0].item())\nassert result[0, 0]\n"
    nkic.write("k.py", nkic.bump, nkic.scale, CALL.format("int32"), ending)
    said = nkic("check k.py", 1).stderr
    assert "FAILED k.py:bump(" in said and "ok     k.py:scale(x=f32[4,8])" in said and "1 error," in said


@pytest.mark.parametrize("ending, says", [("assert not result", "AssertionError"), ("exit(3)", "sys.exit(3)")])
def test_a_script_that_fails_fails_the_check(nkic, ending, says):
    nkic.write("k.py", nkic.bump, CALL.format("int64"), ending)
    said = nkic("check k.py", 1).stderr
    assert says in said and "k.py:15:" in said


def test_kernels_from_factories(nkic):
    factory = """
        def make(rows):
            @nki.jit
            def made(x):
                return scale(x, rows=rows)
            return made
    """
    nkic.write("k.py", nkic.scale, factory)
    assert "`made` was not checked" in nkic("check k.py", 2).stderr
    nkic("check k.py:make(128) -a x=f32[256,8]")
    nkic("check k.py:make(256) -a x=f32[256,8]", 1)
    nkic.write("k.py", nkic.scale, factory, "\nnki.simulate(make(64))(np.ones((256, 8), np.float32))")
    nkic("check k.py")  # `scale` is checked as part of `made`
    nkic("check k.py:made")


def test_a_kernel_that_is_never_called_is_reported_as_unchecked(nkic):
    nkic.write("k.py", nkic.bump, nkic.scale, CALL.format("int64"))
    said = nkic("check .", 2).stderr
    assert "nkic check k.py:scale -a x=SPEC" in said and "ok     k.py:bump" in said
    nkic("check k.py:bump")


def test_a_script_elsewhere_may_make_the_call(nkic):
    nkic.write("kernels.py", nkic.bump)
    nkic.write("launch.py", "import numpy as np\nfrom kernels import bump\n", CALL.format("int64"))
    assert "ok     kernels.py:bump" in nkic("check .").stderr


@pytest.mark.parametrize("jobs", [1, 2])
def test_siblings_and_packages_of_the_same_name(nkic, jobs):
    for folder, dtype in (("a", "int64"), ("b", "int32"), ("c", "int64")):
        nkic.write(f"{folder}/kinds.py", f"DTYPE = {dtype!r}")
        nkic.write(f"{folder}/pkg/__init__.py")
        nkic.write(f"{folder}/pkg/make.py", "import numpy, kinds\nX = numpy.ones((1, 1), kinds.DTYPE)")
        nkic.write(f"{folder}/pkg/k.py", nkic.bump, "from .make import X\nbump(X)")
    before = list(sys.path)
    found = json.loads(nkic(f"check . -j {jobs} --format json", 1).stdout)["diagnostics"]
    assert [each["file"] for each in found] == ["b/pkg/k.py"]
    assert sys.path == before and not {"kinds", "pkg"} & sys.modules.keys()


def test_one_broken_file_does_not_stop_the_others(nkic):
    nkic.write("a.py", nkic.imports, "def broken(:\n")
    nkic.write("b.py", nkic.imports, "import os\nos._exit(0)")
    nkic.write("c.py", nkic.imports, "import nowhere")
    nkic.write("d.py", nkic.bump, CALL.format("int64"))
    result = nkic("check . --format json", 1)
    found = {each["file"]: (each["code"], each["line"]) for each in json.loads(result.stdout)["diagnostics"]}
    assert found == {"a.py": ("file-failed", 3), "b.py": ("worker-lost", 0), "c.py": ("file-failed", 3)}
    assert "ok     d.py" in result.stderr


def test_a_timeout_ends_a_script_that_hangs(nkic):
    nkic.write("k.py", nkic.imports, "import time\ntime.sleep(600)")
    assert "--timeout" in nkic("check k.py --timeout 0.1", 1).stderr


def test_a_script_may_choose_its_target_without_affecting_other_files(nkic):
    setting = "import os\nos.environ['NEURON_PLATFORM_TARGET_OVERRIDE'] = 'trn1'\nos.chdir('..')\n"
    nkic.write("k.py", nkic.bump, setting, CALL.format("int64"))
    assert "k.py:bump(x=i64[1,1]) for trn1" in nkic("check k.py -j 1").stderr
    assert "NEURON_PLATFORM_TARGET_OVERRIDE" not in os.environ and os.path.exists("k.py")


@pytest.fixture
def no_frameworks(monkeypatch):
    for name in ("jax", "torch_xla"):
        monkeypatch.setitem(sys.modules, name, None)


@pytest.mark.parametrize("guard", ["if __name__ == '__main__':", "if True:"])
def test_without_jax_a_kernel_still_checks_with_arguments(nkic, no_frameworks, guard):
    launch = f"""
        import jax, jax.numpy as jnp
        @jax.jit
        def model(x: jax.Array | None):
            return bump(x)
        {guard}
            print(model(jnp.ones((1, 1))) + 1)
    """
    nkic.write("k.py", nkic.bump, launch)
    assert "jax is not installed" in nkic("check k.py -a x=i64[1,1]").stderr
    said = nkic("check k.py", 2).stderr
    assert "`bump` was not checked" in said and "file-failed" not in said


def test_an_imported_kernel_that_gets_only_stubs_is_reported_as_unchecked(nkic, no_frameworks):
    nkic.write("kernels.py", nkic.bump, nkic.scale)
    launch = "from kernels import *\nimport jax.numpy as jnp\nscale(np.ones((4, 8), 'f4'))\nbump(jnp.ones((1, 1)))"
    nkic.write("launch.py", launch)
    assert "nkic check kernels.py:bump -a" in nkic("check launch.py", 2).stderr


def test_without_torch_xla_tensors_stay_on_the_cpu(nkic, no_frameworks):
    launch = "import torch_xla.core.xla_model as xm\nassert xm.xla_device() == 'cpu'\nxm.mark_step()\n"
    nkic.write("k.py", nkic.bump, launch, CALL.format("int64"))
    assert "torch_xla is not installed" in nkic("check k.py").stderr


def test_a_file_that_tests_for_a_framework_finds_it_missing(nkic, no_frameworks):
    probe = "try:\n    import jax\nexcept ImportError:\n    bump(np.ones((1, 1), np.int64))\n"
    nkic.write("k.py", nkic.bump, probe)
    assert "with a stub" not in nkic("check k.py").stderr


def test_without_torch_neuronx_its_device_is_the_cpu(nkic):
    torch = pytest.importorskip("torch")
    launch = """
        import torch, torch_neuronx
        x = torch.ones((1, 1), dtype=torch.int64, device=torch.device("neuron:0")).to("neuron")
        configured = nki.jit(compile_config=nki.compiler.CompileConfig(dead_code_elim=False))(bump)
        assert configured(x).cpu().item() > 1
        torch.neuron.synchronize()
    """
    nkic.write("k.py", nkic.bump, launch)
    assert "checked 1 call" in nkic("check k.py").stderr
    assert not hasattr(torch, "neuron")


def test_a_kernel_under_a_frameworks_decorator_is_not_skipped(nkic):
    nkic.write("k.py", "import nki.language as nl\nfrom torch_neuronx import nki_jit\n@nki_jit\ndef old(x): nl.load(x)")
    assert "error[unchecked-kernel]: `old`" in nkic("check k.py", 2).stderr


@pytest.mark.parametrize("module", ["neuronxcc.nki.language", "nki.language"])
def test_importing_a_retired_name_says_what_to_write(nkic, module):
    nkic.write("k.py", f"from {module} import par_dim")
    said = nkic("check k.py", 1).stderr
    assert "retired-api" in said and "dim 0 of a tile" in said
