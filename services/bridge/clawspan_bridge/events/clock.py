"""Notices that a clock was set back, which makes later messages look older than they are."""

import time

#: A smaller difference may be no more than the time that a reading took to arrive.
NOISE_MS = 1000


class ClockWatch:
    def __init__(self, reading_ms: int = 0) -> None:
        #: Of the clock's readings less the monotonic clock's.
        self._highest = reading_ms - time.monotonic() * 1000

    def set_back(self, reading_ms: int) -> int:
        """By how many milliseconds the clock that reads this now is behind what it read before."""
        origin = reading_ms - time.monotonic() * 1000
        self._highest = max(self._highest, origin)
        behind = round(self._highest - origin)
        return behind if behind > NOISE_MS else 0
