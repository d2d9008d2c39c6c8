"""Listing conversations, and finding the Gateway that holds one."""

import base64
import heapq
from collections import Counter
from itertools import islice
from typing import NamedTuple

import msgspec

from clawspan_bridge.events import marks
from clawspan_bridge.gateway.connection import Connection
from clawspan_bridge.policy import Policy
from clawspan_bridge.transcript import Described, Listing, Row
from clawspan_bridge.view import Gateway, View
from clawspan_common.errors import InvalidArgument, NotFound, Unavailable
from clawspan_common.mcp.jsonrpc import Json, encode

#: Rows are fetched this many at a time once a first page has not had enough matches.
SCAN_PAGE = 1000
EXTRAS = {"includeDerivedTitles": True, "includeLastMessage": True}


class Place(NamedTuple):
    """A session that the caller may use, as its Gateway describes it just now."""

    gateway: Gateway
    connection: Connection
    row: Row
    policy: Policy

    @property
    def label(self) -> str:
        return f"{self.gateway.name}/{self.row.key}"

    def route(self) -> Json:
        if not (route := self.row.route()):
            raise not_found(self.row.key)
        return route

    def allowed(self, messages: list[Json]) -> list[Json]:
        """In a session that gathers channels, only those known to be of an allowed one."""
        found = zip(messages, self.row.channels_of(messages), strict=True)
        return [message for message, channel in found if self.policy.allows(self.row.key, channel)]


class Query(NamedTuple):
    limit: int = 50
    search: str = ""
    channel: str = ""
    gateway: str = ""
    page_token: str = ""
    titles: bool = True
    previews: bool = True


def not_found(session_key: str) -> NotFound:
    return NotFound(
        f"conversation not found: {session_key}. List the conversations for their keys.",
        reason="UNKNOWN_CONVERSATION",
    )


async def locate(
    view: View,
    session_key: str,
    gateway: str = "",
    extras: Json | None = None,
    *,
    anywhere: bool = False,
) -> Place:
    """A session outside the client's allow-lists reads as unknown, unless `anywhere`."""

    async def describe(candidate: Gateway) -> Place | None:
        connection = await candidate.connection()
        params = {"key": session_key, **(extras or {})}
        try:
            row = (await connection.call_as(Described, "sessions.describe", params)).session
        except InvalidArgument:  # The key names an agent that this Gateway lacks.
            return None
        allowed = row and (anywhere or view.policy.allows(row.key, row.channel_name()))
        return Place(candidate, connection, row, view.policy) if row and allowed else None

    if not session_key.strip():
        raise InvalidArgument("The session key is empty. List the conversations for their keys.")
    found, outages = await view.on_each(describe, gateway)
    places = [place for place in found.values() if place]
    if len(places) > 1:
        names = ", ".join(place.gateway.name for place in places)
        raise InvalidArgument(
            f"{session_key} exists on several Gateways ({names}). Say which with `gateway`.",
            reason="AMBIGUOUS_SESSION",
        )
    for outage in outages:
        if not places or await _may_hold(view, outage["gateway"], places[0].row.key):
            raise Unavailable(
                f"{session_key} may be on {outage['gateway']}; if you mean another Gateway, say "
                f"which with `gateway`. {outage['problem']}",
                reason="AMBIGUOUS_SESSION",
            )
    if not places:
        raise not_found(session_key)
    return places[0]


async def _may_hold(view: View, name: str, session_key: str) -> bool:
    """Whether a Gateway that cannot be asked had this session when last seen, or was never seen."""
    (gateway,) = view.chosen(name)
    known = await view.bridge.log.marks(gateway.log) if gateway.readable else {}
    return marks.SYNCED not in known or marks.SESSION + session_key in known


def _shown(view: View, row: Row, gateway: str) -> Json | None:
    if not view.policy.allows_all_of(row):  # Either may quote a message of another channel.
        row = msgspec.structs.replace(row, derived_title=None, last_message_preview=None)
    return row.conversation(gateway)


async def get(view: View, session_key: str, gateway: str = "") -> Json:
    place = await locate(view, session_key, gateway, EXTRAS)
    if not (conversation := _shown(view, place.row, place.gateway.name)):
        raise not_found(session_key)
    return conversation


async def listing(view: View, query: Query) -> Json:
    """A page token holds, for each Gateway, the offset of its next match."""
    offsets = _offsets(query.page_token)

    async def matches(gateway: Gateway) -> list[tuple[int, Json]]:
        offset = offsets.get(gateway.name, 0)
        return [] if offset < 0 else await _matches(view, gateway, query, offset)

    found, unavailable = await view.on_each(matches, query.gateway)
    streams = ([conversation for _, conversation in rows] for rows in found.values())
    page = list(islice(heapq.merge(*streams, key=lambda c: -(c["updatedAt"] or 0)), query.limit))
    taken = Counter(conversation["gateway"] for conversation in page)
    ahead = {n: rows[taken[n]][0] if taken[n] < len(rows) else -1 for n, rows in found.items()}
    result: Json = {"conversations": page}
    if max(ahead.values()) >= 0:
        result["next_page_token"] = base64.urlsafe_b64encode(encode(offsets | ahead)).decode()
    return result | ({"unavailable": unavailable} if unavailable else {})


async def _matches(
    view: View, gateway: Gateway, query: Query, offset: int
) -> list[tuple[int, Json]]:
    """One more than the limit, if there are that many, each with its offset."""
    connection, channel = await gateway.connection(), query.channel.strip().lower()
    params: Json = {
        "limit": query.limit + 10,
        "search": query.search or None,
        "includeDerivedTitles": query.titles,
        "includeLastMessage": query.previews,
    }
    found: dict[str, tuple[int, Json]] = {}
    while True:
        page = await connection.call_as(Listing, "sessions.list", params | {"offset": offset})
        for position, row in enumerate(page.sessions, offset):
            conversation = _shown(view, row, gateway.name)
            wanted = conversation and channel in ("", conversation["channel"])
            if conversation and wanted and view.policy.allows(row.key, conversation["channel"]):
                found.setdefault(row.key, (position, conversation))
        if len(found) > query.limit or not page.has_more or not page.sessions:
            return list(found.values())[: query.limit + 1]
        offset += len(page.sessions)
        params["limit"] = SCAN_PAGE


def _offsets(token: str) -> dict[str, int]:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(token) or b"{}", type=dict[str, int])
    except ValueError:
        raise InvalidArgument("That is not a page token. Leave it out to start again.") from None
