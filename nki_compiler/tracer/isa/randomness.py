"""Random numbers, and the state of each engine's generator."""

from nki_compiler.dialects.nki import DropoutOp, Rand2Op, RandGetStateOp, RandSetStateOp, RngOp, SetRngSeedOp
from nki_compiler.tracer.emission.emit import emit
from nki_compiler.tracer.emission.ordering import NkiInstruction
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values import enums


def rng(dst: NkiTensor, engine: enums.engine = enums.engine.vector, name: str | None = None) -> NkiInstruction:
    """Fill `dst` with random bits from the engine's generator.

    - Engines: Vector (default) or GpSimd. GpSimd needs trn2 or later.
    - Memories: SBUF or PSUM. GpSimd cannot access PSUM.
    - Dtypes: any integer dtype of up to 32 bits.
    """
    return emit(RngOp, name, dst=dst, engine=engine)


def rand2(dst: NkiTensor, min: NkiTensor | float, max: NkiTensor | float, name: str | None = None) -> NkiInstruction:
    """Fill `dst` with uniform random values between `min` and `max`, each of which is a constant or a (P, 1) tile.

    - Engines: Vector.
    - Memories: SBUF or PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits. `min` and `max` tiles are float32.
    - Targets: trn3.
    """
    return emit(Rand2Op, name, dst=dst, min=min, max=max)


def dropout(dst: NkiTensor, data: NkiTensor, prob: NkiTensor | float, name: str | None = None) -> NkiInstruction:
    """Copy `data` to `dst`, and set each element to zero with probability `prob`.

    `prob` is a constant or a (P, 1) tile. The remaining elements are not rescaled.

    - Engines: Vector.
    - Memories: SBUF or PSUM.
    - Dtypes: any unpacked dtype of up to 32 bits, the same for `dst` and `data`. A `prob` tile has a float dtype, which
      must be float32 for integer data.
    """
    return emit(DropoutOp, name, dst=dst, data=data, prob=prob)


def set_rng_seed(src_seeds: NkiTensor, name: str | None = None) -> NkiInstruction:
    """Seed the Vector engine's random number generator from the 1x1 tile `src_seeds`.

    - Engines: Vector.
    - Memories: SBUF or PSUM.
    - Dtypes: uint32, int32 or float32.
    """
    return emit(SetRngSeedOp, name, src_seeds=src_seeds)


def rand_set_state(
    src_seeds: NkiTensor, engine: enums.engine = enums.engine.gpsimd, name: str | None = None
) -> NkiInstruction:
    """Load the state of an engine's random number generator from `src_seeds`.

    Each partition holds the state of one lane: 6 words for GpSimd, or 24 for Vector.

    - Engines: GpSimd (default) or Vector. Vector needs trn3.
    - Memories: SBUF.
    - Dtypes: uint32.
    - Targets: trn2, trn3.
    """
    return emit(RandSetStateOp, name, src_seeds=src_seeds, engine=engine)


def rand_get_state(
    dst: NkiTensor, engine: enums.engine = enums.engine.gpsimd, name: str | None = None
) -> NkiInstruction:
    """Save the state of an engine's random number generator to `dst`, for `rand_set_state` to restore.

    Each partition receives the state of one lane: 6 words for GpSimd, or 24 for Vector.

    - Engines: GpSimd (default) or Vector. Vector needs trn3.
    - Memories: SBUF or PSUM. GpSimd cannot access PSUM.
    - Dtypes: uint32.
    - Targets: trn2, trn3.
    """
    return emit(RandGetStateOp, name, dst=dst, engine=engine)
