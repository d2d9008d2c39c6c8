"""Lets a server ask a client of the stateless era, to which no request may be sent.

The client's request is answered with `input_required` while the call stays under way here. Its
retry brings the answers and joins that call, so nothing runs twice.
"""

import asyncio
import os
from collections.abc import Awaitable

import msgspec
from msgspec import Raw

from clawspan_common.mcp import jsonrpc
from clawspan_common.mcp.jsonrpc import Json, Message, RpcError

#: How long a call waits for the client to come back with its answers.
PARKED_SECONDS = 600.0
MAX_PARKED = 256
_STATE_PREFIX = "clawspan-round-"


class _Retry(msgspec.Struct, rename="camel"):
    request_state: str | None = None
    input_responses: dict[str, Raw] | None = None


class Round:
    """One call, through all the client's requests that belong to it."""

    def __init__(self, work: Awaitable[Json]) -> None:
        self.task = asyncio.ensure_future(work)
        self.task.add_done_callback(self._ended)
        self.expiry: asyncio.TimerHandle | None = None
        self._questions: dict[str, tuple[Json, asyncio.Future[Raw]]] = {}
        self._news = asyncio.Event()

    async def ask(self, method: str, params: object) -> Raw:
        key, answer = os.urandom(4).hex(), asyncio.Future[Raw]()
        self._questions[key] = {"method": method, "params": params}, answer
        self._news.set()
        try:
            return await answer
        finally:
            self._questions.pop(key, None)

    def take(self, answers: dict[str, Raw]) -> None:
        for key, answer in answers.items():
            if (asked := self._questions.pop(key, None)) and not asked[1].done():
                asked[1].set_result(answer)

    async def questions(self) -> Json:
        """Waits for some. There are none if the call has ended."""
        while not self._questions and not self.task.done():
            self._news.clear()
            await self._news.wait()
        return {key: question for key, (question, _) in self._questions.items()}

    def _ended(self, task: asyncio.Future[Json]) -> None:
        if not task.cancelled():
            task.exception()  # The client may never come back for it.
            self._news.set()
            return
        for _, answer in self._questions.values():
            if not answer.done():
                answer.set_exception(RpcError(jsonrpc.INTERNAL_ERROR, "The client gave up."))
        self._questions.clear()
        self._news.set()


class Rounds:
    def __init__(self) -> None:
        #: Those for which a request of the client is waiting.
        self.open: list[Round] = []
        self._parked: dict[str, Round] = {}

    def resumed(self, message: Message) -> Round | None:
        """The call that `message` carries on, if it is a retry."""
        retry = message.params_as(_Retry)
        if not (retry.request_state or "").startswith(_STATE_PREFIX):
            return None
        if not (found := self._parked.pop(retry.request_state or "", None)):
            problem = "That call is no longer waiting for input. It was not run again."
            raise RpcError(jsonrpc.INVALID_PARAMS, problem)
        assert found.expiry
        found.expiry.cancel()
        found.take(retry.input_responses or {})
        return found

    async def outcome(self, current: Round) -> Json:
        """The call's result, or the questions that it is waiting on."""
        self.open.append(current)
        try:
            questions = await current.questions()
        except asyncio.CancelledError:
            current.task.cancel()
            raise
        finally:
            self.open.remove(current)
        if not questions:
            return current.task.result()
        if len(self._parked) >= MAX_PARKED:
            self._drop(next(iter(self._parked)))
        state = _STATE_PREFIX + os.urandom(16).hex()
        self._parked[state] = current
        current.expiry = asyncio.get_running_loop().call_later(PARKED_SECONDS, self._drop, state)
        return {"resultType": "input_required", "inputRequests": questions, "requestState": state}

    async def close(self) -> None:
        calls = [parked.task for parked in self._parked.values()]
        for state in list(self._parked):
            self._drop(state)
        await asyncio.gather(*calls, return_exceptions=True)

    def _drop(self, state: str) -> None:
        dropped = self._parked.pop(state)
        assert dropped.expiry
        dropped.expiry.cancel()
        dropped.task.cancel()
