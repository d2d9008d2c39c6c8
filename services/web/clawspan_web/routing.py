"""The kinds of route. Each needs sign-in unless its name says that it is public."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any, TypedDict, TypeVar
from urllib.parse import urlencode

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from clawspan_common.errors import ClawspanError, InvalidArgument, Unauthenticated
from clawspan_web import cookies
from clawspan_web.bodies import http_status, read_body
from clawspan_web.rendering import render_page
from clawspan_web.site import User
from clawspan_web.streaming import disconnected

#: Room for the `mcp` section of 10,000 servers. Before sign-in, a token or a ticket needs little.
MAX_ACTION_BYTES = 8 << 20
MAX_ANONYMOUS_BYTES = 16 << 10

Fields = TypeVar("Fields")
Result = TypeVar("Result")


class Reply(TypedDict, total=False):
    """What an action asks of the page's script."""

    #: Elements by id, each with the HTML that takes its place.
    swap: dict[str, str]
    #: The same, but only for an element in which the user has not typed.
    refresh: dict[str, str]
    #: New entries of a live list.
    add: list[str]
    notice: str
    go: str


def page(path: str, show: Callable[[Request, User], Awaitable[Response]]) -> Route:
    """A GET, which must change nothing and start nothing."""

    async def endpoint(request: Request) -> Response:
        user = request.state.user = await cookies.user_of(request)
        return await show(request, user)

    return Route(path, endpoint)


def action(
    path: str, shape: type[Fields], act: Callable[[Request, User, Fields], Awaitable[Any]]
) -> Route:
    """A POST of JSON in that `shape`, answered with JSON."""

    async def endpoint(request: Request) -> Response:
        user = await cookies.user_of(request)
        result = await act(request, user, await read_fields(request, shape, MAX_ACTION_BYTES))
        return result if isinstance(result, Response) else json_response(result)

    return Route(path, endpoint, methods=["POST"])


def public(path: str, endpoint: Callable[[Request], Awaitable[Response]], method: str) -> Route:
    return Route(path, endpoint, methods=[method])


async def read_fields(
    request: Request, shape: type[Fields], limit: int = MAX_ANONYMOUS_BYTES
) -> Fields:
    # Another site's form cannot send this type, and its script must first ask, in vain.
    if request.headers.get("content-type") != "application/json":
        raise InvalidArgument("Send the header Content-Type: application/json.")
    try:
        body = await read_body(request.scope, request.receive, limit)
        return msgspec.json.decode(body, type=shape)
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"The request is malformed: {error}. Reload the page.") from None


def json_response(document: object, status: int = 200) -> Response:
    return Response(json.dumps(document), status, media_type="application/json")


async def while_connected(request: Request, work: Awaitable[Result]) -> Result:
    """Cancel `work` if the browser gives up on it."""
    task, left = asyncio.ensure_future(work), asyncio.create_task(disconnected(request.receive))
    try:
        await asyncio.wait([task, left], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ClientDisconnect
        return task.result()
    finally:
        task.cancel()
        left.cancel()


async def report_failure(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, ClawspanError):
        status, message = http_status(error), error.message
    elif isinstance(error, HTTPException):
        status, message, headers = error.status_code, f"{error.detail}.", error.headers
    else:
        status, message = 500, "The web service failed. Its log has the details."
    if request.method == "POST" or "text/event-stream" in request.headers.get("accept", ""):
        return json_response({"error": message}, status)
    if isinstance(error, cookies.Unproven):
        return render_page("prove")
    if isinstance(error, Unauthenticated):
        url = request.url.remove_query_params(cookies.PROOF_PARAMETER)
        wanted = url.path + f"?{url.query}" * bool(url.query)
        return RedirectResponse(f"/signin?{urlencode({'next': wanted})}", 303)
    user = getattr(request.state, "user", None)
    template = "failure" if user else "message"
    values = {"user": user, "path": request.url.path, "message": message}
    return render_page(template, status, headers, heading="This page cannot be shown", **values)
