"""How times are written in reports."""


def duration(time_ns: float) -> str:
    """A time in the unit that suits it."""
    scale, unit = next(((s, u) for s, u in ((1e9, "s"), (1e6, "ms"), (1e3, "µs")) if time_ns >= s), (1, "ns"))
    return f"{time_ns / scale:.4g} {unit}"
