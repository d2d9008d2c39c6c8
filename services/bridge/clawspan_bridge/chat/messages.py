"""Reading, searching and finding the messages of a transcript."""

from collections import defaultdict
from collections.abc import Callable

from clawspan_bridge import transcript
from clawspan_bridge.chat.conversations import Place, locate
from clawspan_bridge.gateway import history
from clawspan_bridge.gateway.sessions import list_sessions
from clawspan_bridge.transcript import History
from clawspan_bridge.view import Gateway, View
from clawspan_common.errors import InvalidArgument, NotFound, PermissionDenied
from clawspan_common.mcp.jsonrpc import Json

#: The Gateway's own limits.
MAX_SEARCH_KEYS, MAX_MATCHES = 200, 25
_MATCH_FIELDS = ("sessionKey", "messageId", "role", "timestamp", "snippet", "score")


def message_not_found(message_id: str) -> NotFound:
    return NotFound(
        f"message not found: {message_id}. Read the conversation for its messages' ids.",
        reason="UNKNOWN_MESSAGE",
    )


async def read(
    view: View, session_key: str, limit: int, before: str = "", gateway: str = ""
) -> Json:
    place = await locate(view, session_key, gateway)
    if before:
        messages = await _older(place, before, limit)
    else:
        messages = await stored_tail(place, limit)
    result: Json = {"gateway": place.gateway.name, "messages": place.allowed(messages)}
    if messages and transcript.meta_of(messages[0]).get("seq", 2) > 1:
        result["next_before"] = transcript.id_of(messages[0])
    return result


async def stored_tail(place: Place, limit: int) -> list[Json]:
    """The newest messages as stored: unlike the history, with their media's paths."""
    params = {"key": place.row.key, "limit": limit}
    return (await place.connection.call_as(History, "sessions.get", params)).messages


async def _older(place: Place, before: str, limit: int) -> list[Json]:
    """A first page can begin with a message that the history hides, such as `NO_REPLY`."""
    if (older := await _shown_before(place, before, limit)) is not None:
        return older
    stored = await stored_tail(place, history.MAX_PAGE)
    ids = list(map(transcript.id_of, stored))
    if before not in ids:
        raise message_not_found(before)
    for message in reversed(stored[: ids.index(before)]):
        if (older := await _shown_before(place, transcript.id_of(message), limit)) is not None:
            return [*older, message][-limit:]
    return []


async def _shown_before(place: Place, before: str, limit: int) -> list[Json] | None:
    """The Gateway gives a window around a message, which unlike an offset does not shift."""
    for window in (2 * limit + 1, history.MAX_PAGE):
        params = {"messageId": before, "limit": window}
        page = await history.page(place.connection, place.row.key, params)
        ids = list(map(transcript.id_of, page.messages))
        if before not in ids:
            return None
        older = page.messages[: ids.index(before)]
        if older or transcript.meta_of(page.messages[0]).get("seq", 1) <= 1:
            break
    return older[-limit:]


async def newest(place: Place, matches: Callable[[Json], bool], since: int = 0) -> Json | None:
    """Page back through the history for a message, as far as the Gateway's time `since`."""
    params: Json = {"limit": 50}
    while True:
        page = await history.page(place.connection, place.row.key, params)
        if found := next(filter(matches, reversed(page.messages)), None):
            return found
        too_old = page.messages and transcript.written_at(page.messages[0]) < since
        if too_old or not (page.has_more and page.next_offset):
            return None
        params |= {"limit": history.MAX_PAGE, "offset": page.next_offset}


async def search(
    view: View, query: str, limit: int, session_key: str = "", gateway: str = ""
) -> Json:
    if not query.strip():
        raise InvalidArgument("The query is empty. Give one or more whole words.")
    only: list[str] | None = None
    if session_key:
        place = await locate(view, session_key, gateway)
        if not view.policy.allows_all_of(place.row):
            raise PermissionDenied(
                f"{session_key} gathers several channels, and a search cannot keep to this "
                "client's. Read it with messages_read."
            )
        gateway, only = place.gateway.name, [place.row.key]

    async def answers(candidate: Gateway) -> list[Json]:
        connection, keys = await candidate.connection(), only
        if keys is None and view.policy.restricted:
            rows, _ = await list_sessions(connection)
            keys = [key for key, row in rows.items() if view.policy.allows_all_of(row)]
        asked = ({"query": query, "limit": limit} | scope for scope in _scopes(keys))
        return [await connection.call("sessions.search", each) for each in asked]

    found, unavailable = await view.on_each(answers, gateway)
    matches: list[Json] = [
        {"gateway": name} | {field: match[field] for field in _MATCH_FIELDS if field in match}
        for name, parts in found.items()
        for part in parts
        for match in part["results"]
    ]
    matches.sort(key=lambda match: -match.get("score", 0))
    cut = len(matches) > limit or any(p.get("truncated") for ps in found.values() for p in ps)
    result: Json = {"matches": matches[:limit], "truncated": cut}
    return result | ({"unavailable": unavailable} if unavailable else {})


def _scopes(keys: list[str] | None) -> list[Json]:
    """Without a `scope` only the default agent is searched, and a list may name only one agent."""
    if keys is None:
        return [{"scope": {}}]
    by_agent = defaultdict(list)
    for key in keys:
        by_agent[tuple(key.split(":")[:2])].append(key)
    return [
        {"sessionKeys": group[start : start + MAX_SEARCH_KEYS]}
        for group in by_agent.values()
        for start in range(0, len(group), MAX_SEARCH_KEYS)
    ]
