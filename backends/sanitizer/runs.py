"""Runs a program under the sanitizer, so that the diagnostics of a race do not depend on the seed."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from nki_compiler.backends.sanitizer.sanitizer import Sanitizer
from nki_compiler.diagnostics import DeviceError

Result = TypeVar("Result")


def run_in_random_order(
    sanitizer: Sanitizer, run: Callable[[], Result], run_in_default_order: Callable[[], object]
) -> Result:
    """Call `run`, which `sanitizer` observes. If it has a race or fails, diagnose that in the default order.

    After a race the values depend on the order, and so would the findings. `run_in_default_order` must start from a
    copy of the same inputs.
    """

    def diagnose_in_default_order() -> None:
        sanitizer.reports_races = True
        run_in_default_order()

    sanitizer.reports_races = False
    try:
        result = run()
    except DeviceError as error:
        failure = error
    else:
        if sanitizer.has_race:
            diagnose_in_default_order()
        return result
    diagnose_in_default_order()  # a race that was not yet checked may have caused the failure
    raise failure
