"""Under a gloo process group, `nki.simulate` is one rank. Real processes meet through a file, and talk on loopback."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="needs torch")
SCRIPT = Path(__file__).with_name("distributed_ranks.py")


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """For each scenario of the script, what each rank got: its result, or its diagnostic."""
    folder = tmp_path_factory.mktemp("ranks")
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    subprocess.run([sys.executable, SCRIPT, folder], env=environment, check=True, timeout=300)
    by_rank = [json.loads((folder / f"{rank}.json").read_text()) for rank in range(3)]
    return {name: [own.get(name) for own in by_rank] for name in by_rank[0]}


def test_each_process_is_one_rank(outcomes):
    assert outcomes["sum"] == outcomes["sum on two cores"] == outcomes["after errors"] == [[[1 + 2 + 3] * 4]] * 3
    assert outcomes["lists"] == [[[1 + 3] * 4], [[2] * 4], [[1 + 3] * 4]]
    assert outcomes["ring"] == [[[3] * 4], [[1] * 4], [[2] * 4]]


def test_a_kernel_without_collectives_waits_for_no_other_process(outcomes):
    assert outcomes["rank"] == [[[0]], None, [[2]]]


def test_the_script_can_still_use_its_process_group(outcomes):
    assert outcomes["torch"] == [[3.0]] * 3


def test_ranks_that_disagree_all_get_a_located_error(outcomes):
    for found in outcomes["sizes"]:
        assert found["code"] == "collective-mismatch" and found["file"] == str(SCRIPT)
        assert "ranks 0 and 2 called" in found["message"] and "rank 1 called" in found["message"]
    assert all("rank 2 is finished" in found["message"] for found in outcomes["groups"])


def test_a_fault_on_one_rank_reaches_the_others(outcomes):
    *others, own = outcomes["fault"]
    assert own["code"] == "index-out-of-bounds" and own["message"].endswith("on rank 2")
    assert all(found["code"] == "rank-failed" and "failed on rank 2" in found["message"] for found in others)


def test_a_rank_that_dies_gives_the_others_an_error(outcomes):
    first, dead, last = outcomes["death"]
    assert dead is None
    for found in (first, last):
        assert found["code"] == "rank-failed" and found["file"] == str(SCRIPT) and " 1" in found["message"]
