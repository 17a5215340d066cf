"""Constructors, named operands, memory effects and traits of the ops."""

import dataclasses

import numpy as np
import pytest
from instructions import CALLS
from xdsl.dialects.builtin import i1, i32, i64
from xdsl.traits import MemoryEffectKind, get_effects, is_side_effect_free
from xdsl.utils.exceptions import VerifyException

import nki_compiler
from nki_compiler.diagnostics import UNKNOWN_SITE, Site
from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.attributes import NumberAttr, SiteAttr
from nki_compiler.dialects.building import new_op
from nki_compiler.dialects.module import new_module
from nki_compiler.dialects.text import parse_module, print_module
from nki_compiler.dialects.traits import Elementwise, Exchange, Rendezvous
from nki_compiler.target.devices import device_named
from nki_compiler.target.dtypes import FLOAT32, INT32, INT64
from nki_compiler.target.forms import Dynamic

READ, WRITE = MemoryEffectKind.READ, MemoryEffectKind.WRITE
SITE = Site("kernel.py", 3, 5)


def buffer(memory="sbuf", dtype=FLOAT32, shape=(4, 8)):
    return nki.AllocOp(nki.Buffer(memory, dtype, shape)).result


def effects_on_buffers(op):
    return {(effect.kind, effect.value) for effect in get_effects(op) if effect.value is not None}


def test_a_kernel_can_be_built_from_constructors():
    x = nki.ArgumentOp(nki.Buffer("shared_hbm", FLOAT32, (4, 8)), name="x")
    tile = nki.AllocOp(nki.Buffer("sbuf", FLOAT32, (4, 8)))
    bounds = nki.ConstantOp(0), nki.ConstantOp(3)
    loop = nki.ForOp(*bounds)
    loop.block.add_op(nki.TensorScalarOp(dst=tile.result, data=tile.result, op0="multiply", operand0=2.0))
    load = nki.DmaCopyOp(dst=tile.result, src=x.result)
    store = nki.DmaCopyOp(dst=load.src, src=load.dst)
    core = nki.CoreOp([x, tile, load, *bounds, loop, store, nki.ReturnOp(result=[x.result])])
    module = new_module([core], "times_eight", device_named("trn2"))
    module.verify()
    data = np.arange(32, dtype=np.float32).reshape(4, 8)
    assert (nki_compiler.compile_ir(print_module(module)).run(data.copy()) == data * 8).all()


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.kind)
def test_every_instruction_can_be_rebuilt_from_its_accessors(call):
    for op in nki.instructions_of(nki.cores_of(parse_module(call.program.ir("nki")))[0].block):
        copy = op.with_changes()
        assert (copy.form, copy.offsets, tuple(copy.operands)) == (op.form, op.offsets, tuple(op.operands))
        assert (copy.site, copy.get("name")) == (op.site, op.get("name"))
    for op in (op for stream in trn.cores_of(call.program.module)[0].streams().values() for op in stream):
        parameters = {name: getattr(op, name) for name in (*op.signature().operands, *op.form.options)}
        copy = type(op)(registers=op.placement.registers, **parameters)
        assert (copy.form, copy.placement) == (op.form, op.placement)


def test_an_operand_holds_its_scalars_and_its_index_tile():
    table, rows, offset = nki.TensorOperand.whole(buffer("shared_hbm")), buffer(), nki.ConstantOp(1).result
    index = nki.TensorOperand.whole(buffer(dtype=INT32, shape=(4, 1)))
    gathered = table.replace(access=table.access.replace(dynamic=Dynamic("vector", 32)), index=index)
    shifted = table.replace(access=table.access.replace(dynamic=Dynamic("scalar", 32)), scalars=(offset,), offset=4)
    copy = nki.DmaCopyOp(dst=shifted, src=gathered)
    copy.verify()
    assert (copy.dst, copy.src) == (shifted, gathered)
    assert tuple(copy.operands) == (table.buffer, table.buffer, index.buffer, offset)
    assert copy.with_changes(src=rows).form.roles == ("dst", "src")


def test_a_parameter_can_be_a_tile_or_a_constant():
    tile, column = buffer(), buffer(shape=(4, 1))
    op = nki.TensorScalarOp(dst=tile, data=tile, op0="add", operand0=column)
    assert (op.operand0.buffer, op.operand1, op.op0) == (column, None, "add")
    assert op.with_changes(operand0=1.5).operand0 == 1.5


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({}, "needs the tensor src"), ({"src": 1.0}, "needs the tensor src"), ({"src": buffer(), "mode": 1}, "no option")],
)
def test_a_malformed_call_is_refused(parameters, message):
    with pytest.raises(TypeError, match=message):
        nki.DmaCopyOp(dst=buffer(), **parameters)


