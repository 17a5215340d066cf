"""Random numbers, and the state of each engine's generator."""

from nki_compiler.dialects.nki import DropoutOp, Rand2Op, RandGetStateOp, RandSetStateOp, RngOp, SetRngSeedOp
from nki_compiler.tracer.emission.emit import emit
from nki_compiler.tracer.emission.ordering import NkiInstruction
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values import enums


def rng(dst: NkiTensor, engine: enums.engine = enums.engine.vector, name: str | None = None) -> NkiInstruction:
    """Fill an integer tile with random bits."""
    return emit(RngOp, name, dst=dst, engine=engine)


def rand2(dst: NkiTensor, min: NkiTensor | float, max: NkiTensor | float, name: str | None = None) -> NkiInstruction:
    """Fill with uniform values from `min` to `max`. Needs trn3."""
    return emit(Rand2Op, name, dst=dst, min=min, max=max)


def dropout(dst: NkiTensor, data: NkiTensor, prob: NkiTensor | float, name: str | None = None) -> NkiInstruction:
    """Copy, and zero each element with the probability `prob`. The others are not scaled."""
    return emit(DropoutOp, name, dst=dst, data=data, prob=prob)


def set_rng_seed(src_seeds: NkiTensor, name: str | None = None) -> NkiInstruction:
    """Seed the Vector engine's generator from a 1x1 tile."""
    return emit(SetRngSeedOp, name, src_seeds=src_seeds)


def rand_set_state(
    src_seeds: NkiTensor, engine: enums.engine = enums.engine.gpsimd, name: str | None = None
) -> NkiInstruction:
    """Load the state of an engine's generator, one row a partition."""
    return emit(RandSetStateOp, name, src_seeds=src_seeds, engine=engine)


def rand_get_state(
    dst: NkiTensor, engine: enums.engine = enums.engine.gpsimd, name: str | None = None
) -> NkiInstruction:
    """Store the state of an engine's generator, one row a partition."""
    return emit(RandGetStateOp, name, dst=dst, engine=engine)
