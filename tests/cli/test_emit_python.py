"""`nkic compile --emit python`."""


def test_the_emitted_file_runs(nkic):
    nkic.write("scale.py", nkic.scale)
    nkic("compile scale.py:scale -a x=f32[512,8] -a factor=3.0 --emit python -o emitted.py")
    nkic.write("triple.py", "def triple(x):\n    return 3 * x\n")
    nkic("run emitted.py -a x=f32[512,8] --expect triple.py:triple")


def test_the_kernels_own_file_is_never_overwritten(nkic):
    path = nkic.write("scale.py", nkic.scale)
    result = nkic("compile scale.py:scale -a x=f32[512,8] --emit python -o ./scale.py", status=2)
    assert "own source" in result.stderr and path.read_text() == nkic.scale


def test_trn_ir_has_no_source(nkic):
    nkic.write("scale.py", nkic.scale)
    nkic("compile scale.py:scale -a x=f32[512,8] --emit trn -o scale.mlir")
    assert "has no nki module" in nkic("compile scale.mlir --emit python", status=2).stderr
