"""The source has no import cycles between files, counting imports inside functions and under TYPE_CHECKING.

import-linter compares the children of each package, so it misses a cycle through the package's own `__init__.py`.
"""

import subprocess
import sys
from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def assert_acyclic(package):
    """Raise CycleError, which lists the modules of one cycle, if there is any."""
    graph = grimp.build_graph(package, cache_dir=None)
    TopologicalSorter({name: graph.find_modules_directly_imported_by(name) for name in graph.modules}).prepare()
    return graph.modules


def test_the_source_has_no_import_cycle():
    modules = assert_acyclic("nki_compiler")
    assert {"nki_compiler.dialects.nki", "nki_compiler.passes.base", "nki_compiler.backends.machine"} <= modules


@pytest.mark.parametrize("prefix", ["", "def function():\n    ", "if TYPE_CHECKING:\n    "])
def test_a_cycle_through_an_init_file_is_found(prefix, tmp_path, monkeypatch):
    (tmp_path / "cyclic").mkdir()
    (tmp_path / "cyclic/__init__.py").write_text("from cyclic.child import A")
    (tmp_path / "cyclic/child.py").write_text(f"{prefix}from cyclic import B")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(CycleError, match=r"cyclic\.child"):
        assert_acyclic("cyclic")


def test_a_check_loads_only_what_it_needs(tmp_path):
    (tmp_path / "k.py").write_text("import nki, nki.language as nl\n@nki.jit\ndef k(x):\n    nl.store(x, nl.load(x))")
    command = [sys.executable, "-X", "importtime", "-m", "nki_compiler.cli", "check", "k.py", "-a", "x=f32[4,8]"]
    ended = subprocess.run([*command, "--no-cache"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "nki_compiler.passes.lower.allocate_memory" in ended.stderr
    for unused in ("ml_dtypes", "nki_compiler.backends", "dialects.trn", "api.interface", "xdsl.pattern_rewriter"):
        assert unused not in ended.stderr
