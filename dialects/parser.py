"""xDSL's parser, made safe for text that users have edited."""

import re

from xdsl.context import Context
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span

_STRING = r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"'
_UP_TO_A_BAD_STRING = re.compile(rf'(?:[^"/]++|//[^\n]*+|/|{_STRING})*+')


def new_parser(context: Context, text: str, name: str) -> Parser:
    """Raises ParseError for a malformed string, which xDSL's lexer takes exponential time to refuse."""
    match = _UP_TO_A_BAD_STRING.match(text)
    if match is not None and (start := match.end()) < len(text):
        message = "this string is not closed on its line, or has an unknown escape"
        raise ParseError(Span(start, start + 1, Input(text, name)), message)
    return Parser(context, text, name)
