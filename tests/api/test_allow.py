"""`allow` turns a device rule into a warning, and the kernel then gives right numbers or a located error."""

import runpy
import warnings
from pathlib import Path

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import compiled, counting, numbers, one, run, stored, tile

import nki_compiler
from nki_compiler import CompileError, KernelWarning, UsageError
from nki_compiler.diagnostics.catalogue import PRELUDE, entries
from nki_compiler.target.limits import Limits

X, Y = numbers(4, 8), numbers(4, 8, seed=1)


def verdicts(kernel, *args, **options):
    return [(each.severity, each.code) for each in nki_compiler.check(nki.jit(kernel), *args, **options)]


def quarter(x):
    return stored(nl.divide(nl.load(x), 4.0))


def test_an_allowed_error_is_a_warning():
    assert verdicts(quarter, X) == [("error", "no-division")]
    assert verdicts(quarter, X, allow=["no-division"]) == [("warning", "no-division")]
    assert verdicts(quarter, X, allow=["sbuf-spill", "two-psum-inputs"]) == [("error", "no-division")]


@pytest.mark.parametrize("name", ["divide", "mod", "fmod"])
def test_division_of_tiles(name):
    def kernel(x, y):
        left, right, results = nl.load(x), nl.load(y), [tile(4, 8), tile(4, 8)]
        nisa.tensor_tensor(results[0], left, right, getattr(nl, name))
        nisa.tensor_scalar(results[1], left, getattr(nl, name), right[:, :1], reverse0=True)
        return list(map(stored, results))

    function = getattr(np, name)
    np.testing.assert_array_equal(run(kernel, X, Y, allow=["no-division"]), [function(X, Y), function(Y[:, :1], X)])


def test_forms_that_only_the_vendors_compiler_refuses():
    def kernel(x, mask):
        data = nl.load(x)
        nisa.tensor_scalar(data, data, nl.power, 2.0)
        nisa.tensor_copy_predicated(data, 7, nl.load(mask))
        return stored(data)

    x, mask = counting(4, 8), (Y > 0).astype(np.uint8)
    result = run(kernel, x, mask, allow=["operator-unsupported", "option-value"])
    np.testing.assert_array_equal(result, np.where(mask, 7, x**2))


def test_the_environment_reaches_simulate(monkeypatch):
    monkeypatch.setenv("NKIC_ALLOW", "tile-too-large, no-division")
    with pytest.warns(KernelWarning, match="no-division"):
        np.testing.assert_array_equal(nki.simulate(quarter)(X), X / 4)
    monkeypatch.setenv("NKIC_ALLOW", "divide")
    with pytest.raises(UsageError, match="NKIC_ALLOW: cannot allow `divide`"):
        nki.simulate(quarter)(X)


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("no-divison", "did you mean `no-division`"),
        ("operand-shape", "no defined result"),
        ("index-out-of-bounds", "not a rule that the compiler checks"),
    ],
)
def test_a_code_that_cannot_be_allowed(code, says):
    with pytest.raises(UsageError, match=says):
        nki_compiler.check(quarter, X, allow=[code])


def test_an_undefined_use_of_an_allowed_code_stays_an_error():
    def kernel(x):
        data = nl.load(x)
        for options in ({"op0": nl.divide}, {"op0": nl.divide, "op1": nl.bitwise_and, "operand1": 1}):
            nisa.tensor_scalar(data, data, operand0=2, **options)
        nisa.dma_copy(x, data, dst_rmw_op=nl.divide)

    found = nki_compiler.check(kernel, X.view(np.int32), allow=["no-division"])
    assert [each.severity for each in found] == ["warning", "error", "error"]
    assert all("stays an error" in each.notes[0] for each in found[1:])


def test_an_allowed_error_hides_no_other():
    def newer_instruction(x):
        nisa.exponential(tile(4, 4), nl.load(x))
        return stored(nl.load(x))

    def tall(x):
        nisa.memset(tile(256, 8).ap([[8, 256], [1, 8]], offset=4), 0.0)
        return stored(nl.load(x))

    assert ("error", "operand-shape") in verdicts(newer_instruction, X, allow=["target-limit"])
    assert ("error", "access-out-of-bounds") in verdicts(tall, X, allow=["too-many-partitions"])


def doubled_in_place(x):
    data = nl.load(x)
    nisa.tensor_scalar(data[:, 1:], data[:, 1:], nl.multiply, 2.0)
    nisa.dma_copy(x[:, -4:], data[:, -4:])
    return stored(data)


