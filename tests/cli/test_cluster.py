"""Sweeps and checks on a real Dask cluster on loopback."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

distributed = pytest.importorskip("distributed")

# At rows = 32 the kernel reports which worker runs it, and waits until that worker is dead.
GATED = """
import os, time
from lib.factor import FACTOR
def gated(x, rows):
    assert not __file__.startswith({project!r}), "the worker must use its own copy"
    if rows == 32 and not os.path.lexists({mark!r}):
        worker = os.getppid()
        os.symlink(str(worker), {mark!r})
        while os.getppid() == worker:
            time.sleep(0.01)
        os._exit(0)
    return scale(x, FACTOR, rows)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60, "local_directory": folder}
    quiet = {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options, **quiet) as cluster:
        yield cluster


def test_check_gives_the_same_on_a_cluster(nkic, cluster):
    nkic.write("kernels/k.py", nkic.bump, "import sibling")
    nkic.write("kernels/sibling.py")
    nkic.write("nkic.toml", '[[case]]\nkernel = "kernels/k.py:bump"\nargs = { x = "x.npy" }')
    np.save("x.npy", np.ones((1, 1), np.int32))
    assert nkic(f"check --scheduler {cluster.scheduler_address}", 1).stderr == nkic("check", 1).stderr


def test_a_case_meets_its_reference_on_a_cluster(nkic, cluster):
    nkic.write("kernels/k.py", nkic.scale)
    nkic.write("tests/reference.py", "from constants import GAIN\ndef tripled(x):\n    return GAIN * x")
    nkic.write("tests/constants.py", "GAIN = 3")
    keys = 'inputs = "np.ones((4, 8), np.float32)"\nexpect = "tests/reference.py:tripled"'
    nkic.write("nkic.toml", '[[case]]\nkernel = "kernels/k.py:scale"\n', keys)
    said = nkic(f"test --scheduler {cluster.scheduler_address}", 1).stderr
    assert "is 2.0, expected 3.0" in said and said == nkic("test", 1).stderr


def test_a_sweep_on_a_cluster_resumes_unless_a_module_changed(nkic, cluster):
    ends = "import os\nfrom factor import FACTOR\ndef k(x, rows):\n    return scale(x, FACTOR, rows or os._exit(1))"
    nkic.write("k.py", nkic.scale, ends)
    nkic.write("factor.py", "FACTOR = 3.0")
    words = f"sweep k.py:k -a x=f32[4,8] -p rows=4,0 --scheduler {cluster.scheduler_address}"
    assert ["resuming: 1 of 2" in nkic(words, 1).stderr for _ in range(2)] == [False, True]
    nkic.write("factor.py", "FACTOR = 4.0")
    assert "resuming" not in nkic(words, 1).stderr


def test_a_sweep_survives_the_death_of_a_worker(nkic, cluster, tmp_path):
    mark = tmp_path / "worker"
    nkic.write("k.py", nkic.scale, GATED.format(project=os.getcwd(), mark=str(mark)))
    nkic.write("lib/factor.py", "FACTOR = 3.0")
    ours = {nanny.pid for nanny in cluster.workers.values()}

    def kill_worker():
        deadline = time.monotonic() + 120
        while not mark.is_symlink() and time.monotonic() < deadline:
            time.sleep(0.01)
        worker = int(os.readlink(mark))
        assert worker in ours
        os.kill(worker, signal.SIGKILL)

    words = "-a x=f32[128,8] -p rows=128,32,64 --json"
    with ThreadPoolExecutor() as pool:
        killed = pool.submit(kill_worker)
        remote = json.loads(nkic(f"sweep k.py:gated {words} --scheduler {cluster.scheduler_address}").stdout)
        killed.result()
    assert remote["points"] == json.loads(nkic(f"sweep k.py:scale {words} -j 1").stdout)["points"]


def test_a_timeout_and_a_lingering_thread_on_a_cluster(nkic, cluster):
    nkic.write("k.py", nkic.scale, "import threading, time\nthreading.Thread(target=time.sleep, args=(600,)).start()")
    words = f"check k.py -a x=f32[4,8] --scheduler {cluster.scheduler_address}"
    nkic(words)
    assert "by --timeout" in nkic(f"{words} --timeout 0.01", 1).stderr


def test_a_lost_scheduler_is_named(nkic, tmp_path):
    nkic.write("k.py", nkic.scale)
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60, "local_directory": tmp_path}
    with distributed.LocalCluster(n_workers=0, scheduler_kwargs=quiet, **options) as idle, ThreadPoolExecutor() as pool:

        def stop_scheduler():
            deadline = time.monotonic() + 120
            while len(idle.scheduler.tasks) < 2 and time.monotonic() < deadline:
                time.sleep(0.01)
            idle.close()

        pool.submit(stop_scheduler)
        said = nkic(f"check k.py -a x=f32[4,8] --scheduler {idle.scheduler_address}", 2).stderr
    assert "lost the Dask scheduler" in said and "worker-lost" not in said
