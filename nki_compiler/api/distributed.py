"""Runs this process as one rank of a `torch.distributed` process group.

The processes work in rounds. Each runs its rank until it blocks or ends, and then sends every other process the
collectives that it has reached. So each process knows the state of all ranks, and all report the same deadlock. Tensors
are sent only within a replica group. The messages are point to point, so they do not disturb the script's collectives.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from nki_compiler.api.arrays import Array
from nki_compiler.api.errors import UsageError
from nki_compiler.api.torch_interop import from_numpy, to_numpy
from nki_compiler.backends.faults import fault
from nki_compiler.backends.runtime.ranks import Contribution, RankRun, World
from nki_compiler.backends.runtime.rendezvous import Rendezvous
from nki_compiler.diagnostics import DeviceError, Site
from nki_compiler.dialects import nki
from nki_compiler.dialects.base import FormOp
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.dialects.traits import Collective
from nki_compiler.target.topology import describe_ranks

_TAG = 0x6E6B69


def world_of(distributed: Any, module: ModuleOp) -> World:
    """The world of a run in the default process group. The processes communicate only if the kernel does."""
    alone = len(module.ops) == 1
    for op in all_ops_of(module.body.block):
        if isinstance(op, FormOp) and (Collective.of(op.form) or (alone and nki.CoreBarrierOp.matches(op.form))):
            if "cpu:gloo" not in distributed.get_backend_config():
                raise UsageError(f"collectives need a gloo process group, and this one is {distributed.get_backend()}")
            return _DistributedWorld(distributed, op.site)
    return World(distributed.get_world_size(), [distributed.get_rank()])


class _Report(NamedTuple):
    """What one process tells another in a round."""

    arrivals: list[tuple[Contribution, int]]
    is_running: bool
    failure: str | None = None


class _DistributedWorld(World):
    JOINS_PROCESSES = True

    def __init__(self, distributed: Any, site: Site) -> None:
        super().__init__(distributed.get_world_size(), [distributed.get_rank()])
        self._distributed = distributed
        self._peers = [rank for rank in range(self.size) if rank not in self.local]
        self._unsent: list[tuple[Contribution, int]] = []
        self._site = site
        """The collective that this rank reached last, to locate errors."""

    def arrive(self, contribution: Contribution, position: int) -> Rendezvous[Contribution]:
        self._unsent.append((contribution, position))
        self._site = contribution.site
        return super().arrive(contribution, position)

    def _advance(self, number: int, run: RankRun) -> list[Array] | None:
        try:
            return super()._advance(number, run)
        except Exception as error:
            found = error.diagnostic if isinstance(error, DeviceError) else None
            failure = f"{found.message}, at {found.site}" if found else repr(error)
            self._exchange(lambda peer: _Report([], False, failure))
            raise

    def _unfinished(self, running: Collection[int]) -> Collection[int]:
        unsent, self._unsent = self._unsent, []

        bare = [(replace(one, sources=(), metadata=None, annotation=None), position) for one, position in unsent]

        def report_for(peer: int) -> _Report:
            return _Report(
                [full if peer in full[0].ranks else other for full, other in zip(unsent, bare)], bool(running)
            )

        reports = self._exchange(report_for)
        if lost := [peer for peer in self._peers if peer not in reports]:
            message = f"lost contact with {describe_ranks(lost)}: a process has ended, or the process group timed out"
            raise fault("rank-failed", self._site, message)
        if failures := {peer: report.failure for peer, report in reports.items() if report.failure}:
            notes = [f"rank {peer} reports: {failure}" for peer, failure in list(failures.items())[:1]]
            raise fault("rank-failed", self._site, f"the kernel has failed on {describe_ranks(failures)}", notes)
        for report in reports.values():
            for arrival in report.arrivals:
                super().arrive(*arrival)
        return [*running, *(peer for peer, report in reports.items() if report.is_running)]

    def _exchange(self, report_for: Callable[[int], _Report]) -> dict[int, _Report]:
        """Swap reports with every other process. The result lacks those that could not be reached."""
        outgoing = {peer: np.frombuffer(pickle.dumps(report_for(peer)), np.int8) for peer in self._peers}
        sizes = self._swap({peer: (np.array([len(data)]), 1) for peer, data in outgoing.items()})
        incoming = self._swap({peer: (outgoing[peer], int(size[0])) for peer, size in sizes.items()})
        return {peer: pickle.loads(data.data) for peer, data in incoming.items()}

    def _swap(self, messages: dict[int, tuple[Array, int]]) -> dict[int, Array]:
        """Send each peer an array, and receive from it one of the given length. gloo raises if a peer has gone."""
        pending, received = {}, {}
        for peer, (array, length) in messages.items():
            sent, buffer = from_numpy(array), from_numpy(np.empty(length, array.dtype))
            with suppress(RuntimeError):
                receive = self._distributed.irecv(buffer, peer, tag=_TAG)
                pending[peer] = buffer, sent, receive, self._distributed.isend(sent, peer, tag=_TAG)
        for peer, (buffer, _, *requests) in pending.items():
            with suppress(RuntimeError):
                for request in requests:
                    request.wait()
                received[peer] = to_numpy(buffer)
        return received
