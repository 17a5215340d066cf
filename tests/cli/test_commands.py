"""`nkic compile`, `run`, `profile` and `explain`."""

import json
import os
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from nki_compiler.diagnostics.catalogue import entries
from nki_compiler.pipeline import STAGES

X = np.arange(32, dtype=np.float32).reshape(4, 8)


@pytest.fixture(autouse=True)
def kernel(nkic):
    nkic.write("k.py", nkic.scale)
    np.save("x.npy", X)


def result_of(nkic, words):
    nkic(f"run {words} -o out.npz")
    with np.load("out.npz") as saved:
        return saved["result"]


@pytest.mark.parametrize("array", [X, X.astype(">f4"), np.asfortranarray(X)], ids=["plain", "big-endian", "fortran"])
def test_npy_in_any_order(nkic, array):
    np.save("x.npy", array)
    np.testing.assert_array_equal(result_of(nkic, "k.py -a x=x.npy -a factor=1+2"), X * 3)


def test_narrow_floats_load_with_a_dtype_prefix_and_save_as_float32(nkic):
    np.save("raw.npy", X.astype(ml_dtypes.bfloat16))
    assert "bf16:raw.npy" in nkic("run k.py -a x=raw.npy", 2).stderr
    for name in ("raw.npy", "x.npy"):
        np.testing.assert_array_equal(result_of(nkic, f"k.py -a x=bf16:{name}"), X * 2)


@pytest.mark.parametrize(
    "words, says",
    [
        ("compile kk.py", "did you mean `k.py`"),
        ("compile .", "is a folder"),
        ("compile k.py:sclae -a x=f32[4,8]", "did you mean `scale`"),
        ("compile k.py:np -a x=f32[4,8]", "not a kernel"),
        ("compile k.py", "-a x=SPEC"),
        ("compile k.py -a factor=2", "no value for x"),
        ("compile k.py -a x", "NAME=VALUE"),
        ("compile k.py -a x=1 -a x=2", "twice"),
        ("compile k.py -a x=f32[4,8] -a factr=2", "did you mean `factor`"),
        ("compile k.py -a x=f33[4,8]", "bf16"),
        ("compile k.py -a x=4x8xf33", "f33"),
        ("compile k.py -a x=f32[4,0]", "positive"),
        ("compile k.py -a x=f32[4,8", "not a shape"),
        ("compile k.py -a x=np.ones((4,8))", "float64"),
        ("compile k.py -a x=none.npy", "none.npy does not exist"),
        ("compile k.py -a x=cut.npy", "not a whole .npy"),
        ("compile k.py -a x=objects.npy", "pickled"),
        ("compile k.py -a x=x.npy --target trn9", "trn2"),
        ("compile k.py -a x=x.npy --target trn1 --target trn2", "one --target"),
        ("compile k.py -a x=x.npy -o none/out.txt", "cannot write"),
        ("compile k.py -a x=x.npy --pass nowhere=k.py:P", STAGES[0]),
        ("run k.py -a x=x.npy --expect k.py:scaeld", "did you mean `scaled`"),
        ("run k.py -a x=x.npy -o -", "stdout"),
        ("run k.py -a x=x.npy --expect nope", "FILE:FUNCTION"),
        ("run k.py -a x=x.npy --rtol nan", "not a number"),
        ("check k.py --timeout nan", "not a number"),
        ("check k.py --baseline main.json --max-slowdown nan", "not a number"),
        ("sweep k.py -a x=x.npy -p rows", "-p rows=64,128"),
        ("explain bad-argumnt", "did you mean `bad-argument`"),
    ],
)
def test_a_usage_error_names_its_cause(nkic, words, says):
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-4])
    np.save("objects.npy", np.array([{}]))
    assert says in nkic(words, 2).stderr


def test_an_exception_in_a_kernel_is_a_kernel_error(nkic):
    said = nkic("compile k.py -a x=x.npy -a rows=0", 1).stderr
    assert "ValueError" in said and "k.py:7:" in said