@pytest.mark.parametrize(
    ("shape", "allow"),
    [
        ((300, 8), "too-many-partitions"),
        ((3, 60_000), "tile-too-large"),
        ((3, 150_000), "tile-too-large"),  # its rows are longer than the distance between partitions
    ],
)
def test_a_kernel_that_cannot_be_lowered_runs_on_the_interpreter(shape, allow):
    x = counting(*shape)
    expected = np.hstack([x[:, :1], 2 * x[:, 1:]])
    program = compiled(doubled_in_place, x, allow=[allow])
    assert not program.is_lowered and program.written_arguments == ["x"] and "nki.core" in program.ir("nki")
    np.testing.assert_array_equal(program.run(x), expected)
    np.testing.assert_array_equal(x[:, -4:], expected[:, -4:])
    for action in (program.listing, program.profile, program.ir, lambda: program.run(x, sanitize=True)):
        with pytest.raises(CompileError, match=f"cannot be lowered for trn2, because it breaks the rule `{allow}`"):
            action()


def test_a_very_wide_tile_takes_no_run_time_offset():
    def kernel(x, index):
        at = nisa.scalar_load(nl.load(index))
        return stored(nl.load(x).ap([[70_000, 2], [1, 4]], scalar_offset=at, indirect_dim=1))

    assert verdicts(kernel, counting(2, 70_000), one(69_000), allow=["tile-too-large"]) == [("error", "tile-too-large")]


def test_a_sum_in_psum_across_a_loop():
    def kernel(x, start, accumulate):
        data, total = nl.load(x), tile(8, 8, buffer=nl.psum)
        nisa.memset(total, start)
        nl.fori_loop(0, 3, lambda i: nisa.nc_matmul(total, data, data, accumulate=accumulate))
        nisa.tensor_copy(result := tile(8, 8), total)
        return stored(result)

    x, options = counting(4, 8), {"allow": ["psum-across-loop"], "target": "trn3"}
    np.testing.assert_array_equal(compiled(kernel, x, 0.0, None, **options).run(x), 3 * x.T @ x)
    np.testing.assert_array_equal(compiled(kernel, x, 1.0, True, **options).run(x), 1 + 3 * x.T @ x)
    assert ("error", "accumulate-unknown") in verdicts(kernel, x, 1.0, None, **options)


def test_a_product_beyond_the_array_into_sbuf():
    def kernel(a, b):
        result = tile(200, 600)
        nisa.nc_matmul(result, nl.load(a), nl.load(b))
        return stored(result)

    a, b = counting(150, 200) % 5, counting(150, 600) % 7
    program = compiled(kernel, a, b, allow=["matmul-size", "too-many-partitions", "operand-memory"])
    np.testing.assert_array_equal(program.run(a, b), a.T @ b)


def test_lowered_ir_reads_back_with_the_same_rules_allowed():
    text = compiled(quarter, X, allow=["no-division"]).ir()
    assert [each.code for each in nki_compiler.check_ir(text)] == ["no-division"]
    np.testing.assert_array_equal(nki_compiler.compile_ir(text, allow=["no-division"]).run(X), X / 4)


ALLOWABLE = [entry for entry in entries().values() if entry.allow and entry.wrong]


@pytest.mark.parametrize("entry", ALLOWABLE, ids=lambda entry: entry.code)
def test_each_example_of_the_catalogue_runs_or_gets_a_located_error(entry, tmp_path, monkeypatch):
    for name, value in entry.environment.items():
        monkeypatch.setenv(name, value)
    path = tmp_path / "example.py"
    path.write_text(PRELUDE + entry.wrong, encoding="utf-8")
    names = runpy.run_path(str(path))
    args = [eval(argument, names) for argument in entry.args]
    options = {"target": entry.target, "lnc": entry.lnc, "limits": Limits(**entry.limits), "allow": [entry.code]}
    try:
        program = nki_compiler.compile(names["kernel"], *args, **options)
    except CompileError as error:
        errors = [each for each in error.diagnostics if each.severity == "error"]
        assert all(Path(each.file) == path and each.line for each in errors)
        assert all("stays an error" in each.notes[0] for each in errors if each.code == entry.code)
        return
    assert ("warning", entry.code) in [(each.severity, each.code) for each in program.diagnostics]
    assert program.is_lowered == (entry.allow == "lowered")
    if entry.code == "hbm-overflow" or entry.topic == "collectives":  # These need 32 GiB, or several ranks.
        return
    expected = program.effects(*args, backend="reference")
    for seed in (None, 1) if program.is_lowered else (None,):
        np.testing.assert_equal(program.effects(*args, seed=seed), expected)
    if program.is_lowered:
        assert program.listing() and program.profile(*args).time_ns > 0
        with warnings.catch_warnings(action="ignore"):
            program.run(*args, sanitize=True)
