"""MCP's two HTTP transports: Streamable HTTP, and the older one on a single event stream."""

import asyncio
from collections.abc import Coroutine, Mapping
from contextlib import suppress

import httpx

from clawspan_common.errors import ClawspanError, FailedPrecondition, OutcomeUnknown, Unavailable
from clawspan_common.mcp import jsonrpc
from clawspan_registry.upstream.events import EventParser
from clawspan_registry.upstream.http import SESSION_HEADER, HttpClient, is_event_stream, read, site
from clawspan_registry.upstream.launch import Launch
from clawspan_registry.upstream.transport import SESSION_EXPIRED, NotSse, Receiver, Transport

POST = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
GET = {"accept": "text/event-stream"}
#: For what only tidies up: the end of an answered stream, and saying goodbye.
TIDY_SECONDS = 1.0
MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 0.1, 30.0
#: How long a server of unknown transport has to name its endpoint, once its stream is open.
ENDPOINT_SECONDS = 2.0
#: Notifications and answers on their way. Each takes a socket, and a server can ask without end.
MAX_NOTICES = 128
#: After these, the stream of a server's own messages is worth asking for again.
PASSING_STATUSES = (408, 409, 429, 502, 503, 504)
#: The codes with which the SDKs' transports turn a request away, before any tool sees it.
TRANSPORT_CODES = (-32000, -32001, jsonrpc.INVALID_REQUEST)


