"""Rules of random numbers and generator state."""

from nki_compiler.passes.analysis.engines import engine_for
from nki_compiler.passes.verify.rules.call import Call, Finding, Findings, Rule
from nki_compiler.target.devices import ENGINE_NAMES, GENERATOR_WORDS
from nki_compiler.target.dtypes import FLOAT32


def rand2(call: Call) -> Findings:
    lowest, highest = call.option("min"), call.option("max")
    if lowest is not None and highest is not None and not lowest < highest:
        yield Finding("option-value", f"`min` must be below `max`, but they are {lowest} and {highest}")


def dropout(call: Call) -> Findings:
    data, chance = call["data"], call.get("prob")
    yield from call.same_dtype(call["dst"], data)
    if chance and data.dtype.is_integer and chance.dtype is not FLOAT32:
        yield Finding("operand-dtype", f"{chance} is {chance.dtype}, but must be float32 for {data.dtype} data")


def set_rng_seed(call: Call) -> Findings:
    seed = call["src_seeds"]
    if seed.access.size != 1:
        yield Finding("operand-shape", f"{seed} has shape {seed.shape}, but must be 1x1")


def generator_state(call: Call) -> Findings:
    engine = engine_for(call.form, call.device)
    if engine in GENERATOR_WORDS:
        yield from call.free_size(call.tiles[0], GENERATOR_WORDS[engine], f"the state of a {ENGINE_NAMES[engine]} lane")


RULES: dict[str, Rule] = {
    "rand2": rand2,
    "dropout": dropout,
    "set_rng_seed": set_rng_seed,
    "rand_set_state": generator_state,
    "rand_get_state": generator_state,
}
