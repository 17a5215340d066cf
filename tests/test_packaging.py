"""nkic runs an example after each kind of install: from a wheel, or editable from a checkout without symbolic links."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SOURCES = ["nki_compiler", "dialects", "passes", "backends", "nki_compiler.pth", "pyproject.toml", "README.md"]
PIP = [sys.executable, "-m", "pip", "--quiet"]


def call(*words, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, words)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for name in SOURCES:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)
    call("git", "init", "--quiet", cwd=folder)
    call("git", "add", ".", cwd=folder)
    call("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "Sources", cwd=folder)
    return folder


def install(wheel_folder):
    """Install the folder's wheel into a new environment there. Returns its Python and its site-packages."""
    (wheel,) = wheel_folder.glob("*.whl")
    venv.create(wheel_folder / "env")
    python = wheel_folder / "env/bin/python"
    call(*PIP, "--python", python, "install", "--no-deps", wheel, cwd=wheel_folder)
    # The dependencies are borrowed, to need no download. A folder named in a .pth file has its own .pth files ignored.
    (packages,) = (wheel_folder / "env/lib").glob("*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return python, packages


def assert_runs_from(source_folder, python, cwd):
    where = call(python, "-c", "import nki, nki_compiler.passes as p; print(nki.__file__, p.__file__)", cwd=cwd)
    assert all(Path(file).is_relative_to(source_folder) for file in where.split())
    shutil.copy(ROOT / "examples/softmax.py", cwd)
    nkic = python.with_name("nkic")
    assert "TENSOR_REDUCE" in call(nkic, "compile", "softmax.py", cwd=cwd)
    call(nkic, "run", "softmax.py", "--expect", "softmax.py:reference", cwd=cwd)
    assert "int64" in call(nkic, "explain", "scalar-width-mix", cwd=cwd)
    assert "select-engines" in call(nkic, "opt", "--list-passes", cwd=cwd)


@pytest.mark.parametrize("route", ["folder", "git"])
def test_install_and_run(route, repository, tmp_path):
    origin = repository if route == "folder" else f"git+{repository.as_uri()}"
    call(*PIP, "wheel", "--no-deps", "--no-build-isolation", origin, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    tops = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {top for top in tops if "dist-info" not in top} == {"nki_compiler", "nki_compiler.pth"}
    python, packages = install(tmp_path)
    assert_runs_from(packages, python, tmp_path)


def test_editable_install_of_a_checkout_without_symbolic_links(repository, tmp_path):
    checkout = tmp_path / "checkout"
    call("git", "clone", "--quiet", "--config", "core.symlinks=false", repository, checkout, cwd=tmp_path)
    assert (checkout / "nki_compiler/passes").read_text() == "../passes"
    call(sys.executable, "-c", f"import hatchling.build as b; b.build_editable({str(tmp_path)!r})", cwd=checkout)
    python, _ = install(tmp_path)
    assert_runs_from(checkout, python, tmp_path)
    # A frame of nkic's own code must not be taken for the user's line, wherever that code lies.
    plugin = "from nki_compiler.dialects.text import print_module\nprint_module(None)\n"
    (tmp_path / "plugin.py").write_text(plugin)
    words = [python.with_name("nkic"), "opt", "--load", "plugin.py", "--list-passes"]
    stderr = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "plugin.py:2" in stderr and "dialects/" not in stderr
