"""Rules of the random number instructions."""

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.engines import engine_for
from nki_compiler.passes.verify.rules.call import Call, Finding, Findings, RuleTable
from nki_compiler.target.devices import ENGINE_NAMES, GENERATOR_WORDS
from nki_compiler.target.dtypes import FLOAT32


def rand2(call: Call) -> Findings:
    lowest, highest = call.option("min"), call.option("max")
    if lowest is not None and highest is not None and not lowest < highest:
        yield Finding("option-value", f"`min` must be below `max`, but they are {lowest} and {highest}")


def dropout(call: Call) -> Findings:
    data, probability = call["data"], call.get("prob")
    yield from call.expect_same_dtype(call["dst"], data)
    if probability and data.dtype.is_integer and probability.dtype is not FLOAT32:
        yield Finding(
            "operand-dtype", f"{probability} is {probability.dtype}, but must be float32 for {data.dtype} data"
        )


def set_rng_seed(call: Call) -> Findings:
    seed = call["src_seeds"]
    if seed.access.size != 1:
        yield Finding("operand-shape", f"{seed} has shape {seed.shape}, but must be 1x1")


def generator_state(call: Call) -> Findings:
    engine = engine_for(call.form, call.device)
    if engine in GENERATOR_WORDS:
        yield from call.expect_free_size(
            call.operands[0], GENERATOR_WORDS[engine], f"the state of a {ENGINE_NAMES[engine]} lane"
        )


RULES: RuleTable = {
    nki.Rand2Op: rand2,
    nki.DropoutOp: dropout,
    nki.SetRngSeedOp: set_rng_seed,
    nki.RandSetStateOp: generator_state,
    nki.RandGetStateOp: generator_state,
}
