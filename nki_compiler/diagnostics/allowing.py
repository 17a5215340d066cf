"""The `allow` option, which turns the errors of chosen device rules into warnings."""

from __future__ import annotations

import os
from collections.abc import Iterable


def allowed_codes(names: str | Iterable[str]) -> frozenset[str]:
    """Parse codes, which may be joined by commas. Raises ValueError for one that cannot be allowed.

    The code of a warning is accepted, so that a project's settings stay valid when a rule's severity is lowered.
    """
    words = [names] if isinstance(names, str) else names
    codes = [code for word in words for code in str(word).replace(",", " ").split()]
    for code in codes:
        _check(code)
    return frozenset(codes)


def allowed_by_environment() -> frozenset[str]:
    """The codes in `NKIC_ALLOW`."""
    try:
        return allowed_codes(os.environ.get("NKIC_ALLOW", ""))
    except ValueError as error:
        raise ValueError(f"NKIC_ALLOW: {error}") from None


def _check(code: str) -> None:
    from difflib import get_close_matches

    from nki_compiler.diagnostics.catalogue import entries

    known = entries()
    if code not in known:
        close = get_close_matches(code, known, n=1)
        hint = f"did you mean `{close[0]}`?" if close else "`nkic explain` lists the codes"
        raise ValueError(f"cannot allow `{code}`, because there is no such code; {hint}")
    entry = known[code]
    if entry.severity == "error" and not entry.allow:
        cause = "nkic has no defined result for a kernel with this error"
        if entry.stage != "compile":
            cause = "it is not a rule that the compiler checks"
        raise ValueError(f"cannot allow `{code}`, because {cause}; see `nkic explain {code}`")
