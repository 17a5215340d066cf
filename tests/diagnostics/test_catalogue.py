"""Every example of the catalogue has the diagnostic of its entry, and every code in the source has an entry."""

import os
import re
import runpy
import warnings
from pathlib import Path
from unittest import mock

import generate_docs
import pytest

import nki_compiler
from nki_compiler.diagnostics.catalogue import BASES, PRELUDE, entries
from nki_compiler.target.limits import Limits

ROOT = Path(__file__).parents[2]
WITH_EXAMPLES = [entry for entry in entries().values() if entry.wrong]


def diagnostics_of(entry, source, folder):
    """All the diagnostics of an example, up to the stage of its entry."""
    path = folder / "example.py"
    path.write_text(PRELUDE + source, encoding="utf-8")
    module = runpy.run_path(str(path))
    args = [eval(argument, module) for argument in entry.args]
    options = {"target": entry.target, "lnc": entry.lnc if entry.lnc > 1 else None, "limits": Limits(**entry.limits)}
    if entry.stage == "compile":
        with mock.patch.dict(os.environ, entry.environment):
            return nki_compiler.check(module["kernel"], *args, **options)
    program = nki_compiler.compile(module["kernel"], *args, **options)
    faults = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            program.run_ranks([args] * entry.ranks, sanitize=entry.stage == "sanitize")
        except nki_compiler.DeviceError as error:
            faults.append(error.diagnostic)
    findings = [warning.message.diagnostic for warning in caught if warning.category is nki_compiler.KernelWarning]
    return [*program.diagnostics, *findings, *faults]


@pytest.mark.parametrize("entry", WITH_EXAMPLES, ids=lambda entry: entry.code)
def test_the_wrong_kernel_gives_its_code_and_no_other_error(entry, tmp_path):
    found = diagnostics_of(entry, entry.wrong, tmp_path)
    own = [diagnostic for diagnostic in found if diagnostic.code == entry.code]
    assert own and all(Path(diagnostic.file).name == "example.py" for diagnostic in own), found
    assert [diagnostic for diagnostic in found if diagnostic.severity == "error" and diagnostic not in own] == []


@pytest.mark.parametrize("entry", WITH_EXAMPLES, ids=lambda entry: entry.code)
def test_the_right_kernel_gives_nothing(entry, tmp_path):
    assert diagnostics_of(entry, entry.right, tmp_path) == []


def test_every_kernel_diagnostic_has_examples():
    """Usage errors and errors of lowered IR are exempt, because no Python kernel causes them."""
    expected = {entry.code for entry in entries().values() if entry.stage != "call" and entry.topic != "trn"}
    expected.remove("scalar-spill-overflow")  # its smallest example has a quarter of a million scalars
    expected.remove("rank-failed")  # it needs several processes
    assert expected - {entry.code for entry in WITH_EXAMPLES if entry.right} == set()


@pytest.mark.parametrize("entry", [entry for entry in entries().values() if entry.basis], ids=lambda entry: entry.code)
def test_the_evidence_of_a_rule_sets_its_severity(entry):
    assert entry.basis in BASES and entry.evidence.endswith(".")
    assert all(re.fullmatch(r"NCC_[A-Z]{4,5}\d{3}", code) for code in entry.vendor_codes)
    if entry.stage == "compile":
        assert (entry.severity == "error") == (entry.basis in ("documented", "several-reports"))


def test_every_rule_about_instructions_names_its_evidence():
    topics = ("dma", "hbm", "instructions", "kernel", "language", "matmul", "operands", "tensors")
    assert [entry.code for entry in entries().values() if entry.topic in topics and not entry.basis] == []


def test_a_warning_says_if_it_rests_on_one_report(tmp_path):
    entry = entries()["dma-single-index"]
    (found,) = diagnostics_of(entry, entry.wrong, tmp_path)
    assert "Only one project has reported this" in found.notes[-1]


def test_a_broad_code_has_only_notes_about_the_kernel(tmp_path):
    entry = entries()["operand-dtype"]
    (found,) = diagnostics_of(entry, entry.wrong, tmp_path)
    assert found.notes == ("`factor` is float16 (4, 1) in SBUF, allocated at example.py:9",)


def test_no_code_is_defined_twice():
    files = (ROOT / "nki_compiler/diagnostics/catalogue").glob("*.toml")
    codes = [code for path in files for code in re.findall(r"^\[([a-z0-9-]+)\]$", path.read_text("utf-8"), re.M)]
    assert sorted(codes) == sorted(entries())


def test_every_code_that_is_raised_has_an_entry():
    folders = ("nki_compiler", "dialects", "passes", "backends")
    source = "".join(path.read_text("utf-8") for folder in folders for path in (ROOT / folder).rglob("*.py"))
    raised = set(re.findall(r'\b(?:diagnose|Finding|Fault)\(\s*"([a-z0-9-]+)"', source))
    assert len(raised) > 50 and raised - entries().keys() == set()


def test_the_generated_pages_are_current():
    stale = [path.name for path, text in generate_docs.pages().items() if path.read_text("utf-8") != text]
    assert stale == [], "run python tools/generate_docs.py"