def test_a_limit_has_a_flag(nkic):
    assert "--max-instructions" in nkic("compile k.py -a x=x.npy -a rows=1 --max-instructions 5", 1).stderr


def test_arguments_come_from_flags_then_cases_then_the_script(nkic):
    nkic.write("k.py", nkic.scale, "if __name__ == '__main__':\n    scale(np.ones((2, 2), np.float32), 5.0)")
    np.testing.assert_array_equal(result_of(nkic, "k.py"), np.full((2, 2), 5))
    case = '[[case]]\nname = "{0}"\nkernel = "k.py:scale"\nargs = {{ x = "x.npy", factor = {0} }}\n'
    nkic.write("nkic.toml", case.format(3), case.format(4))
    for words, factor in [("", 3), ("--case 4", 4), ("-a factor=7", 7), ("-a x=x.npy", 2)]:
        np.testing.assert_array_equal(result_of(nkic, f"k.py {words}"), X * factor)


def test_expressions_see_the_kernels_module(nkic):
    wrapper = """
        import dataclasses
        @dataclasses.dataclass
        class Job:
            tensors: tuple
            factor: float
        ROWS = 4
        def job(job):
            return scale(job.tensors[1], job.factor)
    """
    nkic.write("k.py", nkic.scale, wrapper)
    assert result_of(nkic, "k.py:job -a 'job=Job((i8[1,1], f32[ROWS,8]), 2.0)'").shape == (4, 8)


