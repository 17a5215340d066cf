"""The timing model against public measurements. tools/calibrate.py runs the long rows too."""

from fnmatch import fnmatchcase
from statistics import mean

import calibrate
import pytest
from click.testing import CliRunner

ROWS = [row for row in calibrate.measurements() if row.name not in calibrate.KNOWN_GAPS]
QUICK_KERNELS = ("copy-*-16m", "copy-*-256m", "fma-*", "tb-matmul-k1024", "tb-sigmoid-45m")


def errors(rows):
    return {row.name: abs(row.predicted() / row.value - 1) for row in rows}


def test_every_measurement_has_a_prediction():
    assert {row.name for row in calibrate.measurements()} == calibrate.PREDICTIONS.keys() >= calibrate.KNOWN_GAPS.keys()


@pytest.mark.parametrize("group", ["instruction", "dma", "trace"])
def test_instructions_are_within_four_percent_on_average(group):
    slow = ("stream-lnc1-[469]k*", "stream-lnc2-[48]k")
    found = errors(r for r in ROWS if r.group == group and not any(fnmatchcase(r.name, pattern) for pattern in slow))
    assert mean(found.values()) <= 0.04
    assert {name: error for name, error in found.items() if error > 0.3} == {}


def test_whole_kernels_meet_their_aims():
    found = errors(row for row in ROWS if any(fnmatchcase(row.name, pattern) for pattern in QUICK_KERNELS))
    assert mean(found.values()) <= 0.08
    assert {name: error for name, error in found.items() if error > 0.16} == {}


@pytest.mark.parametrize("row", [row for row in ROWS if row.group == "mechanism"], ids=lambda row: row.name)
def test_each_mechanism_gives_its_device_time(row):
    assert row.predicted() == pytest.approx(row.value, rel=0.1)


def test_the_command_prints_the_rows_that_are_asked_for():
    result = CliRunner().invoke(calibrate.main, ["mm-fp32-*issue"])
    assert result.exit_code == 0
    assert [line.split()[:2] for line in result.output.splitlines()[1:3]] == [
        ["mm-fp32-issue", "860"],
        ["mm-fp32-k64-issue", "1707"],
    ]
    assert CliRunner().invoke(calibrate.main, ["nothing"]).exit_code == 2
