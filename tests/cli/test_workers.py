"""The user's code can neither change another file's result nor make nkic pass, hang or leave processes behind."""

import json
import os
import select
import signal
import subprocess

import pytest
from support import NKIC

ARGS = "-a x=f32[4,8]"
IMPORT_ROWS = """
import os, sys
sys.path.insert(0, os.path.join(os.path.dirname(__file__), "lib"))
from tiling import ROWS
def k(x, factor=2.0):
    if factor == float(os.environ.get("ST" + "OP", 0)):
        raise KeyboardInterrupt
    return scale(x, factor, ROWS)
"""


def spawn(words, **options):
    """Run nkic as a process. It returns only when every descendant has closed the pipes too."""
    return subprocess.run([*NKIC, *words.split()], capture_output=True, text=True, timeout=100, **options)


@pytest.mark.parametrize("jobs", [1, 2])
def test_files_do_not_share_helper_modules(nkic, jobs):
    for folder, rows in ("a", 128), ("b", 256):
        nkic.write(f"{folder}/lib/tiling.py", f"ROWS = {rows}")
        nkic.write(f"{folder}/k.py", nkic.scale, IMPORT_ROWS, "nki.simulate(k)(np.ones((256, 2), 'f4'))")
    said = nkic(f"check -j {jobs}", 1).stderr
    assert "ok     a/k.py" in said and "FAILED b/k.py" in said


def test_a_resumed_sweep_notices_a_change_to_any_helper(nkic, monkeypatch):
    nkic.write("lib/tiling.py", "ROWS = 128")
    nkic.write("k.py", nkic.scale, IMPORT_ROWS)
    words = "sweep k.py:k -a x=f32[256,8] -p factor=2,3,4 -j 1 --json"
    monkeypatch.setenv("STOP", "4")
    nkic(words, 130)
    monkeypatch.delenv("STOP")
    nkic.write("lib/tiling.py", "ROWS = 8")
    assert len({point["time_ns"] for point in json.loads(nkic(words).stdout)["points"]}) == 1


def test_a_reference_imports_its_own_siblings(nkic):
    nkic.write("a/k.py", nkic.scale, "from constants import FACTOR\ndef k(x):\n    return scale(x, FACTOR)")
    nkic.write("a/constants.py", "FACTOR = 2.0")
    nkic.write("b/reference.py", "from constants import FACTOR\ndef f(x):\n    return x * FACTOR")
    nkic.write("b/constants.py", "FACTOR = 3.0")
    assert "wrong-result" in nkic(f"run a/k.py:k {ARGS} --expect b/reference.py:f", 1).stderr


@pytest.mark.parametrize("words", ["check k.py -j 1", f"check k.py {ARGS}", f"sweep k.py {ARGS} -p rows=4 -j 1"])
def test_a_worker_that_exits_with_status_0_fails(nkic, words):
    nkic.write("k.py", nkic.scale, "import os\nos._exit(0)")
    assert "exited with status 0" in nkic(words, 1).stderr


@pytest.mark.parametrize(
    "words, call",
    [(f"run k.py {ARGS}", "_exit(0)"), ("opt --load k.py --list-passes", "execl(sys.executable, 'python', '-V')")],
)
def test_other_commands_fail_if_the_file_ends_the_process(nkic, words, call):
    nkic.write("k.py", f"import os, sys\nos.{call}")
    ended = spawn(words)
    assert ended.returncode == 1 and "k.py:2" in ended.stderr and "ends the process" in ended.stderr


def test_a_forked_child_does_not_answer_for_its_parent(nkic):
    script = "import os, sys\nif not os.fork():\n    sys.exit(0)\nos.wait()\nraise ValueError('the parent')"
    nkic.write("k.py", nkic.imports, script)
    assert "the parent" in nkic("check k.py", 1).stderr


@pytest.mark.parametrize("command", ["check", "compile"])
def test_threads_and_children_of_the_file(nkic, command):
    script = """
    import multiprocessing, threading, time
    stopped, left = (multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,)) for _ in range(2))
    stopped.start()
    stopped.terminate()
    stopped.join()
    assert stopped.exitcode == -15
    left.start()
    threading.Thread(target=time.sleep, args=(600,)).start()
    """
    nkic.write("k.py", nkic.scale, script)
    ended = spawn(f"{command} k.py {ARGS}")
    assert ended.returncode == 0 and "Traceback" not in ended.stderr, ended.stderr


def test_workers_and_their_children_die_with_nkic(nkic):
    nkic.write("k.py", nkic.imports, "import os, time\nif os.fork():\n    print('started')\ntime.sleep(200)")
    with subprocess.Popen([*NKIC, "check", "k.py"], stderr=subprocess.PIPE) as process:
        assert process.stderr.readline() == b"started\n"
        process.send_signal(signal.SIGKILL)
        assert select.select([process.stderr], [], [], 100)[0] and os.read(process.stderr.fileno(), 1) == b""


def test_a_breakpoint_works_with_one_job(nkic):
    nkic.write("k.py", nkic.scale, "breakpoint()\npass")
    ended = spawn(f"check k.py {ARGS} -j 1", input="p 6 * 7\ncontinue\n")
    assert ended.returncode == 0 and "(Pdb) 42" in ended.stderr
