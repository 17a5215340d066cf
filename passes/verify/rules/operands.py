"""The rules that the `Signature` of every instruction states: memories, dtypes, ranks, shapes and engines."""

from nki_compiler.dialects.nki.vocabulary import NUMBERS
from nki_compiler.passes.analysis.engines import NO_PSUM, engine_for, obstacles
from nki_compiler.passes.verify.messages import MEMORY_NAMES, listed
from nki_compiler.passes.verify.rules.call import Call, Finding, Findings, Tile
from nki_compiler.target.devices import ENGINE_NAMES, PARTITIONS, QUADRANT, Ability
from nki_compiler.target.dtypes import FLOAT8_E4M3FN
from nki_compiler.target.forms import HBM

_INSTEAD = {
    Ability.SCALAR_COPY: "use `nisa.activation` with `op=nl.copy`, or the Vector engine",
    Ability.GPSIMD_ARITHMETIC: "use the Vector engine",
    Ability.SCALAR_ARITHMETIC: "use the Vector engine",
    Ability.GPSIMD_ACTIVATION: "use a function that the Scalar engine has",
}
OTHER_RESULT = "allocate the result with an accepted dtype, and cast it afterwards with `nisa.tensor_copy`"
_BROADCAST = "expand it with `nl.broadcast_to`; for one value a partition, use `nisa.tensor_scalar`"
_FULL_TILE = "pass a constant or a (P, 1) tile; to combine two full tiles, use `nisa.tensor_tensor`"


def memories(call: Call) -> Findings:
    for tile in call.tiles:
        allowed = call.signature.operands[tile.role].memories
        if tile.memory not in allowed:
            names = dict.fromkeys("HBM" if set(HBM) <= set(allowed) and m in HBM else MEMORY_NAMES[m] for m in allowed)
            message = f"{tile} is in {MEMORY_NAMES[tile.memory]}, but must be in {listed(names)}"
            yield Finding("operand-memory", message, _how_to_move(call, tile))


def _how_to_move(call: Call, tile: Tile) -> str:
    operand = call.signature.operands[tile.role]
    if call.kind in ("return", "core_barrier"):
        return "allocate a tensor with `buffer=nl.shared_hbm`, fill it with `nisa.dma_copy`, and use that"
    if operand.written:
        onward = "`nisa.dma_copy`" if tile.memory in HBM else "`nisa.tensor_copy`"
        return f"write a tile allocated with `buffer=nl.{operand.memories[0]}`, then copy it on with {onward}"
    return f"copy it to SBUF first, with `nisa.{'dma_copy' if tile.memory in HBM else 'tensor_copy'}`"


def dtypes(call: Call) -> Findings:
    if not call.is_compute:
        return
    for tile in call.tiles:
        allowed = call.signature.operands[tile.role].dtypes or NUMBERS
        if tile.dtype is FLOAT8_E4M3FN and tile.dtype in allowed:
            yield from call.needs(Ability.OCP_FLOAT8, "use `float8_e4m3`")
        elif tile.dtype.size > 4:
            message = f"{tile} is {tile.dtype}, and no compute engine takes a 64-bit dtype"
            yield Finding("operand-dtype", message, "use a 32-bit dtype; int64 serves only scalars and plain DMA")
        elif tile.dtype not in allowed:
            wanted = f"must be {listed(allowed)}" if len(allowed) < 9 else "this instruction does not take that dtype"
            help = OTHER_RESULT if call.signature.operands[tile.role].written else None
            yield Finding("operand-dtype", f"{tile} is {tile.dtype}, but {wanted}", help)


def partitions(call: Call) -> Findings:
    for tile in call.operands:
        if tile.access.on_chip and tile.partitions > PARTITIONS:
            yield Finding(
                "too-many-partitions", f"{tile} has shape {tile.shape}: {tile.partitions} partitions, of {PARTITIONS}"
            )
    for tile in call.tiles if call.is_compute else ():
        if tile.access.on_chip and call.signature.operands[tile.role].aligned:
            yield from first_partition(tile, tile.partitions)


def first_partition(tile: Tile, active: int) -> Findings:
    """An instruction that drives `active` partitions must find the operand at the start of that many quadrants."""
    starts = range(0, PARTITIONS, next((n for n in (QUADRANT, 2 * QUADRANT) if active <= n), PARTITIONS))
    if 0 <= tile.start < PARTITIONS and tile.start not in starts:
        yield Finding(
            "partition-start",
            f"{tile} starts at partition {tile.start}, but an operand of {active} "
            f"partition{'s' * (active != 1)} must start at {listed(starts)}",
        )


def ranks(call: Call) -> Findings:
    for tile in call.tiles:
        most = call.signature.operands[tile.role].rank - 1
        dims = tile.access.free_dims
        if tile.access.on_chip and not tile.access.slots and len(dims) > most and call.kind != "device_print":
            yield Finding(
                "pattern-rank",
                f"{tile} walks {len(dims)} free dims that do not merge, {[list(pair) for pair in dims]}, "
                f"but this instruction walks at most {most}",
            )


def shapes(call: Call) -> Findings:
    if not call.is_compute:
        return
    traits = call.signature.operands
    first, paired = call.tiles[0], [tile for tile in call.tiles if traits[tile.role].paired]
    for tile in call.tiles[1:]:
        if tile.partitions != first.partitions and not call.signature.crosses_partitions:
            message = f"{tile} has shape {tile.shape} and {first} has {first.shape}: their partitions differ"
            yield Finding("operand-partitions", message)
        elif traits[tile.role].vector:
            help = _FULL_TILE if call.kind.startswith("tensor_scalar") else None
            yield from (finding._replace(help=help) for finding in call.free_size(tile, 1))
        elif tile in paired and tile.free != paired[0].free:
            yield Finding(
                "operand-shape",
                f"{tile} has shape {tile.shape} and {paired[0]} has {paired[0].shape}: "
                f"{tile.free} against {paired[0].free} elements a partition",
                _BROADCAST if tile.free == 1 else None,
            )


def engine(call: Call) -> Findings:
    if not call.is_compute:
        if call.form.engine not in ("unknown", *call.signature.engines) and call.kind != "dma_copy":
            yield Finding("engine-cannot", f"the {ENGINE_NAMES[call.form.engine]} engine cannot issue it")
        return
    chosen = engine_for(call.form, call.device)
    for obstacle in obstacles(call.form, chosen, call.device):
        if isinstance(obstacle, Ability):
            yield from call.needs(obstacle, _INSTEAD.get(obstacle, ""))
            continue
        able = [name for name in call.signature.engines if not obstacles(call.form, name, call.device)]
        help = f"pass `engine=nisa.engine.{able[0]}`" if able else None
        if obstacle == NO_PSUM:
            tile = next(tile for tile in call.tiles if tile.memory == "psum")
            obstacle = f"{obstacle}, where {tile} is"
            move = "keep the operands in SBUF: copy to SBUF first, with `nisa.tensor_copy`"
            help = f"{help}, or {move}" if help else move
        elif call.kind == "nc_transpose" and not able:
            help = "transpose from SBUF into PSUM, which takes up to 128 x 128, and copy the result to SBUF"
        elif call.form.options.get("op") == "log1p" and chosen != "gpsimd":
            help = help or "`log1p` runs on GpSimd from trn3 on; before that, use `op=nl.log` with a bias of 1"
        yield Finding("engine-cannot", f"the {ENGINE_NAMES[chosen]} engine {obstacle}", help)
