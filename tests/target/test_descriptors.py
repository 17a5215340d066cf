"""DMA sides in bytes, mnemonics and activation tables."""

import re
from pathlib import Path

import pytest

from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.traits import Mnemonics
from nki_compiler.target.activation_tables import TABLES
from nki_compiler.target.descriptors import descriptor_count, free_dims_fit, side_of
from nki_compiler.target.dtypes import FLOAT32
from nki_compiler.target.forms import Access, Dynamic
from nki_compiler.target.operators import SCALAR_ACTIVATIONS

ISA = Path(__file__).parents[2] / "docs" / "listing.md"


def hbm(*dims, **rest):
    return Access.of("shared_hbm", FLOAT32, dims, **rest)


@pytest.mark.parametrize(
    "access, run, pairs, fits",
    [
        (hbm((512, 128), (1, 512)), 128 * 512 * 4, (), True),
        (hbm((2048, 128), (1, 512)), 2048, ((8192, 128),), True),
        (hbm((1, 8), (8, 4)), 4, ((4, 8), (32, 4)), True),
        (hbm((1024, 128), (131072, 2), (512, 2), (1, 256)), 1024, ((4096, 128), (524288, 2), (2048, 2)), False),
        (hbm((2, 90000)), 4, ((2400, 300), (8, 300)), True),
        (hbm((2, 65537)), 4, ((8, 65537),), False),
        (hbm((1 << 29, 2), (1, 4)), 16, ((1 << 31, 2),), False),
        (hbm((8, 4), (1, 8), dynamic=Dynamic("vector", 32)), 32, ((0, 4),), True),
        (Access.of("sbuf", FLOAT32, ((1, 128), (1, 1))), 4, ((0x40000, 128),), True),
    ],
)
def test_a_side_is_a_run_and_pairs(access, run, pairs, fits):
    side = side_of(access)
    assert (side.run, side.pairs, side.fits, side.bytes) == (run, pairs, fits, 4 * access.size)


def test_a_tile_takes_a_descriptor_a_partition():
    tile = Access.of("sbuf", FLOAT32, ((1, 128), (1, 512)))
    assert descriptor_count(nki.DmaCopyOp.make_form([("dst", tile), ("src", hbm((1, 128 * 512)))])) == 128


@pytest.mark.parametrize(
    "pair, fits",
    [((32767, 2), True), ((32768, 2), False), ((-32768, 2), True), ((1, 65536), True), ((1, 65537), False)],
)
def test_compute_fields(pair, fits):
    assert free_dims_fit((pair,)) == fits


def test_every_instruction_has_mnemonics_that_the_manual_lists():
    traits = [op.get_trait(Mnemonics) for op in trn.INSTRUCTIONS.values()]
    assert None not in traits
    listed = set(re.findall(r"[A-Z][A-Z0-9_]+", ISA.read_text(encoding="utf-8")))
    assert {name for trait in traits for name in trait.usual} <= listed


def test_every_activation_has_a_table():
    assert frozenset().union(*TABLES.values()) == SCALAR_ACTIVATIONS
    assert not any({"silu", other} <= functions for functions in TABLES.values() for other in ("exp", "rsqrt"))
