"""Installed outside the checkout, from a wheel built from a folder or a git URL, nkic runs an example."""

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


@pytest.mark.parametrize("route", ["folder", "git"])
def test_install_and_run(route, repository, tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    origin = repository if route == "folder" else f"git+{repository.as_uri()}"
    call(*pip, "wheel", "--no-deps", "--no-build-isolation", origin, cwd=tmp_path)
    (source,) = tmp_path.glob("*.whl")
    tops = {name.split("/")[0] for name in zipfile.ZipFile(source).namelist()}
    assert {top for top in tops if "dist-info" not in top} == {"nki_compiler", "nki_compiler.pth"}
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    call(*pip, "--python", python, "install", "--no-deps", source, cwd=tmp_path)
    # The dependencies are borrowed, to need no download. A folder named in a .pth file has its own .pth files ignored.
    (packages,) = (tmp_path / "env/lib").glob("*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copy(ROOT / "examples/softmax.py", tmp_path)

    where = call(python, "-c", "import nki, nki_compiler.passes as p; print(nki.__file__, p.__file__)", cwd=tmp_path)
    assert all(Path(file).is_relative_to(packages) for file in where.split())
    nkic = python.with_name("nkic")
    assert "TENSOR_REDUCE" in call(nkic, "compile", "softmax.py", cwd=tmp_path)
    call(nkic, "run", "softmax.py", "--expect", "softmax.py:reference", cwd=tmp_path)
    assert "int64" in call(nkic, "explain", "scalar-width-mix", cwd=tmp_path)
