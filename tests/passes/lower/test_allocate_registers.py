"""The edges of register allocation that no small kernel reaches."""

from dataclasses import replace

import pytest

from nki_compiler.diagnostics import collecting
from nki_compiler.dialects import trn
from nki_compiler.dialects.text import parse_module
from nki_compiler.passes.lower.allocate_registers import AllocateRegistersPass
from nki_compiler.target.devices import TRN2

ONE_SLOT_A_PARTITION = replace(TRN2, sbuf_bytes=TRN2.sbuf_usable_bytes + 8)


def allocated(lines, device=TRN2):
    (core,) = trn.cores_of(parse_module("trn.core tensors {} {\n" + "\n".join(lines) + "\n}"))
    with collecting() as found:
        AllocateRegistersPass().run_on_core(core, device)
    return core, [diagnostic.code for diagnostic in found]


def all_live(count):
    writes = [f"trn.move v{n} = () {{immediate = {n}, engine = sync}}" for n in range(count)]
    return writes + [f"trn.move v{count} = (v{n}) {{engine = sync}}" for n in range(count)]


@pytest.mark.parametrize("count, spills", [(64, False), (65, True)])
def test_all_64_registers_are_used_before_any_spill(count, spills):
    core, _ = allocated(all_live(count)[:count] + [f"trn.move v0 = (v{n}) {{engine = sync}}" for n in range(count)])
    assert [tensor.role for tensor in core.tensors] == ["spill"] * spills


@pytest.mark.parametrize("count, codes", [(180, []), (200, ["scalar-spill-overflow"])])
def test_the_spill_area_has_an_end(count, codes):
    assert allocated(all_live(count), ONE_SLOT_A_PARTITION)[1] == codes


def test_a_register_that_is_read_before_its_write_lives_through_the_loop():
    core, _ = allocated(
        [
            "trn.label() {target = head, engine = sync}",
            "trn.move v0 = () {immediate = 1, engine = sync}",
            "trn.alu v1 = (v2) {op = add, immediate = 1, engine = sync}",
            "trn.move v2 = (v1) {engine = sync}",
            "trn.move v3 = () {immediate = 0, engine = sync}",
            "trn.compare_branch(v3) {condition = ne, immediate = 0, target = head, engine = sync}",
        ]
    )
    before, _, carried, after = (op.placement.registers[0] for op in core.block.ops if op.DEFINES)
    assert carried not in (before, after)
