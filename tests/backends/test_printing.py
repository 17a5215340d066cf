"""`device_print` says where it is on every backend, and takes scalars."""

import runpy

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import compiled, line_of, one

import nki_compiler


def printing(count):
    def inner(j):
        nl.device_print("j", j * 10)  # inner

    def outer(i):
        nl.fori_loop(0, i, inner)
        nl.device_print("count", count)  # outer

    nl.fori_loop(0, nisa.scalar_load(count), outer)
    nl.device_print("register", nisa.register_alloc(-4))  # register
    nl.device_print("number", 0.5)  # number
    return count


@pytest.mark.parametrize(
    "how", [{}, {"seed": 1}, {"sanitize": True}, {"backend": "reference"}, {"backend": "unrounded"}, None]
)
def test_the_line_and_the_trips(how, capsys):
    program = compiled(printing, one(3))
    if how is None:
        program = nki_compiler.compile_ir(program.ir())
    program.run(one(3), **how or {})
    inner, outer, register, number = (
        f"[test_printing.py:{line_of(printing, f'# {mark}')}" for mark in ("inner", "outer", "register", "number")
    )
    assert capsys.readouterr().out.splitlines() == [
        *(f"{outer}, trip 0] count", "[[3]]"),
        *(f"{inner}, trip 1, trip 0] j 0", f"{outer}, trip 1] count", "[[3]]"),
        *(f"{inner}, trip 2, trip 0] j 0", f"{inner}, trip 2, trip 1] j 10", f"{outer}, trip 2] count", "[[3]]"),
        *(f"{register}] register -4", f"{number}] number 0.5"),
    ]


def test_a_profile_that_runs_the_kernel_for_its_loop_bounds_prints_nothing(capsys):
    program = compiled(printing, one(3))
    assert program.profile(one(3)).time_ns > program.profile(one(1)).time_ns
    assert capsys.readouterr().out == ""


def test_the_core_and_a_scalar_of_64_bits(capsys):
    def kernel(x):
        nl.device_print("x", nisa.scalar_load(x))
        return x

    compiled(kernel, one(0, np.int64), lnc=2).run(one(2**40, np.int64))
    printed = sorted(line.split(", ")[1] for line in capsys.readouterr().out.splitlines())
    assert printed == [f"core {core}] x {2**40}" for core in (0, 1)]


def test_emitted_source_prints_the_same_values(capsys, tmp_path):
    def values(program):
        program.run(one(3))
        return [line.split("] ")[-1] for line in capsys.readouterr().out.splitlines()]

    program = compiled(printing, one(3))
    (path := tmp_path / "emitted.py").write_text(program.source())
    assert values(nki_compiler.compile(runpy.run_path(str(path))["printing"], one(3))) == values(program)
