"""The notation of a listing."""

import re

import pytest

from nki_compiler.backends.listing import describe, listing, stable_listing
from nki_compiler.dialects import trn
from nki_compiler.dialects.text import parse_module

TENSORS = """
t0 = argument "x" shared_hbm f32[256, 2048] 4096 at "k.py":1:1
t1 = allocated "a" sbuf f32[128, 1100] p0 + 64 at "k.py":2:1
t2 = allocated "sum" psum f32[128, 512] p0 + 2048 at "k.py":3:1
t3 = allocated "i" sbuf u32[128, 1100] p0 + 8192 at "k.py":4:1
"""
TILE = "t1 sbuf f32[p0 + 64 | 1:128, 1:512]"
SHOWN = "a@sbuf:p0+0x40:f32[128p,1:512]"
MATMUL = f"trn.nc_matmul(dst = t2 psum f32[p0 + 2048 | 1:128, 1:512], stationary = {TILE}, moving = {TILE})"


def module_of(*ops):
    return parse_module(f"trn.core tensors {{{TENSORS}}} {{\n" + "\n".join(ops) + "\n}")


@pytest.mark.parametrize(
    "op, expected",
    [
        (
            f"trn.dma_copy(dst = {TILE}, src = t0 shared_hbm f32[4096 | 2048:128, 1:512] + checked r2_r3 * 8192)"
            " {dge_mode = hwdge, engine = scalar}",
            "DMA_DIRECT2D dst=a@sbuf:p0+0x40:f32[128p,2048B] src=x@hbm:0x1000+r2_r3(checked):f32[8192B:128,2048B]"
            " descriptors=128 queue=hardware_scalar dge=hwdge",
        ),
        (
            "trn.dma_copy(dst = t1 sbuf f32[p0 + 64 | 1:r1, 1:8], src = t0 shared_hbm f32[4096 | r2:r1, 1:8])"
            " {dge_mode = swdge, engine = gpsimd}",
            "DMA_DIRECT2D dst=a@sbuf:p0+0x40:f32[r1p,32B] src=x@hbm:0x1000:f32[r2*4B:r1,32B] queue=software dge=swdge",
        ),
        (
            MATMUL + " {accumulate = true, engine = tensor}",
            f"LDWEIGHTS stationary={SHOWN};"
            f" MATMUL dst=sum@psum:p0+0x800:f32[128p,1:512] moving={SHOWN} accumulate=True",
        ),
        (
            f"trn.activation_reduce(dst = {TILE}, data = {TILE}, reduce_res = t1 sbuf f32[p0 + 64 | 1:128, 1:1])"
            " {op = exp, reduce_op = add, engine = scalar}",
            f"ACTIVATE dst={SHOWN} data={SHOWN} op=exp reduce_op=add;"
            " ACTIVATION_READ_ACCUMULATOR reduce_res=a@sbuf:p0+0x40:f32[128p]",
        ),
        ("trn.widen r2_r3 = (r0) {engine = sync}", "MOVE r2 = r0; ALU_OP r3 = shift_right r2, 31"),
        ("trn.alu r0 = (r1, r2) {op = subtract, engine = sync}", "ALU_OP r0 = subtract r1, r2"),
        (
            "trn.tensor_store(dst = t3 sbuf u32[p5 + 8192 | 1:1, 1:1] + scalar r1 * 4, r0) {engine = sync}",
            "TENSOR_STORE i@sbuf:p5+0x2000+r1:u32[1p] = r0",
        ),
    ],
)
def test_an_instruction_is_described(op, expected):
    (core,) = trn.cores_of(module_of(op))
    assert describe(core.block.first_op, core) == expected


def test_a_group_waits_first_and_updates_last():
    module = module_of(MATMUL + ' {engine = tensor} name "mm" order 7 wait S16 >= 32 update S5 at "k.py":9:1')
    first, second = (line for line in listing(module, {(0, 7): (100.0, 350.4)}).splitlines() if "k.py:9" in line)
    assert re.fullmatch(r" +7 +100 +350  LDWEIGHTS .*\]  S\[16\]>=32 +; k.py:9 name=mm", first)
    assert re.fullmatch(r" +MATMUL .*\]  S\[5\]\+\+@complete +; k.py:9 name=mm", second)


def test_a_stable_listing_has_no_lines_order_addresses_or_semaphores():
    copy = "trn.tensor_copy(dst = t1 sbuf f32[p0 + 96 | 1:128, 1:4], src = t2 psum f32[p0 + 2048 | 1:128, 1:4])"
    module = module_of(
        "trn.event_semaphore() {engine = vector} order 6 wait S17 >= 16",
        copy + ' {engine = vector} name "out" order 7 wait S16 >= 32 update S5 at "k.py":9:1',
    )
    assert [line for line in stable_listing(module).splitlines() if line.startswith(" ")] == [
        "  a  f32[128, 1100]  allocated",
        "  sum  f32[128, 512]  allocated",
        "  COPY              dst=a@sbuf:p0+0x20:f32[128p,1:4] src=sum@psum:p0+0x0:f32[128p,1:4]  ; name=out",
    ]


def test_a_gather_shows_each_group():
    tile, indices = "t1 sbuf f32[p0 + 64 | 1:128, 1:1100]", "t3 sbuf u32[p0 + 8192 | 1:128, 1:1100]"
    text = listing(module_of(f"trn.nc_n_gather(dst = {tile}, data = {tile}, indices = {indices}) {{engine = gpsimd}}"))
    assert re.findall(r"\bGATHER\b.*elements=(\S+)", text) == ["0:512", "512:1024", "1024:1100"]


def test_a_users_text_stays_on_its_line():
    text = listing(
        module_of(f'trn.device_print(tensor = {TILE}) {{print_prefix = "{{0}}\\n", engine = sync}} name "a\\nb"')
    )
    assert re.search(r"DEVICE_PRINT .* print_prefix='\{0\}\\n' .* name=a\\nb\n", text)