def test_random_data_is_seeded_and_announced(nkic):
    assert "filled x with random data from seed 0" in nkic("run k.py -a x=f32[4,8]").stderr
    first, again, other = (result_of(nkic, f"k.py -a x=f32[4,8] --data-seed {seed}") for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()


def test_expect_shows_where_results_differ(nkic):
    nkic("run k.py -a x=bf16[200,8] -a factor=0.3 --expect k.py:scaled --sanitize --seed 3")
    nkic.write(
        "other.py", "def off(x):\n    y = x * 2\n    y[1:3, 5] += (1, 9)\n    return y\ndef flat(x):\n    return x[0]"
    )
    said = nkic("run k.py -a x=x.npy --expect other.py:off", 1).stderr
    assert "2 of 32 elements, all within [1:3, 5:6]" in said and "result[2, 5] is 42.0, expected 51.0" in said
    nkic("run k.py -a x=x.npy --expect other.py:off --atol 9")
    assert "shape" in nkic("run k.py -a x=x.npy --expect other.py:flat", 1).stderr


def test_a_written_argument_is_a_result_and_its_file_is_left_alone(nkic):
    clear = """
        @nki.jit
        def clear(x):
            nisa.dma_copy(dst=x[0:1, :], src=nl.zeros((1, 8), dtype=x.dtype, buffer=nl.sbuf))
        def cleared(x):
            x[0] = 0
        def untouched(x):
            pass
    """
    nkic.write("k.py", nkic.imports, clear)
    nkic("run k.py -a x=x.npy --expect k.py:cleared -o out.npy")
    nkic("run k.py -a x=x.npy --expect k.py:untouched", 1)
    assert not np.load("out.npy")[0].any() and (np.load("x.npy") == X).all()


@pytest.mark.parametrize("dialect", ["nki", "trn"])
def test_every_command_takes_ir(nkic, dialect):
    nkic(f"compile k.py -a x=f32[4,8] --target trn3 --emit {dialect} -o k.mlir")
    assert nkic("compile k.mlir").stdout == nkic("compile k.py -a x=f32[4,8] --target trn3").stdout
    nkic.write("k.txt", Path("k.mlir").read_text())
    assert nkic("compile k.txt").stdout == nkic("compile k.mlir").stdout
    np.testing.assert_array_equal(result_of(nkic, "k.mlir -a x=x.npy"), X * 2)
    assert "for trn3" in nkic("check k.mlir").stderr
    assert json.loads(nkic("profile k.mlir --json").stdout)["time_ns"] > 0
    assert "f32[4,8]" in nkic("run k.mlir -a x=f32[4,9]", 2).stderr


@pytest.mark.parametrize("dialect", ["nki", "trn"])
def test_ir_without_locations_is_the_same_program(nkic, dialect):
    words = f"compile k.py -a x=f32[4,8] --emit {dialect}"
    located, bare = nkic(words).stdout, nkic(f"{words} --no-locations").stdout
    assert "k.py" in located and "k.py" not in bare
    assert nkic("opt --no-locations", stdin=located).stdout.strip() == bare.strip()
    shown = nkic("opt --no-locations --print-op-generic -p dce --print-after-all", stdin=located)
    assert f'"{dialect}.dma_copy"' in shown.stdout and "k.py" not in shown.stdout + shown.stderr
    nkic.write("bare.mlir", bare)
    np.testing.assert_array_equal(result_of(nkic, "bare.mlir -a x=x.npy"), X * 2)


def test_no_locations_needs_ir(nkic):
    assert "--emit nki" in nkic("compile k.py -a x=f32[4,8] --no-locations", 2).stderr


def test_check_finds_a_race_in_trn_ir(nkic):
    text = nkic("compile k.py -a x=f32[4,8] --emit trn").stdout
    nkic.write("k.mlir", re.sub(r" wait S\d+ >= \d+", "", text))
    assert "trn-race" in nkic("check k.mlir", 1).stderr


def test_profile_outputs(nkic):
    assert "cycles" in nkic("profile k.py -a x=x.npy --trace trace.json --html page.html").stdout
    assert "<html" in Path("page.html").read_text(encoding="utf-8")
    assert json.loads(Path("trace.json").read_text())["traceEvents"]
    timed = nkic("compile k.py -a x=x.npy --times --time-passes")
    assert len(timed.stdout) > len(nkic("compile k.py -a x=x.npy").stdout) and "total" in timed.stderr


def test_a_failed_write_leaves_the_old_file(nkic, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    nkic.write("out.txt", "old")
    before = set(os.listdir())
    monkeypatch.setattr(os, "fsync", fail)
    assert "No space" in nkic("compile k.py -a x=x.npy -o out.txt", 2).stderr
    assert Path("out.txt").read_text() == "old" and set(os.listdir()) == before


def test_a_pass_from_a_file(nkic):
    plugin = """
        from dataclasses import dataclass
        from xdsl.passes import ModulePass
        @dataclass(frozen=True)
        class Count(ModulePass):
            "Count the copies."
            name = "count"
            divisor: int = 1
            def apply(self, ctx, op):
                print("copies:", sum(each.name == "nki.dma_copy" for each in op.walk()) // self.divisor)
    """
    nkic.write("mine.py", plugin)
    words = f"compile k.py -a x=x.npy --pass {STAGES[0]}="
    assert "copies: 2" in nkic(words + "mine.py:Count").stderr
    assert "copies: 1" in nkic(words + "mine:Count(2)").stderr
    said = nkic(words + "mine.py:Count(0)", 1).stderr
    assert "`count` raised ZeroDivisionError" in said and "mine.py:10:" in said
    ir = nkic("compile k.py -a x=x.npy --emit nki").stdout
    assert "copies: 1" in nkic("opt --load mine.py -p count{divisor=2}", stdin=ir).stderr
    assert "Count the copies." in nkic("opt --load mine.py --list-passes").stdout


@pytest.mark.parametrize("code", ["NCC_IBIR092", "ibir092", "[NCC_IBIR092]"])
def test_explain_finds_the_rules_for_a_code_of_the_vendor(nkic, code):
    said = nkic(f"explain {code}").stdout
    assert "psum-across-loop" in said and "partition-start" not in said


def test_explain_shows_the_evidence_and_the_vendor_codes(nkic):
    said = " ".join(nkic("explain psum-across-loop").stdout.split())
    assert entries()["psum-across-loop"].evidence in said and "NCC_IBIR092" in said


def test_explain(nkic):
    assert len(nkic("explain").stdout.splitlines()) == len(entries())
    entry = next(each for each in entries().values() if each.wrong)
    said = nkic(f"explain {entry.code}").stdout
    assert all(line.strip() in said for line in (entry.wrong + entry.right).split("\n"))
