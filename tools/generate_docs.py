"""Write the pages of docs/ that the code states: the diagnostics, what each target supports, and the dialects.

python tools/generate_docs.py
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import ndiff
from itertools import groupby
from pathlib import Path

from nki_compiler.diagnostics.catalogue import Entry, entries
from nki_compiler.dialects import nki, traits, trn
from nki_compiler.dialects.base import FormOp
from nki_compiler.dialects.nki.vocabulary import BITS, NUMBERS
from nki_compiler.dialects.schema import REQUIRED, Operand, Signature
from nki_compiler.passes.verify.messages import MEMORY_NAMES, listed
from nki_compiler.target import operators
from nki_compiler.target.devices import DEVICES, ENGINE_NAMES, PSUM_BYTES, Ability

DOCS = Path(__file__).parent.parent / "docs"
NOTICE = "<!-- Written by tools/generate_docs.py. Change the code, and run that again. -->"
STAGES = {
    "compile": "at compile time",
    "run": "at run time",
    "sanitize": "under the sanitizer",
    "call": "from a command or the Python API",
}
TOPICS = {"dma": "DMA", "hbm": "HBM", "ir": "IR", "runtime": "Run time", "trn": "Lowered IR"}


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines)


def spelt(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


def entry_section(entry: Entry) -> Iterator[str]:
    yield f"### {entry.code}"
    yield f"{entry.title}. {'A warning' if entry.severity == 'warning' else 'An error'} {STAGES[entry.stage]}."
    yield f"{entry.reason} {entry.allow_note}".strip()
    if entry.basis:
        yield entry.evidence_note
    yield f"To fix it: {entry.help.removesuffix('.')}."
    if entry.wrong:
        changes = ndiff(entry.wrong.strip().splitlines(), entry.right.strip().splitlines())
        yield "\n".join(["```diff", *(line.rstrip() for line in changes if line[0] != "?"), "```"])


def diagnostics_page() -> Iterator[str]:
    yield "# Diagnostics"
    yield (
        "Every error and warning has a stable code, and `nkic explain CODE` prints its entry. "
        "In each example, the `-` lines cause the diagnostic and the `+` lines fix it."
    )
    yield (
        "One run reports each independent error once, however often its line is unrolled, "
        "and leaves out errors that only follow from another."
    )
    topics = [(topic, list(group)) for topic, group in groupby(entries().values(), lambda entry: entry.topic)]
    yield table(
        ("topic", "codes"),
        (
            (TOPICS.get(topic, topic.capitalize()), ", ".join(f"[{entry.code}](#{entry.code})" for entry in group))
            for topic, group in topics
        ),
    )
    for topic, group in topics:
        yield f"## {TOPICS.get(topic, topic.capitalize())}"
        for entry in group:
            yield from entry_section(entry)


def marks(supported: Iterable[bool]) -> list[str]:
    return ["yes" if value else "no" for value in supported]


def operand_limits(operand: Operand) -> str:
    """What an operand asks beyond being a tile of numbers in SBUF or PSUM."""
    limits = [listed(MEMORY_NAMES[memory] for memory in operand.memories)] * (operand.memories != Operand().memories)
    allowed = operand.dtypes or NUMBERS
    refused = [dtype.short for dtype in NUMBERS if dtype not in allowed]
    if refused:
        limits.append(f"not {listed(refused)}" if len(refused) < 4 else listed(dtype.short for dtype in allowed))
    limits += ["packed dtypes too"] * (allowed == BITS) + ["one value a partition"] * operand.vector
    limits += [f"{operand.rank} dims"] * (operand.rank != Operand().rank) + ["`indirect`"] * operand.indirect
    return ", ".join(limits)


def instruction_row(kind: str, op: type[nki.Instruction]) -> list[str]:
    signature = op.signature()
    engines = ", ".join(ENGINE_NAMES[engine] for engine in signature.engines)
    roles: dict[str, list[str]] = {}
    for role, operand in signature.operands.items():
        roles.setdefault(operand_limits(operand), []).append(f"`{role}`")
    return [
        f"`{kind}`",
        *marks(device.generation >= signature.since for device in DEVICES),
        "DMA" if issubclass(op, nki.DmaInstruction) else engines,
        "<br>".join(f"{', '.join(names)}: {limits}" for limits, names in roles.items() if limits),
    ]


def support_page() -> Iterator[str]:
    names = [device.name for device in DEVICES]
    yield "# What each target supports"
    yield (
        "A kernel is checked against one target: `--target`, else `NEURON_PLATFORM_TARGET_OVERRIDE`, else trn2. "
        "Using a feature that the target lacks is an error, which names the first target that has the feature."
    )
    yield "## Sizes"
    sizes = {
        "other names": [", ".join(device.aliases) for device in DEVICES],
        "cores for one kernel": [device.max_cores for device in DEVICES],
        "usable SBUF, bytes a partition": [f"{device.sbuf_usable_bytes:,}" for device in DEVICES],
        "PSUM, bytes a partition": [f"{PSUM_BYTES:,}"] * len(DEVICES),
        "float32 columns of one matmul": [f"{device.matmul_result_bytes // 4:,}" for device in DEVICES],
        "HBM, GiB": [device.hbm_bytes >> 30 for device in DEVICES],
    }
    yield table(("", *names), ([label, *values] for label, values in sizes.items()))
    yield "## Abilities"
    yield table(("", *names), ([a.value, *marks(a in device.abilities for device in DEVICES)] for a in Ability))
    yield "## Instructions"
    yield (
        "Unless its row says otherwise, an operand is in SBUF or PSUM, and has at most 5 dims after contiguous dims "
        "are merged. A number of dims in a row is such a maximum, and `indirect` means that the operand may be a view "
        "from `NkiTensor.indirect`. Compute engines take no 64-bit or packed dtypes, but a plain DMA takes every dtype."
    )
    yield (
        "A call that names no engine runs on the first one in its row, with two exceptions. GpSimd runs `power`, "
        "`rsqrt` and all-int32 `tensor_tensor` outside PSUM, and Vector runs `nc_transpose` into SBUF."
    )
    rows = [instruction_row(kind, op) for kind, op in sorted(nki.INSTRUCTIONS.items()) if op is not nki.ReturnOp]
    yield table(("instruction", *names, "engines", "operands"), rows)
    yield "`register_alloc` and `register_move` run on every sequencer of every target."
    yield "## Operators"
    classes = {
        "two operands": operators.BINARY,
        "one operand": operators.UNARY,
        "bits, on integers": operators.BITWISE,
        "`tensor_reduce`": operators.REDUCTIONS,
        "activations on Scalar": operators.SCALAR_ACTIVATIONS,
        "activations on GpSimd": operators.GPSIMD_ACTIVATIONS,
        "only as functions, which take several instructions": operators.COMPOSITE,
        "on no engine": operators.NO_INSTRUCTION,
    }
    yield table(("class", "operators of `nki.language`"), ((label, spelt(ops)) for label, ops in classes.items()))


def description(definition: type) -> str:
    return inspect.cleandoc(vars(definition)["__doc__"])


def parameter_rows(signature: Signature) -> Iterator[list[str]]:
    for name in {**signature.operands, **signature.options}:
        takes, default = [], ""
        if operand := signature.operands.get(name):
            tensor = f"{'output' if operand.written else 'input'} tensor"
            takes.append(f"a sequence of {tensor}s" if operand.repeated else f"an {tensor}")
            default = "`None`" * operand.optional
        if option := signature.options.get(name):
            takes.append(option.expected)
            default = "" if option.default is REQUIRED else f"`{option.default!r}`"
        yield [f"`{name}`", ", or ".join(takes), default]


def op_section(op: type) -> Iterator[str]:
    yield f"### {op.name}"
    yield description(op)
    if issubclass(op, FormOp):
        yield f"Class `{op.__name__}`."
        if rows := list(parameter_rows(op.signature())):
            yield table(("parameter", "takes", "default"), rows)
    else:
        parameters = inspect.signature(op).parameters.values()
        listed_names = ", ".join(each.name + "=..." * (each.default is not each.empty) for each in parameters)
        yield f"Constructor: `{op.__name__}({listed_names})`"
    names = {type(trait).__name__ for trait in op.traits} - {"Signature", "Mnemonics", "InstructionEffects"}
    if public := {name for name in names if not name.startswith("_")}:
        yield f"Traits: {spelt(public)}."
    if (mnemonics := op.get_trait(traits.Mnemonics)) and mnemonics.usual:
        yield f"Usual machine instructions: {', '.join(f'`{name}`' for name in mnemonics.usual)}."


def dialects_page() -> Iterator[str]:
    def summaries(definitions: Iterable[type], name: Callable[[type], str]) -> Iterator[tuple[str, str]]:
        for definition in definitions:
            yield f"`{name(definition)}`", " ".join(description(definition).split())

    yield "# Dialect reference"
    yield (
        "The classes are in `nki_compiler.dialects.nki` and `nki_compiler.dialects.trn`. An instruction's constructor "
        "takes its parameters by keyword, and an operator by its name, as in `op='add'`. Every constructor takes an "
        "optional `site`. [The IR](ir.md) explains the syntax, and "
        "[Support](support.md#instructions) has each instruction's engines, memories and dtypes."
    )
    yield "## The nki dialect"
    for op in sorted(nki.NKI.operations, key=lambda op: op.name):
        yield from op_section(op)
    yield "## The trn dialect"
    yield (
        "Each `nki` instruction without a scalar operand or result has a `trn` op with the same name, parameters and "
        "traits, whose tensors are `PlacedOperand`s. The ops below exist only in `trn`."
    )
    for op in sorted(trn.TRN.operations, key=lambda op: op.name):
        if op.name.partition(".")[2] not in trn.data.DATA_INSTRUCTIONS:
            yield from op_section(op)
    yield "## Types and attributes"
    yield table(("name", "holds"), summaries([*nki.NKI.attributes, *trn.TRN.attributes], lambda each: each.name))
    yield "## Traits"
    yield (
        "These are in `nki_compiler.dialects.traits`. `op.has_trait(Trait)` tests whether an op has one, and "
        "`Trait.of(form)` returns a form's trait, or `None`."
    )
    defined = [each for each in vars(traits).values() if inspect.isclass(each) and each is not traits.InstructionTrait]
    ours = [each for each in defined if issubclass(each, traits.InstructionTrait)]
    yield table(("trait", "meaning"), summaries(ours, lambda each: each.__name__))


def pages() -> dict[Path, str]:
    """The text that each generated page should have."""
    made = {"diagnostics.md": diagnostics_page(), "support.md": support_page(), "dialects.md": dialects_page()}
    return {DOCS / name: "\n\n".join((NOTICE, *parts)) + "\n" for name, parts in made.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
