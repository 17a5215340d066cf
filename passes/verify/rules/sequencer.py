"""Rules of the instructions that move one value between a tensor and a sequencer."""

from nki_compiler.dialects.nki.vocabulary import NUMBERS
from nki_compiler.passes.verify.rules.call import Call, Finding, Findings, Rule
from nki_compiler.target.dtypes import INT32, INT64

SCALAR_DTYPES = (INT32, INT64)


def _one_element(call: Call) -> Findings:
    tile = call.tiles[0]
    if tile.access.size != 1:
        help = "slice out one element, as in `tile[0:1, 0:1]`"
        yield Finding("scalar-tile", f"{tile} has shape {tile.shape}, but must be 1x1", help)


def scalar_load(call: Call) -> Findings:
    tile = call.tiles[0]
    yield from _one_element(call)
    if tile.dtype not in SCALAR_DTYPES:
        signed = INT64 if tile.dtype.size == INT64.size else INT32
        help = f"a scalar is signed: make the tile `nl.{signed}`, which is as wide" if tile.dtype.size >= 4 else None
        message = f"{tile} is {tile.dtype}, but a scalar is int32 or int64"
        yield Finding("scalar-tile", message, help if tile.dtype.kind == "uint" else None)


def scalar_store(call: Call) -> Findings:
    yield from scalar_load(call)
    if call.has("literal"):
        yield Finding(
            "scalar-store-constant", f"the value is the Python constant {call.option('literal')}, not a scalar"
        )


def register_load(call: Call) -> Findings:
    tile = call.tiles[0]
    yield from _one_element(call)
    if tile.dtype not in NUMBERS:
        yield Finding(
            "scalar-tile",
            f"{tile} is {tile.dtype}, but a register holds one value of up to 32 bits",
            "use a 32-bit tile; an int64 offset into HBM goes through `nisa.scalar_load`",
        )


RULES: dict[str, Rule] = {
    "scalar_load": scalar_load,
    "scalar_store": scalar_store,
    "register_load": register_load,
    "register_store": register_load,
}
