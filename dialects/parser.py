"""xDSL's parser, made safe for text that users have edited, and fast on the repeated lines of unrolled kernels."""

import re
from typing import Any, NamedTuple

from xdsl.context import Context
from xdsl.ir import Attribute, Operation
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span

from nki_compiler.dialects.attributes import NumbersAttr
from nki_compiler.dialects.base import LocatedOp
from nki_compiler.dialects.building import new_op, operands_of

_STRING = r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"'
_UP_TO_A_BAD_STRING = re.compile(rf'(?:[^"/]++|//[^\n]*+|/|{_STRING})*+')

_LINE = re.compile(r"[^\n]*(?=\n\s*(?:[%}]|\w+\.))")
"""The rest of a line, if the next one cannot continue its op."""
_VARIABLE_PARTS = re.compile(r"%([A-Za-z_][\w$.-]*+|\d++)(?:( \w+\[(?:p\d+ \+ )?)(-?\d{1,18})(?= \|))?", re.ASCII)
"""An SSA name and, if an access follows it, the text up to the access's offset and that offset."""


class _Template(NamedTuple):
    """A parsed op, from which those are copied whose lines differ from its line only in SSA names and offsets."""

    op: LocatedOp
    operand_types: list[Attribute]


class _TemplateParser(Parser):
    """Parses each distinct line of the `nki` dialect once. Whatever does not fit a template goes to xDSL's parser."""

    def __init__(self, context: Context, text: str, name: str) -> None:
        super().__init__(context, text, name)
        self._templates: dict[tuple[str | None, ...], _Template] = {}

    def parse_operation(self) -> Operation:
        text = self.lexer.input.content
        line = _LINE.match(text, self.pos)
        if line is None or len(parts := _VARIABLE_PARTS.split(line[0])) == 1:
            return super().parse_operation()
        key, names = (*parts[::4], *parts[2::4]), parts[1::4]
        offsets = tuple(int(offset) for offset in parts[3::4] if offset)
        if (template := self._templates.get(key)) and (copy := self._copy(template, names, offsets)):
            self._resume_from(line.end())
            return copy
        op = super().parse_operation()
        is_whole_line = self.pos >= line.end() and not text[line.end() : self.pos].strip()
        if is_whole_line and isinstance(op, LocatedOp) and self._is_template(op, names, offsets):
            self._templates[key] = _Template(op, [operand.type for operand in operands_of(op)])
        return op

    def _is_template(self, op: LocatedOp, names: list[str], offsets: tuple[int, ...]) -> bool:
        """Whether the variable parts of an op's line are exactly its result, its operands and its offsets."""
        values = [(value,) for value in (*op.results, *operands_of(op))]
        if op.regions or op.attributes or [self.ssa_values.get(name) for name in names] != values:
            return False
        site: Any = op.properties.get("site")
        has_written_site = op.location is getattr(site, "location", None) and op.site.file != self.lexer.input.name
        return has_written_site and len(op.results) <= 1 and op.get("offsets", ()) == offsets

    def _copy(self, template: _Template, names: list[str], offsets: tuple[int, ...]) -> Operation | None:
        """The op of a line that fits a template, or None if its names are undefined, redefined or of other types."""
        model, defined = template.op, self.ssa_values
        results = names[: len(model.results)]
        operands = [defined[name][0] for name in names[len(results) :] if name in defined]
        if [operand.type for operand in operands] != template.operand_types or (results and results[0] in defined):
            return None
        properties = model.properties.copy()
        if offsets:
            properties["offsets"] = NumbersAttr.of(offsets)
        op = new_op(type(model), properties, operands, model.results[0].type if results else None)
        if results:
            self._register_ssa_definition(results[0], op.results, self._current_token.span)
        return op


def new_parser(context: Context, text: str, name: str) -> Parser:
    """Raises ParseError for a malformed string, which xDSL's lexer takes exponential time to refuse."""
    match = _UP_TO_A_BAD_STRING.match(text)
    if match is not None and (start := match.end()) < len(text):
        message = "this string is not closed on its line, or has an unknown escape"
        raise ParseError(Span(start, start + 1, Input(text, name)), message)
    return _TemplateParser(context, text, name)
