"""`Signature`, the trait in which an instruction declares its operands, options and engines."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from xdsl.traits import OpTrait

from nki_compiler.target.dtypes import DType
from nki_compiler.target.forms import INDEX_SUFFIX, ON_CHIP, Access, Form, Memory
from nki_compiler.target.operators import OPERATORS

REQUIRED: Any = object()


@dataclass(frozen=True)
class Option:
    """A parameter that is not a tensor. `accepts` checks its type; the verifier checks the hardware's rules."""

    accepts: Callable[[Any], bool]
    expected: str
    default: Any = REQUIRED


def _is_int(value: Any) -> bool:
    return type(value) is int


def _is_ints(value: Any) -> bool:
    return isinstance(value, tuple) and all(map(_is_int, value))


def flag(default: bool | None = False) -> Option:
    return Option(lambda value: isinstance(value, bool), "True or False", default)


def integer(default: Any = REQUIRED) -> Option:
    return Option(_is_int, "an int", default)


def number(default: Any = REQUIRED) -> Option:
    return Option(lambda value: isinstance(value, int | float), "a number", default)


def text(default: Any = REQUIRED) -> Option:
    return Option(lambda value: isinstance(value, str), "a string", default)


def integers(default: Any = REQUIRED) -> Option:
    return Option(_is_ints, "a sequence of ints", default)


def numbers(default: Any = REQUIRED) -> Option:
    def accepts(value: Any) -> bool:
        return isinstance(value, tuple) and all(isinstance(item, int | float) for item in value)

    return Option(accepts, "a sequence of numbers", default)


def rows(width: int | None, default: Any = REQUIRED) -> Option:
    """A sequence of sequences of `width` ints, or of any length, such as the [step, count] pairs of a pattern."""

    def accepts(value: Any) -> bool:
        return isinstance(value, tuple) and all(_is_ints(row) and width in (None, len(row)) for row in value)

    return Option(accepts, f"a sequence of sequences of {f'{width} ' if width else ''}ints", default)


def choice(names: Sequence[str], default: Any = REQUIRED) -> Option:
    return Option(lambda value: value in names, f"one of {', '.join(names)}", default)


def operator(default: Any = REQUIRED) -> Option:
    return Option(lambda value: value in OPERATORS, "an operator of nki.language, such as nl.add", default)


def engine(default: str = "unknown") -> Option:
    return choice(("unknown", "tensor", "vector", "scalar", "gpsimd", "dma", "sync"), default)


@dataclass(frozen=True)
class Operand:
    """A tensor parameter, with the hardware constraints that do not depend on the other operands."""

    written: bool = False
    memories: tuple[Memory, ...] = ON_CHIP
    dtypes: Collection[DType] | None = None
    """None stands for every type that the instruction's class takes."""
    rank: int = 5
    """The most dims that the engine walks, the partitions included, once they are merged."""
    optional: bool = False
    repeated: bool = False
    vector: bool = False
    """Whether it holds one value for each partition."""
    paired: bool = False
    """Whether its elements pair up one to one with those of the other paired operands."""
    aligned: bool = True
    """Whether a compute engine needs it to start at a quadrant boundary."""
    indirect: bool = False
    """Whether it may be a view from `NkiTensor.indirect`."""
    read_only_if: str = ""
    """The flag, if there is one, with which an output is only read."""


@dataclass(frozen=True, eq=False)
class Signature(OpTrait):
    """The declaration of an instruction. Its accessors, constructor, assembly and memory effects derive from it.

    A name that is in both `operands` and `options` takes a tile or a constant.
    """

    operands: Mapping[str, Operand] = field(default_factory=dict)
    options: Mapping[str, Option] = field(default_factory=dict)
    engines: tuple[str, ...] = ()
    """The engines that can run it on some device, the usual one first."""
    since: int = 2
    """The first generation that has it."""
    crosses_partitions: bool = False
    """Whether the operands of a compute instruction may differ in their number of partitions."""
    register_patterns: bool = False
    """Whether the steps and counts of its operands may come from registers."""
    state: Callable[[Form], tuple[str, ...]] = lambda form: ()
    """The hidden state that a form reads or writes. Instructions that share some keep their order."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @cached_property
    def all_options(self) -> Mapping[str, Option]:
        """`options`, and `engine` for the passes to fill in where the call has no such parameter."""
        return {**self.options, "engine": self.options.get("engine", engine())}

    def form(self, kind: str, operands: Sequence[tuple[str, Access]], options: Mapping[str, Any]) -> Form:
        """The form with these operands and options, the rest at their defaults. Raises TypeError if it is malformed."""
        roles = tuple(role for role, _ in operands)
        self._check_roles(kind, operands)
        if unknown := options.keys() - self.all_options.keys():
            raise TypeError(f"{kind} has no option {min(unknown)!r}")
        complete = {}
        for name, option in self.all_options.items():
            value = options.get(name, None if name in roles else option.default)
            if name in roles:
                if value is not None:
                    raise TypeError(f"{kind}: {name} is given as a tile and as a constant")
            elif value is REQUIRED:
                raise TypeError(f"{kind} needs {name}")
            elif not (option.accepts(value) or (value is None and option.default is None)):
                tile = " or a tile" if name in self.operands else ""
                raise TypeError(f"{kind}: {name} must be {option.expected}{tile}, not {value!r}")
            complete[name] = value
        outputs = [role for role, each in self.operands.items() if each.written and not complete.get(each.read_only_if)]
        written = tuple(role in outputs for role in roles)
        return Form.of(kind, roles, tuple(access for _, access in operands), written, complete)

    def _check_roles(self, kind: str, operands: Sequence[tuple[str, Access]]) -> None:
        expected = []
        for role, operand in self.operands.items():
            given = [access for name, access in operands if name == role]
            if not given and not (operand.optional or role in self.options):
                raise TypeError(f"{kind} needs the tensor {role}")
            if len(given) > 1 and not operand.repeated:
                raise TypeError(f"{kind} takes one {role}")
            for access in given:
                expected += [role, role + INDEX_SUFFIX] if access.has_index_tile else [role]
        if expected != [role for role, _ in operands]:
            raise TypeError(f"{kind}: expected the operands {', '.join(expected)}, in that order")
        if any(role.endswith(INDEX_SUFFIX) and not access.is_static for role, access in operands):
            raise TypeError(f"{kind}: an index tile cannot have a run-time offset of its own")

    def unusual_options(self, form: Form) -> dict[str, Any]:
        """The options of a form that are not at their defaults."""
        return {
            name: value
            for name, value in form.options.items()
            if name not in form.roles and repr(value) != repr(self.all_options[name].default)
        }

    def check(self, form: Form) -> str | None:
        """Check a form that was not built by `form`, such as a parsed one. Returns the fault, or None."""
        try:
            remade = self.form(form.kind, list(form.operands()), form.options)
        except TypeError as error:
            return str(error)
        return None if remade is form else f"the form does not match the signature of {form.kind}"
