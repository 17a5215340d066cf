"""Statements for the sequencers, and the two device loops."""

from operator import add, mul, sub

from fuzz.views import any_scalar, count, transferred
from fuzz.writer import HBM, MAX_TRIPS, SBUF, Scalar

OPERATORS = {"+": add, "-": sub, "*": mul}
LITERALS = {"int32": (0, 1, -1, 2, 3, 7, 100_003, 2**31 - 1, -(2**31)), "int64": (0, 1, -1, 5, 2**32, 3**39, -(2**63))}


def _element(w, dtype):
    return transferred(w, 1, 1, (dtype,), HBM if dtype == "int64" else w.pick(SBUF, SBUF, HBM), moving=w.chance(0.1))


def _scalar(w, dtype):
    if dtype == "int32":
        return any_scalar(w)
    if not w.scalars(dtype):
        load(w, dtype)
    return w.pick(*w.scalars(dtype))


def load(w, dtype=None):
    dtype = dtype or w.pick("int32", "int32", "int64")
    source = _element(w, dtype)
    if dtype == "int64" and w.chance(0.5):
        tile = w.allocate(1, 1, dtype).name
        w.call("dma_copy", dst=tile, src=source)
        source = tile
    w.scopes[-1].scalars.append(Scalar(w.assign("k", f"nisa.scalar_load({source})"), dtype))


def arithmetic(w):
    dtype = w.pick("int32", "int32", "int64")
    first, symbol, literal = _scalar(w, dtype), w.pick(*OPERATORS), w.pick(*LITERALS[dtype])
    second = _scalar(w, dtype) if w.chance(0.5) else Scalar(f"({literal})", dtype, (literal, literal))
    first, second = w.pick((first, second), (second, first))
    text, bounds = f"{first.name} {symbol} {second.name}", None
    if dtype == "int32" and w.chance(0.2):
        text = f"-({text}) {w.pick('//', '%')} {w.pick(1, 2, 4, 7, -3)}"
    elif first.bounds and second.bounds:
        corners = [OPERATORS[symbol](a, b) for a in first.bounds for b in second.bounds]
        bounds = (min(corners), max(corners)) if max(map(abs, corners)) < 1000 else None
    w.scopes[-1].scalars.append(Scalar(w.assign("k", text), dtype, bounds))


def store(w):
    """Store a scalar. Sometimes it depends on a load of the same element, which makes a loop-carried dependence."""
    dtype = w.pick("int32", "int32", "int64")
    value, element = _scalar(w, dtype).name, _element(w, dtype)
    carried = f"nisa.scalar_load({element}) * 3 + " if w.chance(0.5) else ""
    w.emit(f"nisa.scalar_store({element}, {carried}{value})")


def register(w):
    kind = w.pick("move", "load", "store") if w.registers() and w.chance(0.7) else "new"
    if kind == "new":
        w.scopes[-1].registers.append(w.assign("r", f"nisa.register_alloc({w.between(0, MAX_TRIPS)})"))
    elif kind == "move":
        w.emit(f"nisa.register_move({w.pick(*w.registers())}, {w.pick(w.between(0, MAX_TRIPS), *w.registers())})")
    elif kind == "load":
        w.emit(f"nisa.register_load({w.pick(*w.registers())}, {count(w)})")
    else:
        w.emit(f"nisa.register_store({_element(w, 'int32')}, {w.pick(*w.registers())})")


def register_pressure(w):
    """Keep more scalars live than a sequencer has registers, by summing them all at the end of the scope."""
    if w.counts["many"] or w.chance(0.5):
        return
    dtype = w.pick("int32", "int64", "int64")
    seed, size = _scalar(w, dtype).name, w.between(60, 70) if dtype == "int32" else w.between(29, 36)
    many = w.assign("many", f"[{seed}]")
    w.emit(f"for n in range({size}):")
    w.emit(
        f"    {many}.append({many}[-1] * {many}[n // 2] + 3)" if w.chance(0.2) else f"    {many}.append({many}[-1] * 3)"
    )
    w.scopes[-1].scalars += [Scalar(f"{many}[{w.between(0, size)}]", dtype) for _ in range(4)]
    w.scopes[-1].epilogue.append(f"nisa.scalar_store({w.table(1, 1, dtype).name}, sum(reversed({many})))")


def _bound(w):
    """A loop bound that is the same on both cores and has known bounds."""
    known = [scalar for scalar in w.scalars("int32") if scalar.bounds and max(map(abs, scalar.bounds)) <= 4]
    if known and w.chance(0.5):
        return w.pick(*known)
    if w.chance(0.3):
        value = w.between(0, MAX_TRIPS)
        return Scalar(str(value), bounds=(value, value))
    return Scalar(w.assign("k", f"nisa.scalar_load({count(w)})"), bounds=(0, MAX_TRIPS))


def for_loop(w, write_body):
    variable, step = w.name("i"), w.pick(1, 1, 1, 2)
    by_register = w.registers() and w.chance(0.3)
    lower = _bound(w) if not by_register and w.chance(0.2) else Scalar("0", bounds=(0, 0))
    upper = Scalar(w.pick(*w.registers()), bounds=(0, MAX_TRIPS)) if by_register else _bound(w)
    with w.loop_body(variable) as body:
        if not by_register:
            bounds = lower.bounds[0], max(lower.bounds[0], upper.bounds[1] - 1)
            w.scopes[-1].scalars.append(Scalar(variable, bounds=bounds))
        write_body()
        w.close_scope()
    w.emit(f"nl.fori_loop({lower.name}, {upper.name}, {body}, step={step})")


def while_loop(w, write_body):
    left, condition = w.allocate(1, 1, "int32").name, w.assign("r", "nisa.register_alloc()")
    w.call("dma_copy", dst=left, src=count(w))
    w.emit(f"nisa.register_load({condition}, {left})")
    variable = w.name("r")
    with w.loop_body(variable) as body:
        write_body()
        w.close_scope()
        if w.chance(0.5):
            w.call("tensor_scalar", dst=left, data=left, op0="nl.subtract", operand0=1.0)
        else:
            w.emit(f"nisa.scalar_store({left}, nisa.scalar_load({left}) - 1)")
        following = variable if w.chance(0.6) else w.assign("r", "nisa.register_alloc()")
        w.emit(f"nisa.register_load({following}, {left})")
        w.emit(f"return {following}")
    w.emit(f"nl.while_loop({condition}, {body})")


STATEMENTS = {load: 3, arithmetic: 5, store: 4, register: 3, register_pressure: 1}
LOOPS = {for_loop: 3, while_loop: 1}
