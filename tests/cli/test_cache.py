"""The cache of `nkic check`. Every change that turns a pass into a failure must be noticed."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from support import NKIC

import nki_compiler
from nki_compiler.cli.caching import installation
from nki_compiler.cli.cases.case import Case, Settings
from nki_compiler.cli.cases.specs import Spec
from nki_compiler.cli.checking.task import CheckTask

CASE = '[[case]]\nkernel = "src/k.py:k"\nargs = { x = "f32[256,8]" }\n'
IMPORTS = """
import glob, importlib.util, os, subprocess, sys
from importlib import import_module
from pathlib import Path
"""
CHECK = [*NKIC, "check", "nkic.toml"]


@pytest.fixture(autouse=True)
def unloaded_modules(monkeypatch):
    """Workers inherit this process's modules. Other tests may have imported these two, which the command does not."""
    for name in [name for name in sys.modules if name.partition(".")[0] in ("colorsys", "msgpack")]:
        monkeypatch.delitem(sys.modules, name)


def project(nkic, rows="128", config=CASE):
    """A kernel that compiles if the expression `rows` is 128, and does not if it is 256."""
    nkic.write("src/k.py", nkic.scale, IMPORTS, f"def k(x):\n    return scale(x, rows={rows})\n")
    nkic.write("nkic.toml", 'python_path = ["first", "second"]\n', config)


def check(nkic, words="", status=0):
    """Check, and return whether the answer came from the cache."""
    return "[cached]" in nkic(f"check nkic.toml {words}", status).stderr


def settle(nkic):
    assert not check(nkic) and check(nkic)


@pytest.mark.parametrize(
    "rows, before, after",
    [
        ("import_module('h').R", {"src/h.py": "R = 128"}, {"src/h.py": "R = 256"}),
        ("import_module('h').R", {"src/h.py": "from p.m import R", "src/p/m.py": "R = 128"}, {"src/p/m.py": "R = 256"}),
        ("import_module('h').R", {"second/h.py": "R = 128"}, {"first/h.py": "R = 256"}),
        ("import_module('h').R", {"src/h.py": "R = 128"}, {"src/h/__init__.py": "R = 256"}),
        ("import_module('h').R", {"src/h.py": "R = 128", "src/h/data": ""}, {"src/h/__init__.py": "R = 256"}),
        ("import_module('p.m').R", {"second/p/m.py": "R = 128"}, {"first/p/m.py": "R = 256"}),
        ("getattr(import_module('colorsys'), 'R', 128)", {}, {"src/colorsys.py": "R = 256"}),
        ("256 if importlib.util.find_spec('extra') else 128", {}, {"src/extra.py": ""}),
        ("int(open('rows').read())", {"rows": "128"}, {"rows": "256"}),
        ("int(open('rows', 'r+').read())", {"rows": "128"}, {"rows": "256"}),
        ("int(np.loadtxt('rows'))", {"rows": "128"}, {"rows": "256"}),
        ("int(np.fromfile('rows', sep=' ')[0])", {"rows": "128"}, {"rows": "256"}),
        ("int(os.chdir('src') or open('rows').read())", {"src/rows": "128"}, {"src/rows": "256"}),
        ("256 if os.path.exists('big') else 128", {}, {"big": ""}),
        ("256 if Path('a/big').is_file() else 128", {}, {"a/big": ""}),
        ("256 if os.access('big', os.R_OK) else 128", {}, {"big": ""}),
        ("128 if Path('small').exists() else 256", {"small": ""}, {"small": None}),
        ("128 * os.path.getsize('rows')", {"rows": "1"}, {"rows": "11"}),
        ("128 * type('C', (), {'stat': os.stat})().stat('rows').st_size", {"rows": "1"}, {"rows": "11"}),
        ("128 * len(os.listdir('a'))", {"a/1": ""}, {"a/2": ""}),
        ("128 * len(glob.glob('a/**/*.txt', recursive=True))", {"a/b/1.txt": ""}, {"a/b/2.txt": ""}),
        ("128 + 128 * len(list(Path('a').glob('*')))", {}, {"a/1": ""}),
        (
            "import_module('h').R",
            {"src/h.py": "try:\n    R = int(open('rows').read())\nexcept OSError:\n    R = 128"},
            {"rows": "256"},
        ),
        (
            "import_module('concurrent.futures').ThreadPoolExecutor().submit(lambda: int(open('r').read())).result()",
            {"r": "128"},
            {"r": "256"},
        ),
        (
            "int(import_module('importlib.metadata').version('tuner'))",
            {"first/tuner-1.dist-info/METADATA": "Name: tuner\nVersion: 128\n"},
            {"first/tuner-1.dist-info/METADATA": "Name: tuner\nVersion: 256\n"},
        ),
    ],
)
def test_a_change_to_files_is_noticed(nkic, rows, before, after):
    project(nkic, rows)
    for name, text in before.items():
        nkic.write(name, text)
    settle(nkic)
    for name, text in after.items():
        Path(name).unlink() if text is None else nkic.write(name, text)
    assert not check(nkic, status=1)


