"""Short ways to ask the verification passes about a few lines of kernel."""

import nki.isa as nisa
import nki.language as nl
import pytest
from xdsl.context import Context

from nki_compiler.diagnostics import collecting
from nki_compiler.passes.verify.pipeline import VERIFY_PASSES
from nki_compiler.target.devices import device_named
from nki_compiler.target.dtypes import dtype_named
from nki_compiler.target.limits import Limits
from nki_compiler.tracer import trace


def _allocator(memory):
    return lambda *shape, t="f32", **more: nl.ndarray(shape, dtype_named(t).name, memory, **more)


sb, ps, hbm, private = map(_allocator, (nl.sbuf, nl.psum, nl.shared_hbm, nl.private_hbm))


def scalar(t="i32"):
    return nisa.scalar_load(sb(1, 1, t=t))


def rows(count=4, width=8, t="f32", index=None):
    """Rows of a tensor in HBM that an index tile chooses."""
    index = sb(count, 1, t="u32") if index is None else index
    return hbm(512, width, t=t).ap([[width, count], [1, width]], vector_offset=index)


def traced(kernel, *args, target="trn2", lnc=1):
    result = trace(kernel, args, {}, device=device_named(target), lnc=lnc, limits=Limits())
    if result.failure:
        raise result.failure.exception
    return result.module


def judged(module):
    with collecting() as found:
        for verifier in VERIFY_PASSES:
            verifier().apply(Context(), module)
    return found


def verdict(body, *values, **launch):
    """The diagnostics of a kernel that runs `body(*values)` and returns some tensor."""

    def kernel():
        body(*values)
        result = hbm(1, 1)
        nisa.dma_copy(result, sb(1, 1))
        return result

    with collecting() as found:
        module = traced(kernel, **launch)
    return found + judged(module)


def codes(body, *values, **launch):
    return [diagnostic.code for diagnostic in verdict(body, *values, **launch)]


def rule(code, body, wrong, right, says="", **launch):
    """A rule by its edge: `body(wrong)` gives this code and no other, and `body(right)` gives none."""
    return pytest.param(code, body, wrong, right, says, launch, id=f"{code}-line{body.__code__.co_firstlineno}")


def rules(*cases):
    """The test of some rules."""

    @pytest.mark.parametrize(("code", "body", "wrong", "right", "says", "launch"), cases)
    def test(code, body, wrong, right, says, launch):
        found = verdict(body, wrong, **launch)
        assert [diagnostic.code for diagnostic in found] == [code], found
        assert says in f"{found[0].message} {found[0].notes} {found[0].help}"
        assert verdict(body, right, **launch) == []

    return test
