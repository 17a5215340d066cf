"""Prints rolled statements as lines of Python."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, tee

from nki_compiler.emitter.rolling import extend
from nki_compiler.emitter.syntax import ARGUMENT_SEPARATOR, PARENTHESIZE
from nki_compiler.emitter.templates import Affine, Node, Parameter, Part, Template
from nki_compiler.emitter.variables import Names, Variable

INDENT = "    "
_LINE_LENGTH = 120


def kernel_body(cores: Sequence[list[Node]], names: Names) -> list[str]:
    """The lines of a kernel's body. Two cores share the statements at its start and end that differ only in steps."""
    if len(cores) == 1:
        return _Printer(names).lines(cores[0], 1)
    core = names.fresh("core")
    head = _merged(zip(*cores))
    rests = [nodes[len(head) :] for nodes in cores]
    tail = _merged(zip(*map(reversed, rests)))[::-1]
    shared, own = _Printer(names, (core,)), _Printer(names)
    lines = [f"{INDENT}{core} = nl.program_id(0)", *shared.lines(head, 1)]
    for number, nodes in enumerate(rests):
        if middle := nodes[: len(nodes) - len(tail)]:
            lines += [f"{INDENT}if {core} == {number}:", *own.lines(middle, 2)]
    return lines + shared.lines(tail, 1)


def _merged(pairs: Iterable[tuple[Node, ...]]) -> list[Node]:
    """One statement for each leading pair, as if the two cores were the two trips of a loop."""
    merged = []
    for first, second in pairs:
        parameters = extend(first.parameters, second.parameters, 1) if first.template is second.template else None
        if parameters is None:
            break
        merged.append(Node(first.template, tuple(parameters)))
    return merged


class _Printer:
    def __init__(self, names: Names, outer: Sequence[str] = ()) -> None:
        self._names, self._outer = names, len(outer)
        self._variables = list(outer)
        """The variables of the enclosing loops, outermost first."""

    def lines(self, nodes: Iterable[Node], depth: int) -> list[str]:
        return [line for node in nodes for line in self._statement(node.template, iter(node.parameters), depth)]

    def _statement(self, template: Template, parameters: Iterator[Parameter], depth: int) -> Iterator[str]:
        if not template.parts:
            yield from self._loop(template.body or (), parameters, depth)
            return
        blank_line = [""] * str(template.parts[0]).startswith("def ")
        yield from (*blank_line, *_wrapped(self._text(template.parts, parameters), depth))
        if template.body == ():
            yield f"{INDENT * (depth + 1)}pass"
        for inner in template.body or ():
            yield from self._statement(inner, parameters, depth + 1)
        yield from blank_line

    def _loop(self, body: Sequence[Template], parameters: Iterator[Parameter], depth: int) -> Iterator[str]:
        trips = _simplest(next(parameters))
        if trips[0] == 2 and not _term_count(trips) and len(body) == 1 and body[0].body is None:
            # Any two such lines form a loop, which would be no shorter and harder to read.
            for trip, copy in enumerate(tee(parameters)):
                yield from self._statement(body[0], map(partial(_at_trip, trip), copy), depth)
            return
        variable = next(islice(self._names.loop_variables(), len(self._variables) - self._outer, None))
        yield f"{INDENT * depth}for {variable} in range({self._sum(trips)}):"
        self._variables.append(variable)
        for inner in body:
            yield from self._statement(inner, parameters, depth + 1)
        self._variables.pop()

    def _text(self, parts: Iterable[Part], parameters: Iterator[Parameter]) -> str:
        texts: list[str] = []
        for part in parts:
            if isinstance(part, str):
                texts.append(part)
            elif isinstance(part, Variable):
                texts.append(part.name)
            elif part.keyword:
                value = _simplest(next(parameters))
                if _term_count(value) or value[0] != part.default:
                    texts.append(f"{part.keyword}={self._sum(value)}")
                else:
                    texts.pop()  # The separator in front of it.
            elif part.pieces:
                texts.append(self._name(part.pieces, [_simplest(next(parameters)) for _ in part.pieces[1:]]))
            elif part.step:
                texts.append(self._slice(_simplest(next(parameters)), _simplest(next(parameters)), part.step))
            else:
                texts.append(text := self._sum(_simplest(next(parameters))))
                if texts[-2:-1] == [PARENTHESIZE]:
                    texts[-2:] = [f"({text})" if " " in text else text]
        return "".join(texts)

    def _sum(self, affine: Affine) -> str:
        constant, *coefficients = affine
        terms = [(factor, name) for factor, name in zip(reversed(coefficients), self._variables) if factor]
        if constant or not terms:  # `2 - i` reads better than `-i + 2`.
            terms.insert(0 if terms and terms[0][0] < 0 < constant else len(terms), (constant, ""))
        text = ""
        for factor, name in terms:
            magnitude = name if name and abs(factor) == 1 else f"{abs(factor)}{name and ' * '}{name}"
            text += f" {'-' if factor < 0 else '+'} {magnitude}" if text else f"{'-' * (factor < 0)}{magnitude}"
        return text

    def _slice(self, start: Affine, count: Affine, step: int) -> str:
        if step == 1 and _term_count(start) > 1:
            return f"nl.ds({self._sum(start)}, {self._sum(count)})"
        end = [first + step * number for first, number in zip(start, count)]
        bounds = [self._sum(start), self._sum((end[0] - step + 1, *end[1:])), *([str(step)] if step > 1 else [])]
        return (" : " if any(" " in bound for bound in bounds) else ":").join(bounds)

    def _name(self, pieces: Sequence[str], numbers: Sequence[Affine]) -> str:
        """A string literal. `repr` escapes the user's text, and the expressions between braces are ours."""
        if not any(map(_term_count, numbers)):
            return repr(pieces[0] + "".join(f"{number[0]}{piece}" for number, piece in zip(numbers, pieces[1:])))
        first, *rest = (piece.replace("{", "{{").replace("}", "}}") for piece in pieces)
        fields = (f"{{{self._sum(number)}}}" if _term_count(number) else number[0] for number in numbers)
        return "f" + repr(first + "".join(f"{field}{piece}" for field, piece in zip(fields, rest)))


def _term_count(affine: Affine) -> int:
    return sum(map(bool, affine[1:]))


def _at_trip(trip: int, parameter: Parameter) -> Parameter:
    """A parameter with the variable of its innermost loop replaced by a number."""
    return tuple(way and (way[0] + trip * way[1], *way[2:]) for way in parameter)


def _simplest(parameter: Parameter) -> Affine:
    return min((way for way in parameter if way is not None), key=_term_count)


def _wrapped(text: str, depth: int) -> Iterator[str]:
    """The lines of one statement. A long call continues on further lines, between its arguments."""
    line, *arguments = (INDENT * depth + text).split(ARGUMENT_SEPARATOR)
    for argument in arguments:
        if len(line) + len(argument) + len(", ,") <= _LINE_LENGTH:
            line += f", {argument}"
        else:
            yield f"{line},"
            line = INDENT * (depth + 2) + argument
    yield line
