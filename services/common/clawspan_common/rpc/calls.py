"""The calls in flight that may be cut short: when their token is revoked, or at a drain."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from clawspan_common.errors import ClawspanError, Unauthenticated

Result = TypeVar("Result")

RECHECK_SECONDS = 1.0


class Call:
    def __init__(self, token: str, read_only: bool) -> None:
        self.token, self.read_only = token, read_only
        self._error: ClawspanError | None = None
        self._waiting: asyncio.Timeout | None = None

    async def unless_cut(self, work: Callable[[], Awaitable[Result]]) -> Result:
        if self._error:
            raise self._error
        try:
            async with asyncio.timeout(None) as self._waiting:
                return await work()
        except TimeoutError as timeout:
            raise self._error or timeout from None
        finally:
            self._waiting = None

    def cut(self, error: ClawspanError) -> None:
        if not self._error:
            self._error = error
            if self._waiting:
                self._waiting.reschedule(0)


class OpenCalls:
    def __init__(self, identify: Callable[[str], Awaitable[object]]) -> None:
        self._identify = identify
        self._calls: set[Call] = set()
        self._rechecking: asyncio.Task[None] | None = None

    @contextmanager
    def open(self, token: str, *, read_only: bool) -> Iterator[Call]:
        call = Call(token, read_only)
        self._calls.add(call)
        if token and (not self._rechecking or self._rechecking.done()):
            self._rechecking = asyncio.create_task(self._recheck_tokens())
        try:
            yield call
        finally:
            self._calls.discard(call)

    def cut_read_only(self, error: ClawspanError) -> None:
        for call in self._calls:
            if call.read_only:
                call.cut(error)

    def close(self) -> None:
        if self._rechecking:
            self._rechecking.cancel()

    async def _recheck_tokens(self) -> None:
        while True:
            await asyncio.sleep(RECHECK_SECONDS)
            if not (tokens := {call.token for call in self._calls if call.token}):
                return
            await asyncio.gather(*map(self._recheck, tokens))

    async def _recheck(self, token: str) -> None:
        try:
            await self._identify(token)
        except Unauthenticated as error:
            for call in self._calls:
                if call.token == token:
                    call.cut(error)
        except ClawspanError:
            pass  # An outage of the oauth service must not end everybody's streams.