def test_an_edit_that_keeps_size_and_time_is_noticed_despite_bytecode(nkic, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    project(nkic, "import_module('h').R")
    status = nkic.write("src/h.py", "R = 128").stat()
    settle(nkic)
    assert list(Path("src/__pycache__").glob("h.*"))
    os.utime(nkic.write("src/h.py", "R = 256"), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not check(nkic, status=1)


def test_the_kernel_an_array_a_link_and_a_declared_file_are_noticed(nkic):
    project(nkic, "x.shape[0]", 'data_files = ["weights"]\n' + CASE.replace("f32[256,8]", "x.npy"))
    for rows in (128, 256):
        np.save(f"{rows}.npy", np.zeros((rows, 8), np.float32))
    os.symlink("128.npy", "x.npy")
    nkic.write("weights", "1")
    settle(nkic)
    for name in ("src/k.py", "weights"):
        nkic.write(name, Path(name).read_text(), "\n")
        settle(nkic)
    os.unlink("x.npy")
    os.symlink("256.npy", "x.npy")
    assert not check(nkic, status=1)


@pytest.mark.parametrize(
    "rows",
    [
        "int(os.getenv('RO' + 'WS', 128))",
        "256 if 'ROWS' in os.environ else 128",
        "int(dict(os.environ).get('ROWS', 128))",
        "int(os.environb.get(b'ROWS', 128))",
    ],
)
def test_an_environment_variable_is_noticed(nkic, monkeypatch, rows):
    project(nkic, rows)
    settle(nkic)
    monkeypatch.setenv("ROWS", "256")
    assert not check(nkic, status=1)


def test_options_are_noticed(nkic, monkeypatch):
    project(nkic)
    settle(nkic)
    for words in ("--target trn3", "--lnc 2", "-O0", "--allow no-division", "--save-baseline b.json", "--no-cache"):
        assert not check(nkic, words), words
    assert not check(nkic, "--max-instructions 2", 1)
    monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", "trn1")
    settle(nkic)
    project(nkic, config=CASE + "max_time_us = 0.01")
    assert not check(nkic, status=1) and check(nkic, status=1)


def test_the_key_shows_every_field_of_a_task():
    assert [field.name for field in fields(CheckTask)] == ["case", "mode", "records_dependencies"]
    assert all(field.repr for kind in (Case, Settings, Spec) for field in fields(kind))


def test_unrelated_changes_keep_the_cache(nkic, monkeypatch):
    project(nkic, "import_module('h').R")
    nkic.write("src/h.py", "R = 128")
    settle(nkic)
    nkic.write("src/unused.py", "")
    monkeypatch.setenv("UNUSED", "1")
    project(nkic, "import_module('h').R", "# The case moves down, and its file is written again.\n" + CASE)
    assert check(nkic, "-j 2 -W error --format json")


def test_a_cached_diagnostic_follows_its_case(nkic):
    project(nkic, config=CASE + "max_time_us = 0.01")
    assert "nkic.toml:3" in nkic("check nkic.toml", 1).stderr
    project(nkic, config="\n" + CASE + "max_time_us = 0.01")
    assert "nkic.toml:4" in nkic("check nkic.toml", 1).stderr


@pytest.mark.parametrize(
    "rows, reason",
    [
        ("int(subprocess.check_output([sys.executable, '-Sc', 'print(128)']))", "starts a process"),
        ("import_module('sqlite3').connect('db').execute('select 128').fetchone()[0]", "opens a database"),
        ("import_module('msgpack').unpackb(b'\\xcc\\x80')", "native code"),
        ("len(sys.stdin.read(0)) + 128", "reads stdin"),
        ("len(open('log').read()) * Path('log').write_text('') + 128", "changed meanwhile"),
    ],
)
def test_what_cannot_be_tracked_is_checked_every_time(nkic, rows, reason):
    project(nkic, rows)
    for _ in range(2):
        nkic.write("log", "text")
        said = nkic("check nkic.toml --timeout 60").stderr
        assert reason in said and "cached" not in said


def test_a_script_is_cached_and_still_covers_its_kernels(nkic):
    nkic.write("k.py", nkic.scale, "nki.simulate(scale)(np.ones((4, 8), np.float32))")
    first, second = (nkic("check").stderr for _ in range(2))
    assert second == first.replace("trn2", "trn2 [cached]")


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1], lambda data: data.replace(b"trn2", b"trn1"), lambda data: data[::-1]],
)
def test_a_damaged_cache_is_ignored(nkic, tmp_path, damage):
    project(nkic)
    check(nkic)
    (entry,) = (tmp_path / "cache/nkic/checks").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    settle(nkic)


