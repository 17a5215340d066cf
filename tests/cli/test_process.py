"""`nkic` as a process: start-up, signals, pipes, terminals, crashes, and another package called `nki`."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from support import NKIC

from nki_compiler.cli import COMMANDS
from nki_compiler.cli.building import programs


@pytest.mark.parametrize("command", COMMANDS)
def test_help(nkic, command):
    assert f"Usage: nkic {command}" in nkic(f"{command} --help").stdout


def test_an_internal_error_is_one_line(nkic, monkeypatch):
    nkic.write("k.py", nkic.scale)
    monkeypatch.setattr(programs, "single_target", lambda case: {}["planted"])
    (line,) = nkic("compile k.py -a x=f32[4,8]", 3).stderr.splitlines()
    assert "planted" in line and "report" in line


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run([*NKIC, "explain"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, b"")


def test_progress_on_a_terminal_and_ctrl_c(nkic):
    nkic.write(
        "k.py", nkic.imports, "import os, time\nos.symlink(str(os.getpid()), 'pid')\nprint('waiting')\ntime.sleep(600)"
    )
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [*NKIC, "check", "k.py", "--timeout", "100"],
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(terminal)
    shown = b""
    while b"checking" not in shown or b"waiting" not in shown:
        shown += os.read(screen, 4096)
    process.send_signal(signal.SIGINT)
    with suppress(OSError):
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    assert process.wait() == 130 and b"Traceback" not in shown
    with pytest.raises(ProcessLookupError):
        os.kill(int(os.readlink("pid")), 0)


def test_our_nki_wins_and_nothing_but_json_reaches_stdout(nkic):
    nkic.write("vendor/nki/__init__.py", "raise RuntimeError('the other nki')")
    nkic.write("k.py", nkic.bump, "import os\nos.write(1, b'noise')")
    words = [*NKIC, "check", "k.py", "-a", "x=i64[1,1]", "--format", "json"]
    ended = subprocess.run(words, env=os.environ | {"PYTHONPATH": "vendor"}, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout.split()) == (0, ["{", '"diagnostics":', "[]", "}"]), ended.stderr


def test_a_check_loads_only_what_it_needs(tmp_path):
    (tmp_path / "k.py").write_text("import nki, nki.language as nl\n@nki.jit\ndef k(x):\n    nl.store(x, nl.load(x))")
    command = [sys.executable, "-X", "importtime", "-m", "nki_compiler.cli", "check", "k.py", "-a", "x=f32[4,8]"]
    ended = subprocess.run([*command, "--no-cache"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "nki_compiler.passes.lower.allocate_memory" in ended.stderr
    for unused in ("ml_dtypes", "nki_compiler.backends", "dialects.trn", "api.interface", "xdsl.pattern_rewriter"):
        assert unused not in ended.stderr