class _HttpTransport(Transport):
    def __init__(self, launch: Launch, receiver: Receiver) -> None:
        self._launch, self._receiver = launch, receiver
        self._http = HttpClient(launch)
        self._tasks: set[asyncio.Task[None]] = set()
        self._requests: dict[int, asyncio.Task[None]] = {}
        self._notices: set[asyncio.Task[None]] = set()

    def send(self, frame: bytes, request_id: int | None, headers: Mapping[str, str]) -> None:
        if request_id is None and len(self._notices) >= MAX_NOTICES:
            return
        task = self._spawn(self._deliver(frame, request_id, headers))
        if request_id is None:
            self._notices.add(task)
            task.add_done_callback(self._notices.discard)
        else:
            self._requests[request_id] = task
            task.add_done_callback(lambda _: self._requests.pop(request_id))

    def abandon(self, request_id: int) -> None:
        if task := self._requests.get(request_id):
            task.cancel()

    async def settle(self) -> None:
        if self._notices:
            await asyncio.wait(self._notices)

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(TIDY_SECONDS):
                await self.settle()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        with suppress(TimeoutError, ClawspanError):
            async with asyncio.timeout(TIDY_SECONDS):
                await self._leave()
        await self._http.close()

    async def _post(self, frame: bytes, request_id: int | None, headers: Mapping[str, str]) -> None:
        raise NotImplementedError

    async def _leave(self) -> None: ...

    def _spawn(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _deliver(
        self, frame: bytes, request_id: int | None, headers: Mapping[str, str]
    ) -> None:
        try:
            # The connection times its requests, but nobody waits for a notification.
            async with asyncio.timeout(None if request_id else self._launch.request_timeout):
                await self._post(frame, request_id, headers)
        except TimeoutError:
            pass
        except ClawspanError as error:
            if request_id is not None:
                self._receiver.failed(request_id, error)
            if error.reason == SESSION_EXPIRED:
                self._receiver.retire(error)


class StreamableTransport(_HttpTransport):
    kind = "streamable-http"
    _session_headers: Mapping[str, str] = {}

    def listen(self, headers: Mapping[str, str]) -> None:
        self._session_headers = headers
        self._spawn(self._listen())

    async def _post(self, frame: bytes, request_id: int | None, headers: Mapping[str, str]) -> None:
        events = EventParser()
        async with self._http.exchange("POST", self._http.url, POST | dict(headers), frame) as got:
            if not got.is_success:
                return await self._take_refusal(got, request_id)
            if session := got.headers.get(SESSION_HEADER):
                self._http.sessions.setdefault(site(got.url), session)
            if is_event_stream(got):
                await self._take_events(got, events, request_id)
            elif body := await read(got):
                self._receiver.received(body, request_id)
        # A server may end the stream early and let us fetch the rest, which runs nothing again.
        while request_id and self._receiver.awaits(request_id):
            if events.last_id:
                await asyncio.sleep(max(events.retry, MIN_RETRY_SECONDS))
                if is_event_stream(await self._get(events, request_id)):
                    continue
            raise OutcomeUnknown(
                "The server ended its response without an MCP answer. Check its `url` and its log.",
                reason="BROKEN",
            )
        return None

    async def _take_refusal(self, response: httpx.Response, request_id: int | None) -> None:
        body = await read(response)
        if request_id and response.status_code in (400, 404) and _answers(body, request_id):
            return self._receiver.received(body, request_id)
        raise (
            _expired()
            if _is_unknown_session(response, body)
            else await self._http.refusal(response, body)
        )

    async def _take_events(
        self, response: httpx.Response, events: EventParser, about: int | None
    ) -> None:
        try:
            async with asyncio.timeout(None) as limit:
                async for chunk in response.aiter_bytes():
                    for event in events.feed(chunk):
                        if event.kind == b"message":
                            self._receiver.received(event.data, about)
                    if about and not self._receiver.awaits(about) and not limit.when():
                        limit.reschedule(asyncio.get_running_loop().time() + TIDY_SECONDS)
        except TimeoutError:
            pass
        except httpx.TransportError:
            if about and not events.last_id:
                raise

    async def _get(self, events: EventParser, about: int | None) -> httpx.Response:
        """Follow a stream to its end, if the server offers one."""
        resume = {"last-event-id": events.last_id.decode("latin-1")} if events.last_id else {}
        headers = {**GET, **self._session_headers, **resume}
        async with self._http.exchange("GET", self._http.url, headers) as response:
            if is_event_stream(response):
                events.restart()
                await self._take_events(response, events, about)
        return response

    async def _listen(self) -> None:
        """A server may offer no stream. One that did, and refuses now, has ended the session."""
        events, delay, was_open = EventParser(), 0.0, False
        while True:
            delay = min(max(delay * 2 or events.retry, MIN_RETRY_SECONDS), MAX_RETRY_SECONDS)
            with suppress(ClawspanError):
                response = await self._get(events, None)
                if is_event_stream(response):
                    delay, was_open = events.retry, True
                elif response.status_code == 400 and events.last_id:
                    events = EventParser()  # It may only be unable to resume.
                elif was_open and response.status_code in (400, 404) and self._http.sessions:
                    return self._receiver.retire(_expired())
                elif response.status_code not in PASSING_STATUSES:
                    return None
            await asyncio.sleep(max(delay, MIN_RETRY_SECONDS))

    async def _leave(self) -> None:
        if self._http.sessions:
            async with self._http.exchange("DELETE", self._http.url, self._session_headers):
                pass


class SseTransport(_HttpTransport):
    kind = "sse"

    async def open(self) -> None:
        self._endpoint = asyncio.Future[httpx.URL]()
        self._spawn(self._listen())
        await self._endpoint

    async def _listen(self) -> None:
        try:
            async with self._http.exchange("GET", self._http.url, GET) as response:
                if response.status_code in (401, 403):
                    raise await self._http.refusal(response)
                if not is_event_stream(response):
                    raise NotSse(
                        f"The server answered HTTP {response.status_code} without an event "
                        "stream. Check its `url`, or try `--transport streamable-http`."
                    )
                await self._take_events(response)
            if not self._endpoint.done():
                raise NotSse("The server named no endpoint. Try `--transport streamable-http`.")
            raise Unavailable("The server ended its event stream.", reason="BROKEN")
        except ClawspanError as error:
            if self._endpoint.done():
                self._receiver.lost(error)
            else:
                self._endpoint.set_exception(error)

    async def _take_events(self, response: httpx.Response) -> None:
        events, guessed = EventParser(), self._launch.definition.transport_guessed
        with suppress(TimeoutError):
            async with asyncio.timeout(ENDPOINT_SECONDS if guessed else None) as limit:
                async for chunk in response.aiter_bytes():
                    for event in events.feed(chunk):
                        if event.kind == b"message":
                            self._receiver.received(event.data)
                        elif event.kind == b"endpoint" and not self._endpoint.done():
                            self._endpoint.set_result(_endpoint(response.url, event.data))
                            limit.reschedule(None)

    async def _post(self, frame: bytes, request_id: int | None, headers: Mapping[str, str]) -> None:
        endpoint = self._endpoint.result()
        async with self._http.exchange("POST", endpoint, POST | dict(headers), frame) as response:
            body = await read(response)
            if response.status_code == 404:
                raise _expired()
            if not response.is_success:
                raise await self._http.refusal(response, body)


def _endpoint(stream: httpx.URL, named: bytes) -> httpx.URL:
    endpoint = stream.join(named.decode().strip())
    if site(endpoint) != site(stream):
        raise FailedPrecondition("The server wants its messages sent to another origin. We stop.")
    return endpoint


def _answers(body: bytes, request_id: int) -> bool:
    """Whether an HTTP error holds the server's answer, rather than its transport's refusal."""
    with suppress(jsonrpc.RpcError):
        if error := (answer := jsonrpc.parse(body)).error:
            about_session = error.code in TRANSPORT_CODES and "session" in error.message.lower()
            wrong_era = error.code == jsonrpc.UNSUPPORTED_PROTOCOL_VERSION  # It may have no id.
            return wrong_era or (answer.id == request_id and not about_session)
    return False


def _is_unknown_session(response: httpx.Response, body: bytes) -> bool:
    """The specification says 404, but many servers answer an unknown session with 400."""
    status = response.status_code
    unknown = status == 404 or (status == 400 and b"session" in body.lower())
    return unknown and SESSION_HEADER in response.request.headers


def _expired() -> Unavailable:
    return Unavailable(
        "The server has ended the session, and did not take the request. Try again.",
        reason=SESSION_EXPIRED,
    )
