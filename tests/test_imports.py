"""The source has no import cycles between files, counting imports inside functions and under TYPE_CHECKING.

import-linter compares the children of each package, so it misses a cycle through the package's own `__init__.py`.
"""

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
