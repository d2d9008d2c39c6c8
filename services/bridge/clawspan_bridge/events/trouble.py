"""Why events do not flow although the Gateway is connected, so that this never reads as quiet."""

import logging
import time
from collections.abc import Callable

from clawspan_bridge.records import STORE_PATIENCE, soon_over
from clawspan_common.errors import ClawspanError

log = logging.getLogger(__name__)


class Trouble:
    """The failures of a loop that keeps trying."""

    def __init__(self, on_change: Callable[[], None] = lambda: None) -> None:
        #: What callers are told. A failure that may soon be over gets its time first.
        self.error: ClawspanError | None = None
        self.on_change = on_change
        self._began: float | None = None

    @property
    def failing(self) -> bool:
        return self._began is not None

    def note(self, failure: Exception, what: str) -> None:
        known = failure if isinstance(failure, ClawspanError) else None
        if self._began is None:
            self._began = time.monotonic()
            log.warning("%s are held up: %s", what, failure, exc_info=not known and failure)
        if self.error or (soon_over(failure) and time.monotonic() - self._began < STORE_PATIENCE):
            return
        cause = known or ClawspanError("`clawspan logs` has the details.")
        self.error = type(cause)(f"Events are held up. {cause.message}", reason=cause.reason)
        self.on_change()

    def clear(self) -> None:
        self._began = None
        if self.error:
            self.error = None
            self.on_change()
