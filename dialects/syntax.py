"""Pieces of custom assembly that both dialects share.

An access reads `f32[p32 + 64 | 1:96, 1:512]`: the dtype, the first partition (on chip only), the byte offset, and
step:count for each dim. A run-time offset follows as `+ scalar %i * 2048` or `+ vector * 2048`.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from io import StringIO
from typing import TYPE_CHECKING, Any, TypeVar

from xdsl.ir import SSAValue

from nki_compiler.diagnostics import Site
from nki_compiler.target.dtypes import DType, dtype_named
from nki_compiler.target.forms import DYNAMIC_KINDS, MEMORIES, ON_CHIP, Access, Dynamic, Memory
from nki_compiler.target.literals import exact_repr, float_with_bits

if TYPE_CHECKING:
    from xdsl.parser import AttrParser, Parser
    from xdsl.printer import Printer

_WORDS: dict[str, Any] = {"true": True, "false": False, "unset": None, "inf": math.inf, "nan": math.nan}
_BARE_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_PLACE = r'"[^"\\\n]*":\d+:\d+(?: to \d+:\d+)?'
_SITE = re.compile(rf"{_PLACE}(?: from {_PLACE})*+(?= *[\n{{])")
_STATIC_ACCESS = re.compile(r"\w+\[[-p+|:, 0-9]*\](?=[,)])")
_OPTIONS = re.compile(r'\{[^{}"/\n]*\}')

T = TypeVar("T")


def _memoized(parser: AttrParser, pattern: re.Pattern[str], key: object, parse: Callable[[], T]) -> T:
    """Memoize `parse` by the text that `pattern` matches. Unrolled IR repeats the same text many times."""
    text = parser.lexer.input.content
    if (match := pattern.match(text, parser.pos)) is None:
        return parse()
    known: dict[object, T] = vars(parser).setdefault("nkic_known", {})
    if (key, match[0]) in known:
        parser._resume_from(match.end())
        return known[key, match[0]]
    value = parse()
    if not text[match.end() : parser.pos].strip():
        known[key, match[0]] = value
    return value


def printed(print_to: Callable[[Printer], None]) -> str:
    """The text that a function prints, so that it can be kept and printed again in one piece."""
    from xdsl.printer import Printer

    print_to(Printer(stream=(stream := StringIO())))
    return stream.getvalue()


def print_value(printer: Printer, value: Any) -> None:
    """Print plain data: None, a bool, a number, a string or a tuple of these."""
    if isinstance(value, tuple):
        with printer.in_square_brackets():
            printer.print_list(value, lambda item: print_value(printer, item))
    elif isinstance(value, str):
        if _BARE_WORD.fullmatch(value) and value not in _WORDS:
            printer.print_string(value)
        else:
            print_text(printer, value)
    elif value is None or isinstance(value, bool):
        printer.print_string("unset" if value is None else str(value).lower())
    else:
        text = exact_repr(value)
        printer.print_string(re.sub(r"^(-?\d+)e", r"\1.0e", text))


def parse_value(parser: AttrParser) -> Any:
    items = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_value(parser))
    if items is not None:
        return tuple(items)
    if (text := parse_optional_text(parser)) is not None:
        return text
    if (word := parser.parse_optional_identifier()) is not None:
        if word == "nan" and parser.parse_optional_punctuation("<"):
            bits = parser.parse_integer(allow_boolean=False, allow_negative=False)
            parser.parse_punctuation(">")
            return float_with_bits(bits) if bits < 1 << 64 else parser.raise_error("a NaN has 64 bits")
        return _WORDS.get(word, word)
    sign = -1 if parser.parse_optional_punctuation("-") else 1
    if parser.parse_optional_keyword("nan"):
        return math.copysign(math.nan, sign)
    return sign * (math.inf if parser.parse_optional_keyword("inf") else parser.parse_number())


def print_text(printer: Printer, text: str) -> None:
    printer.print_bytes_literal(text.encode(errors="surrogateescape"))


def parse_optional_text(parser: AttrParser) -> str | None:
    raw = parser.parse_optional_bytes_literal()
    return parser.parse_optional_str_literal() if raw is None else raw.decode(errors="surrogateescape")


def parse_text(parser: AttrParser) -> str:
    return parser.expect(lambda: parse_optional_text(parser), "expected a string")


def parse_operand(parser: Parser) -> SSAValue:
    """Parse a value that is already defined, so that its type need not be written again."""
    operand = parser.parse_unresolved_operand()
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"{operand.span.text} is not defined at this point", operand.span)
    return values[operand.index]


def parse_count(parser: AttrParser) -> int:
    return parser.parse_integer(allow_boolean=False, allow_negative=False)


def parse_ints(parser: AttrParser) -> tuple[int, ...]:
    return tuple(
        parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parser.parse_integer(allow_boolean=False))
    )


def parse_one_of(parser: AttrParser, words: Iterable[str]) -> str:
    position, word = parser.pos, parser.parse_identifier()
    if word not in words:
        parser.raise_error(f"expected one of {', '.join(words)}", position, position + len(word))
    return word


def parse_numbered(parser: AttrParser, prefix: str) -> int:
    """Parse a word such as `p32` or `r7`, and give its number."""
    position, word = parser.pos, parser.parse_identifier()
    if not re.fullmatch(rf"{prefix}[0-9]+", word):
        parser.raise_error(f"expected a word such as {prefix}0", position, position + len(word))
    return int(word[len(prefix) :])


def parse_memory(parser: AttrParser) -> Memory:
    word = parse_one_of(parser, MEMORIES)
    return next(memory for memory in MEMORIES if memory == word)


def parse_dtype(parser: AttrParser) -> DType:
    position, word = parser.pos, parser.parse_identifier()
    try:
        return dtype_named(word)
    except ValueError as error:
        parser.raise_error(str(error), position, position + len(word))


def print_options(printer: Printer, options: Mapping[str, Any]) -> None:
    """Print ` {name = value, ...}`, or nothing if there is none."""

    def print_option(name: str) -> None:
        printer.print_string(f"{name} = ")
        print_value(printer, options[name])

    if options:
        printer.print_string(" {")
        printer.print_list(options, print_option)
        printer.print_string("}")


def parse_options(parser: AttrParser) -> dict[str, Any]:
    def parse_option() -> tuple[str, Any]:
        name = parser.parse_identifier()
        parser.parse_punctuation("=")
        return name, parse_value(parser)

    parse = partial(parser.parse_optional_comma_separated_list, parser.Delimiter.BRACES, parse_option)
    return dict(_memoized(parser, _OPTIONS, None, parse) or ())


def print_site(printer: Printer, site: Site) -> None:
    """Print `"file.py":line:column to line:column`, then `from` and the same for each caller."""
    printer.print_string(_site_text(site))


@lru_cache(maxsize=4096)
def _site_text(site: Site) -> str:
    return printed(partial(_print_site, site=site))


def _print_site(printer: Printer, site: Site) -> None:
    for index, place in enumerate((site, *site.callers())):
        printer.print_string(" from " if index else "")
        print_text(printer, place.file)
        printer.print_string(f":{place.line}:{place.column}")
        if place.end_line:
            printer.print_string(f" to {place.end_line}:{place.end_column}")


def parse_site(parser: AttrParser) -> Site:
    return _memoized(parser, _SITE, None, partial(_parse_site, parser))


def _parse_site(parser: AttrParser) -> Site:
    def parse_position() -> tuple[int, int]:
        line = parse_count(parser)
        parser.parse_punctuation(":")
        return line, parse_count(parser)

    file = parse_text(parser)
    parser.parse_punctuation(":")
    start = parse_position()
    end = parse_position() if parser.parse_optional_keyword("to") else (0, 0)
    return Site(file, *start, *end, parse_site(parser) if parser.parse_optional_keyword("from") else None)


def print_access(printer: Printer, access: Access, offset: int, print_scalar: Callable[[int], None]) -> None:
    """Print an access. `print_scalar(n)` prints the n-th of its run-time scalars."""
    if access.is_static:
        before, after = _text_around_offset(access)
        printer.print_string(f"{before}{offset}{after}")
    else:
        _print_access(printer, access, offset, print_scalar)


@lru_cache(maxsize=4096)
def _text_around_offset(access: Access) -> tuple[str, str]:
    before, _, after = printed(lambda printer: _print_access(printer, access, 0, printer.print_int)).partition("0 |")
    return before, f" |{after}"


def _print_access(printer: Printer, access: Access, offset: int, print_scalar: Callable[[int], None]) -> None:
    first_slot = access.scalar_count - len(access.slots)
    printer.print_string(f"{access.dtype.short}[{f'p{access.partition} + ' if access.on_chip else ''}{offset} |")
    for dim, pair in enumerate(access.dims):
        for side, number in enumerate(pair):
            printer.print_string(":" if side else ", " if dim else " ")
            if (dim, side) in access.slots:
                print_scalar(first_slot + access.slots.index((dim, side)))
            else:
                printer.print_int(number)
    printer.print_string(f"] skew {access.skew}" if access.skew else "]")
    if access.dynamic is not None:
        printer.print_string(f" + {access.dynamic.kind}")
        if first_slot:
            printer.print_string(" ")
            print_scalar(0)
        printer.print_string(f" * {access.dynamic.step}")


def parse_access(parser: AttrParser, memory: Memory, parse_scalar: Callable[[], Any]) -> tuple[Access, int, list[Any]]:
    """Parse an access. Returns it, its offset, and the result of `parse_scalar` for each run-time scalar."""
    return _memoized(parser, _STATIC_ACCESS, memory, partial(_parse_access, parser, memory, parse_scalar))


def _parse_access(parser: AttrParser, memory: Memory, parse_scalar: Callable[[], Any]) -> tuple[Access, int, list[Any]]:
    dtype, partition = parse_dtype(parser), 0
    parser.parse_punctuation("[")
    if memory in ON_CHIP:
        partition = parse_numbered(parser, "p")
        parser.parse_punctuation("+")
    offset = parser.parse_integer(allow_boolean=False)
    parser.parse_punctuation("|")
    dims: list[tuple[int, int]] = []
    slots: list[tuple[int, int]] = []
    scalars = []

    def parse_entry(side: int) -> int:
        position, number = parser.pos, parser.parse_optional_integer(allow_boolean=False)
        if number is None:
            slots.append((len(dims), side))
            scalars.append(parse_scalar())
            return 1
        if side and number < 1:
            parser.raise_error("a count must be positive", position)
        return number

    while not parser.parse_optional_punctuation("]"):
        if dims:
            parser.parse_punctuation(",")
        step = parse_entry(0)
        parser.parse_punctuation(":")
        dims.append((step, parse_entry(1)))
    skew = parser.parse_integer(allow_boolean=False) if parser.parse_optional_keyword("skew") else 0
    dynamic = None
    if parser.parse_optional_punctuation("+"):
        dynamic = Dynamic(parse_one_of(parser, DYNAMIC_KINDS), 0)
        if not dynamic.has_index_tile:
            scalars.insert(0, parse_scalar())
        parser.parse_punctuation("*")
        dynamic = dynamic._replace(step=parser.parse_integer(allow_boolean=False))
    return Access.of(memory, dtype, tuple(dims), partition, dynamic, tuple(slots), skew), offset, scalars