def test_an_unwritable_cache_is_noted_and_old_results_are_deleted(nkic, tmp_path):
    project(nkic)
    nkic.write(tmp_path / "cache/nkic", "a file")
    assert "cannot be written" in nkic("check nkic.toml").stderr
    (tmp_path / "cache/nkic").unlink()
    os.utime(old := nkic.write(tmp_path / "cache/nkic/checks/old", ""), (0, 0))
    settle(nkic)
    assert not old.exists()


def check_in_new_process(**variables):
    done = subprocess.run(CHECK, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr.count("[cached]")


def test_a_cached_check_does_not_import_the_compiler(nkic):
    project(nkic)
    check_in_new_process()
    said = subprocess.run([sys.executable, "-X", "importtime", *CHECK[1:]], capture_output=True, text=True).stderr
    assert "[cached]" in said and "xdsl" not in said and "numpy" not in said


def test_the_calls_of_a_pytest_test_are_tracked(nkic):
    test = "from k import *\ndef test():\n    nki.simulate(scale)(np.ones((256, 8), 'f4'), rows={})"
    nkic.write("k.py", nkic.scale)
    variables = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    outcomes = []
    for rows in (128, 128, 256):
        nkic.write("test_k.py", test.format(rows))
        done = subprocess.run(CHECK[:-1], env=variables, capture_output=True, text=True)
        outcomes.append((done.returncode, "[cached]" in done.stderr))
    assert outcomes == [(0, False), (0, True), (1, False)]


def test_two_runs_share_a_cache(nkic):
    project(nkic, config="".join(CASE.replace("8]", f"{width}]") for width in range(1, 7)))
    runs = [subprocess.Popen(CHECK, stderr=subprocess.DEVNULL) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    assert check_in_new_process() == 6


def test_nkics_own_source_and_package_versions_are_noticed(nkic, tmp_path):
    project(nkic)
    site = tmp_path / "site"
    shutil.copytree(Path(nki_compiler.__file__).parent, site / "nki_compiler")
    record = nkic.write(site / "tuner-1.0.dist-info/RECORD", "tuner.py,sha256=1")
    assert [check_in_new_process(PYTHONPATH=str(site)) for _ in range(2)] == [0, 1]
    for change in (
        lambda: nkic.write(site / "nki_compiler/passes/__init__.py", "# edited"),
        lambda: record.write_text("tuner.py,sha256=2"),
        lambda: record.parent.rename(site / "tuner-1.1.dist-info"),
    ):
        change()
        assert check_in_new_process(PYTHONPATH=str(site)) == 0


def test_the_digest_of_the_installation_is_reused_until_a_stamp_changes(tmp_path, monkeypatch):
    (source := tmp_path / "source").mkdir()
    (file := source / "a.py").write_text("1")
    read, fingerprint_of = [], installation.path_fingerprint
    monkeypatch.setattr(installation, "SOURCE_FOLDERS", (str(source),))
    monkeypatch.setattr(installation, "STARTED_NS", time.time_ns() + 10**12)
    monkeypatch.setattr(installation, "path_fingerprint", lambda path: read.append(path) or fingerprint_of(path))

    def fingerprint():
        read.clear()
        return installation.installation_fingerprint(tmp_path / "cache"), bool(read)

    first, _ = fingerprint()
    assert fingerprint() == (first, False)
    os.utime(file, (0, 0))
    assert fingerprint() == (first, True)
    (memo,) = (tmp_path / "cache").iterdir()
    memo.write_text("0" + memo.read_text())
    assert fingerprint() == (first, True)
    file.write_text("2")
    assert fingerprint()[0] != first
