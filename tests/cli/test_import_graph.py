"""What nkic concludes from a file's import statements."""

from pathlib import Path

import pytest

from nki_compiler.cli.loading.import_graph import files_reaching, reaches
from nki_compiler.cli.loading.sources import Source


@pytest.mark.parametrize(
    "file, is_reached",
    [
        *(
            (name, True)
            for name in ("p/q/k.py", "p/__init__.py", "p/q/a.py", "p/b.py", "p/c.py", "lib/d.py", "far/e.py")
        ),
        *((name, False) for name in ("p/q/unused.py", "far/d.py", "p/a.py")),
    ],
)
def test_the_files_that_a_case_reaches(nkic, file, is_reached):
    nkic.write("p/q/k.py", "from . import a\nfrom ..b import x\nimport e")
    nkic.write("p/q/a.py", "def f():\n    import p.c")
    nkic.write("p/c.py", "from d import *\nimport p.q.k")
    for name in ("p/__init__.py", "p/q/__init__.py", "p/a.py", "p/b.py", "lib/d.py", "far/d.py", "far/e.py"):
        nkic.write(name, "")
    assert reaches(Path("p/q/k.py").absolute(), Path(file).absolute(), [Path("lib").absolute()]) == is_reached


@pytest.mark.parametrize("name", ["fast.py", "slow.py"])
def test_an_import_and_its_fallback_both_count(nkic, name):
    imported = nkic.write(name, "").absolute()
    user = nkic.write("user.py", "try:\n    from fast import k\nexcept ImportError:\n    from slow import k").absolute()
    assert reaches(user, imported, [])
    assert files_reaching([Source.read(imported)], [Source.read(user)]) == {imported, user}


def test_a_kernel_is_found_though_its_file_falls_back_on_a_mock_of_nki(nkic):
    nkic.write("k.py", "try:\n    import nki\nexcept ImportError:\n    import mock as nki\n@nki.jit\ndef k(x): pass")
    assert "`k` was not checked" in nkic("check .", 2).stderr
