"""`--frontend`, and its key in the config."""

import pytest

KERNEL = """
@nki.jit
def clear(x):
    for i in nl.dynamic_range(x.shape[0]):
        nl.store(x[nl.ds(i, 1)], nl.zeros((1, 8), x.dtype))
"""


@pytest.fixture(autouse=True)
def kernel(nkic):
    nkic.write("k.py", nkic.imports, KERNEL)


@pytest.mark.parametrize("command", ["check", "compile", "run", "profile", "sweep -p lnc=1"])
def test_each_command_takes_the_flag(nkic, command):
    nkic(f"{command} k.py -a x=f32[4,8] --frontend parser")


def test_the_flag_overrides_the_config_and_the_config_overrides_the_environment(nkic, monkeypatch):
    monkeypatch.setenv("NKI_COMPILER_FRONTEND", "standard")
    nkic.write("nkic.toml", 'frontend = "parser"\n[[case]]\nkernel = "k.py"\nargs = { x = "f32[4,8]" }\n')
    nkic("check k.py")
    assert "--frontend parser" in nkic("check k.py --frontend tracer", status=1).stderr


def test_an_unknown_front_end_in_the_config_is_refused(nkic):
    nkic.write("nkic.toml", 'frontend = ["custom"]\n')
    assert '"tracer" or "parser"' in nkic("check k.py", status=2).stderr


def test_exec_passes_the_flag_to_its_script(nkic):
    nkic.write("script.py", nkic.imports, KERNEL + "clear(np.ones((4, 8), np.float32))")
    nkic("exec --frontend parser script.py")
