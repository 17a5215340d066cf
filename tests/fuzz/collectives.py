"""Statements that join ranks. Loop bounds are the same on every rank, so the ranks always agree."""

from itertools import pairwise

from fuzz.views import read, transferred, write
from fuzz.writer import FLOATS, NUMBERS, SBUF
from nki_compiler.target.devices import Ability
from nki_compiler.target.topology import TOPOLOGIES

OPERATORS = ("nl.add", "nl.maximum", "nl.minimum")


def _group(w, whole=False):
    """The ranks in a random order, in one list or in pairs. Returns the group's source and the length of its lists."""
    ranks, size = w.random.sample(range(w.ranks), w.ranks), w.ranks if whole or w.ranks % 2 else w.pick(2, w.ranks)
    return f"ncc.ReplicaGroup({[ranks[start : start + size] for start in range(0, w.ranks, size)]})", size


def _in_hbm(w, rows, columns, dtype, is_shared=False):
    """A new tensor in HBM that holds data, and a function that makes its later contents part of the kernel's results.

    Each core fills and reads back its own columns of a shared tensor, so that only the collective orders the cores.
    """
    source = transferred(w, rows, columns, (dtype,), SBUF)
    if not is_shared:
        tensor = w.allocate(rows, columns, dtype, "hbm")
        w.call("dma_copy", dst=tensor.name, src=source)
        return tensor.name, lambda: w.keep(tensor)
    name = w.name("shared")
    w.prologue.append(f"{name} = nl.ndarray(({rows}, {2 * columns}), nl.{dtype}, nl.shared_hbm)")
    own = f"{name}[:, me * {columns} : (me + 1) * {columns}]"
    w.call("dma_copy", dst=own, src=source)
    return name, lambda: w.call("dma_copy", dst=w.keep(w.allocate(rows, columns, dtype)).name, src=own)


def on_tiles(w):
    if Ability.ON_CHIP_COLLECTIVE not in w.device.abilities:
        return
    (rows, columns), (group, size) = w.shape(), _group(w)
    src, kind = read(w, rows, columns, FLOATS, SBUF, plain=True), w.pick("reduce", "gather", "ring", "reducing ring")
    other = read(w, rows, columns, (src.dtype,), SBUF, plain=True)
    dst = write(w, rows, columns * (size if kind == "gather" else 1), (src.dtype,), SBUF, plain=True)
    if kind == "reduce":
        w.emit(f"ncc.all_reduce([{src}], [{dst}], {group}, {w.pick(*OPERATORS)})")
    elif kind == "gather":
        w.emit(f"ncc.all_gather([{src}], [{dst}], {group}, 1)")
    elif kind == "ring":
        w.emit(f"ncc.collective_permute_implicit([[{src}]], [[{dst}]], {group})")
    else:
        w.emit(f"ncc.collective_permute_implicit_reduce([[{src}]], [[{other}]], [[{dst}]], {group}, nl.add)")


def in_hbm(w):
    (group, size), dtype, is_shared = _group(w), w.pick(*NUMBERS), w.lnc == 2 and w.chance(0.5)
    rows, columns, ranks = w.pick(1, 2, 8), w.shape()[1], w.random.sample(range(w.ranks), w.between(2, w.ranks))
    name, scales, options = w.pick(
        ("all_reduce", (1, 1), f"{group}, {w.pick(*OPERATORS)}"),
        ("all_gather", (1, size), f"{group}, 0"),
        ("reduce_scatter", (size, 1), f"{group}, 0, {w.pick(*OPERATORS)}"),
        ("all_to_all", (size, size), f"{group}, 0"),
        ("collective_permute", (1, 1), list(pairwise(ranks))),
    )
    src, _ = source = _in_hbm(w, rows * scales[0], columns, dtype, is_shared)
    in_place = scales[0] == scales[1] and w.chance(0.3)
    dst, keep = source if in_place else _in_hbm(w, rows * scales[1], columns, dtype, is_shared)
    w.emit(f"ncc.{name}([{src}], [{dst}], {options})")
    keep()


def variable_length(w):
    topology = TOPOLOGIES[w.device]
    if topology.is_switched:
        return
    fills_chip = w.ranks == topology.ranks_per_chip(w.lnc)
    name, (group, size) = w.pick("all_to_all_v", *["all_gather_v"] * fills_chip), _group(w, whole=True)
    dtype, known = w.pick(*FLOATS), w.chance(0.3)
    (src, _), (dst, keep) = _in_hbm(w, 2, 8, dtype), _in_hbm(w, size, 8, dtype)
    table = w.allocate(3, size, "uint32", "hbm")
    w.call("dma_copy", dst=table.name, src=w.argument("counts", f'noise("uint32", 3, {size}) % 9'))
    arguments = f"[{src}], [{dst}], {group}, {table.name}, recv_counts_known={known}"
    if w.chance(0.5):
        w.emit(f"ncc.{name}({arguments})")
    else:
        w.emit(f"ncc.{name}_trigger({w.assign('prepared', f'ncc.{name}_prepare({arguments})')})")
    keep()
    w.keep(table)


def rank_as_offset(w):
    columns, dtype = w.shape()[1], w.pick(*FLOATS)
    ring = f"ncc.collective_permute_implicit_current_processing_rank_id({w.between(0, 5)}, {_group(w)[0]})"
    rank, table = w.pick("ncc.rank_id()", ring), w.table(w.ranks, columns, dtype)
    w.call("dma_copy", dst=write(w, 1, columns, (dtype,), SBUF, plain=True), src=f"{table.name}[nl.ds({rank}, 1)]")


STATEMENTS = {on_tiles: 14, in_hbm: 14, variable_length: 6, rank_as_offset: 4}
