"""The throttle of the Tensor engine, which runs at its full clock only while it is kept busy."""

from __future__ import annotations

from nki_compiler.target.costs import Cost, Parameters

_FIRST_WINDOW = 1.25
"""The length of the first window after a pause, in windows.

The device's windows run freely, so work starts anywhere in one. This is the mean wait for the end of a busy one.
"""


class Throttle:
    """Chooses the clock for each window of time from the activity in the window before. It starts out throttled."""

    def __init__(self, table: Parameters) -> None:
        self._window_ns, self._threshold = table.activity_window_ns, table.activity_threshold
        self._start = self._end = -self._window_ns
        self._activity_ns = 0.0
        self._is_throttled = True

    def admit(self, cost: Cost, now: float) -> Cost:
        """Count an instruction that starts at `now`, and return its cost at the present clock."""
        if now >= self._end + self._window_ns:
            self._start, self._end = now, now + _FIRST_WINDOW * self._window_ns
            self._is_throttled, self._activity_ns = True, 0.0
        elif now >= self._end:
            self._is_throttled = self._activity_ns < self._threshold * (self._end - self._start)
            self._start, self._end, self._activity_ns = self._end, self._end + self._window_ns, 0.0
        self._activity_ns += cost.activity_ns
        cost = cost.throttled if self._is_throttled and cost.throttled else cost
        if cost.issue_ns > self._window_ns:  # The windows that it spans are no pause.
            self._end = max(self._end, now + cost.issue_ns)
        return cost
