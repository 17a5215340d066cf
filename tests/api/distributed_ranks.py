"""The three processes of test_distributed.py. Each writes what it got in each scenario to FOLDER/RANK.json."""

import json
import multiprocessing
import os
import sys
from dataclasses import asdict
from pathlib import Path

import nki
import nki.collectives as ncc
import nki.language as nl
import numpy as np
import torch
import torch.distributed as dist

import nki_compiler

EVERYONE = [[0, 1, 2]]


def stored(tile):
    out = nl.ndarray(tile.shape, tile.dtype, nl.shared_hbm)
    nl.store(out, tile)
    return out


@nki.jit
def total(x, lists=EVERYONE, by_rank=False):
    tile = nl.load(x[nl.ds(ncc.rank_id(), 1)] if by_rank else x)
    ncc.all_reduce([tile], [tile], ncc.ReplicaGroup(lists), nl.add)
    return stored(tile)


def ring(x):
    tile = nl.load(x)
    for _ in range(4):
        ncc.collective_permute_implicit([[tile]], [[tile]], ncc.ReplicaGroup(EVERYONE))
    return stored(tile)


def main(rank, folder):
    dist.init_process_group("gloo", (folder / "store").as_uri(), world_size=3, rank=rank)
    x, outcomes = np.full((1, 4), rank + 1, np.float32), {}

    def attempt(name, kernel, *args, **kwargs):
        try:
            outcomes[name] = nki.simulate(kernel)(*args, **kwargs).tolist()
        except nki_compiler.DeviceError as error:
            outcomes[name] = asdict(error.diagnostic) | {"calls": None}
        (folder / f"{rank}.json").write_text(json.dumps(outcomes))

    attempt("sum", total, x)
    attempt("sum on two cores", total[2], torch.from_numpy(x).bfloat16())
    attempt("lists", total, x, [[0, 2], [1]])
    attempt("ring", ring, x)
    if rank != 1:
        attempt("rank", lambda table: stored(nl.load(table[nl.ds(ncc.rank_id(), 1)])), np.float32([[0], [1], [2]]))
    dist.all_reduce(ones := torch.ones(1))
    outcomes["torch"] = ones.tolist()
    attempt("sizes", total, x[:, :3] if rank == 1 else x)
    attempt("groups", total, x, [[0, 1], [2]] if rank == 2 else EVERYONE)
    attempt("fault", total, np.ones((2, 4), np.float32), by_rank=True)
    attempt("after errors", total, x)
    if rank != 1:
        attempt("death", total, x)
    os._exit(0)


if __name__ == "__main__":
    context = multiprocessing.get_context("fork")  # so that torch is imported once
    processes = [context.Process(target=main, args=(rank, Path(sys.argv[1]))) for rank in range(3)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    sys.exit(any(process.exitcode for process in processes))
