"""How times and engines are written in reports."""

from nki_compiler.target.devices import ENGINES

ENGINE_TITLES = {engine: engine.title() for engine in ENGINES} | {"gpsimd": "GpSimd", "dma": "DMA"}


def duration(time_ns: float) -> str:
    """A time in the unit that suits it."""
    scale, unit = next(((s, u) for s, u in ((1e9, "s"), (1e6, "ms"), (1e3, "µs")) if time_ns >= s), (1, "ns"))
    return f"{time_ns / scale:.4g} {unit}"
