"""Loop rerolling: finds runs of statements that repeat with their integers in constant steps.

Each round rolls the shortest repeating runs, so inner loops form first. A rolled loop is a statement like any other,
and the next round can roll it into an outer loop.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

from nki_compiler.emitter.syntax import Statement
from nki_compiler.emitter.templates import Affine, Node, Parameter, Splitter, Template, Templates

_MAX_OCCURRENCES = 8
"""A loop's body is found if one of its templates appears in it at most this many times."""


def rolled(statements: Sequence[Statement], splitter: Splitter, templates: Templates) -> list[Node]:
    nodes = []
    for statement in statements:
        parts, parameters = splitter.split(statement)
        body = None if statement.body is None else rolled(statement.body, splitter, templates)
        nodes.append(templates.node(parts, parameters, body))
    while len(shorter := _roll_once(nodes, templates)) < len(nodes):
        nodes = shorter
    return nodes


def _roll_once(nodes: list[Node], templates: Templates) -> list[Node]:
    shapes = [node.template for node in nodes]
    loops: dict[int, Node] = {}
    is_taken = bytearray(len(nodes))
    for period, starts in sorted(_candidates(shapes).items()):
        for start in starts:
            if shapes[start + period - 1 : start + period] != shapes[start + 2 * period - 1 : start + 2 * period]:
                continue
            if is_taken.find(1, start, start + 2 * period) >= 0:
                continue
            trips, parameters = _longest_run(nodes, shapes, start, period, is_taken)
            if trips > 1:
                if shift := _best_rotation(shapes, start, period, trips, is_taken):
                    rotated = _longest_run(nodes, shapes, start + shift, period, is_taken)
                    if rotated[0] >= trips:
                        start, (trips, parameters) = start + shift, rotated
                body = [Node(template, ()) for template in shapes[start : start + period]]
                loops[start] = templates.node((), [((trips,),), *parameters], body)
                is_taken[start : start + trips * period] = b"\1" * (trips * period)
    return [loops.get(at, node) for at, node in enumerate(nodes) if at in loops or not is_taken[at]]


def _candidates(shapes: Sequence[Template]) -> dict[int, list[int]]:
    """For each period, the positions whose template appears again that far on."""
    seen: defaultdict[Template, list[int]] = defaultdict(list)
    candidates: defaultdict[int, list[int]] = defaultdict(list)
    for position, shape in enumerate(shapes):
        for earlier in seen[shape][-_MAX_OCCURRENCES:]:
            candidates[position - earlier].append(earlier)
        seen[shape].append(position)
    return candidates


def _longest_run(
    nodes: list[Node], shapes: list[Template], start: int, period: int, is_taken: bytearray
) -> tuple[int, list[Parameter]]:
    """The number of times that `period` statements repeat from `start`, and the parameters of the loop's body."""
    body, trips = shapes[start : start + period], 1
    parameters: list[Parameter] = []
    while shapes[(at := start + trips * period) : at + period] == body and is_taken.find(1, at, at + period) < 0:
        first = parameters if trips > 1 else _parameters_of(nodes[start : start + period])
        if (extended := extend(first, _parameters_of(nodes[at : at + period]), trips)) is None:
            break
        parameters, trips = extended, trips + 1
    return trips, parameters


def _best_rotation(shapes: list[Template], start: int, period: int, trips: int, is_taken: bytearray) -> int:
    """How many statements later a loop should start, so that the fewest variables are live across its back edge.

    If the kernel's first iteration differs from the others, the repetition begins in the middle of that iteration.
    """
    body, end, most = shapes[start : start + period], start + trips * period, 0
    while most < min(period - 1, len(shapes) - end) and shapes[end + most] is body[most] and not is_taken[end + most]:
        most += 1
    if not most:
        return 0
    live: set[object] = set()
    counts = []
    for shape in reversed(body * 2):
        live.discard(shape.assigns)
        live |= shape.reads
        counts.append(len(live))
    return min(range(most + 1), key=lambda shift: counts[-1 - shift])


def _parameters_of(nodes: Sequence[Node]) -> list[Parameter]:
    return list(chain.from_iterable(node.parameters for node in nodes))


def extend(body: Sequence[Parameter], given: Sequence[Parameter], trip: int) -> list[Parameter] | None:
    """The parameters of a loop's body that also give those of this trip, or None if there are none.

    Trip 1 sets each parameter's step, and later trips must keep to it.
    """
    extended = []
    for ways, values in zip(body, given):
        kept = tuple(_extend_affine(way, value, trip) for way, value in zip(ways, values))
        if not any(kept):
            return None
        extended.append(kept)
    return extended


def _extend_affine(way: Affine | None, value: Affine | None, trip: int) -> Affine | None:
    if way is None or value is None:
        return None
    if trip == 1:
        return (*way, value[0] - way[0]) if way[1:] == value[1:] else None
    return way if value == (way[0] + trip * way[-1], *way[1:-1]) else None