def test_scalar_constructors_infer_their_types():
    load = nki.ScalarLoadOp(src=buffer(dtype=INT64, shape=(1, 1)))
    register = nki.RegisterAllocOp()
    read = nki.RegisterReadOp(register)
    ops = [load, nki.MulOp(load, load), read, nki.CompareOp("lt", read, read)]
    assert [op.result.type for op in ops] == [i64, i64, i32, i1]
    store = nki.ScalarStoreOp(dst=load.src, value=load.result)
    for op in (*ops, store, nki.RegisterMoveOp(register, read), nki.WhileOp(register)):
        op.verify()
    assert store.value is load.result


def test_a_site_is_optional_and_no_part_of_an_ops_identity():
    located, bare = nki.ConstantOp(3, site=SITE), nki.ConstantOp(3)
    assert (located.site, bare.site) == (SITE, UNKNOWN_SITE)
    assert located.is_structurally_equivalent(bare) and not located.is_structurally_equivalent(nki.ConstantOp(4))


def test_the_generic_constructor_of_xdsl_still_works():
    op = nki.ConstantOp(properties={"value": NumberAttr.of(3), "site": SiteAttr.of(SITE)}, result_types=[i32])
    assert (op.value, op.site) == (3, SITE)


@pytest.mark.parametrize("operand_count", [0, 2])
def test_new_op_equals_create(operand_count):
    def fields(build):
        operands = [nki.ConstantOp(1).result] * operand_count
        op = build(nki.AddOp, {"site": SiteAttr.of(SITE)}, operands)
        uses = [(use.operation is op, use.index) for operand in operands[:1] for use in operand.uses]
        assert list(op.operands) == operands and op.results[0].op is op
        names = {field.name for field in dataclasses.fields(op)} - {"results", "_operands", "_operand_uses"}
        values = {name: getattr(op, name) for name in names}
        return values, uses, len(op._operand_uses), vars(op.results[0]) | {"op": None}

    def create(cls, properties, operands):
        return cls.create(
            operands=operands, result_types=[i32], properties=properties, location=properties["site"].location
        )

    assert fields(lambda *arguments: new_op(*arguments, i32)) == fields(create)


def test_an_output_is_read_too_unless_it_is_overwritten():
    dst, src = buffer(), buffer("shared_hbm")
    assert effects_on_buffers(nki.DmaCopyOp(dst=dst, src=src)) == {(WRITE, dst), (READ, src)}
    for option in ({"dst_rmw_op": "add"}, {"oob_mode": "skip"}):
        assert effects_on_buffers(nki.DmaCopyOp(dst=dst, src=src, **option)) == {(WRITE, dst), (READ, dst), (READ, src)}
    product = nki.NcMatmulOp(dst=buffer("psum"), stationary=dst, moving=dst)
    assert (READ, product.dst.buffer) in effects_on_buffers(product)
    assert (READ, product.dst.buffer) not in effects_on_buffers(product.with_changes(accumulate=False))


def test_hidden_state_and_faults_are_effects():
    assert WRITE in {effect.kind for effect in get_effects(nki.DevicePrintOp(tensor=buffer(), print_prefix=""))}
    zero, two = nki.ConstantOp(0), nki.ConstantOp(2)
    assert is_side_effect_free(nki.ModOp(zero, two)) and not is_side_effect_free(nki.ModOp(two, zero))


def test_a_return_must_end_its_block():
    with pytest.raises(VerifyException, match="last operation"):
        nki.CoreOp([nki.ReturnOp(), nki.ConstantOp(0)]).verify()


def test_traits_and_classes_can_be_asked_of_a_form():
    copy = nki.TensorCopyOp(dst=buffer(), src=buffer()).form
    send = nki.SendrecvOp(dst=buffer(), src=buffer(), send_to_rank=0, recv_from_rank=0, pipe_id=0).form
    assert Elementwise.of(copy) and not Elementwise.of(send)
    assert Exchange.of(send) and Rendezvous.of(send) and trn.INSTRUCTIONS["sendrecv"].has_trait(Exchange)
    assert nki.DmaInstruction.matches(send) and trn.DmaInstruction.matches(send) and not nki.DmaCopyOp.matches(send)
