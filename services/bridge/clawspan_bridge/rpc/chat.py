"""`BridgeService`."""

import os
from collections.abc import AsyncIterator
from typing import Any

from clawspan.v1 import bridge_pb2 as pb
from clawspan_bridge.chat import actions, attachments, conversations, messages, permissions, sending
from clawspan_bridge.chat.outgoing import File
from clawspan_bridge.core import Bridge
from clawspan_bridge.events.entry import APPROVAL_TYPES, MESSAGE, now_ms
from clawspan_bridge.events.queue import Filter, Page, Queue, checked_role
from clawspan_bridge.records import patiently
from clawspan_bridge.rpc import shapes
from clawspan_bridge.view import View
from clawspan_common.errors import InvalidArgument
from clawspan_common.rpc.access import Caller, Scope, requires

WATCH_BATCH = 200


def _bounded(name: str, value: int, default: int, most: int) -> int:
    if not 0 <= value <= most:
        raise InvalidArgument(f"{name} is {value}, and must be between 1 and {most}.")
    return value or default


def _filter(wanted: pb.EventFilter) -> Filter:
    if unknown := set(wanted.types) - {MESSAGE, *APPROVAL_TYPES}:
        raise InvalidArgument(f"{min(unknown)!r} is none of {(MESSAGE, *APPROVAL_TYPES)}.")
    return Filter(
        "",
        wanted.session_key,
        frozenset(wanted.types),
        checked_role(wanted.role),
        wanted.channel.lower(),
    )


def _fields(page: Page) -> dict[str, Any]:
    return {
        "events": [shapes.event(*found) for found in page.events],
        "next_cursor": page.next_cursor,
        "gap": page.gap,
        "unavailable": page.unavailable,
    }


def _target(
    request: pb.ReactToMessageRequest | pb.EditMessageRequest | pb.DeleteMessageRequest,
) -> actions.Target:
    return actions.Target(request.session_key, request.message_id, os.urandom(16).hex())


class ChatServicer:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge

    def _view(self, request: Any, caller: Caller) -> View:
        admin = getattr(request, "all_approvals", False)
        return View(self._bridge, caller, request.selection, admin=admin)

    async def _queue(self, view: View, after: int) -> tuple[Queue, int]:
        if after < 0:
            raise InvalidArgument("after_cursor cannot be negative. Zero means now.")
        await patiently(self._bridge.feed.start)
        return (
            (Queue(view), after) if after else (Queue(view, now_ms()), await self._bridge.present())
        )

    @requires(Scope.READ)
    async def ListConversations(
        self, request: pb.ListConversationsRequest, caller: Caller
    ) -> pb.ListConversationsResponse:
        limit = _bounded("limit", request.limit, 50, 500)
        query = conversations.Query(limit, request.search, request.channel, "", request.page_token)
        async with self._view(request, caller) as view:
            found = await conversations.listing(view, query)
        return pb.ListConversationsResponse(
            conversations=map(shapes.conversation, found["conversations"]),
            next_page_token=found.get("next_page_token", ""),
            unavailable=shapes.outages(found),
        )

    @requires(Scope.READ)
    async def GetConversation(
        self, request: pb.GetConversationRequest, caller: Caller
    ) -> pb.GetConversationResponse:
        async with self._view(request, caller) as view:
            found = await conversations.get(view, request.session_key)
        return pb.GetConversationResponse(conversation=shapes.conversation(found))

    @requires(Scope.READ)
    async def ReadMessages(
        self, request: pb.ReadMessagesRequest, caller: Caller
    ) -> pb.ReadMessagesResponse:
        limit = _bounded("limit", request.limit, 20, 200)
        async with self._view(request, caller) as view:
            found = await messages.read(view, request.session_key, limit, request.before)
        return pb.ReadMessagesResponse(
            gateway=found["gateway"],
            messages=map(shapes.message, found["messages"]),
            next_before=found.get("next_before", ""),
        )

    @requires(Scope.READ)
    async def SearchMessages(
        self, request: pb.SearchMessagesRequest, caller: Caller
    ) -> pb.SearchMessagesResponse:
        limit = _bounded("limit", request.limit, 10, messages.MAX_MATCHES)
        async with self._view(request, caller) as view:
            found = await messages.search(view, request.query, limit, request.session_key)
        return pb.SearchMessagesResponse(
            matches=map(shapes.match, found["matches"]),
            truncated=found["truncated"],
            unavailable=shapes.outages(found),
        )

    @requires(Scope.READ)
    async def FetchAttachments(
        self, request: pb.FetchAttachmentsRequest, caller: Caller
    ) -> pb.FetchAttachmentsResponse:
        async with self._view(request, caller) as view:
            found = await attachments.fetch(view, request.session_key, request.message_id)
        return pb.FetchAttachmentsResponse(message=shapes.message(found["message"]))

    @requires(Scope.READ)
    async def DownloadAttachment(
        self, request: pb.DownloadAttachmentRequest, caller: Caller
    ) -> pb.DownloadAttachmentResponse:
        async with self._view(request, caller) as view:
            file = await attachments.download(
                view, request.session_key, request.message_id, request.index
            )
        return pb.DownloadAttachmentResponse(file=pb.File(**file._asdict()))

    @requires(Scope.SEND)
    async def SendMessage(
        self, request: pb.SendMessageRequest, caller: Caller
    ) -> pb.SendMessageResponse:
        files = [File(file.name, file.content_type, file.data) for file in request.attachments]
        key = f"given {request.idempotency_key or os.urandom(16).hex()}"
        draft = sending.Draft(request.session_key, request.text, key, "", request.reply_to, files)
        async with self._view(request, caller) as view:
            sent = await sending.send(view, draft)
        return pb.SendMessageResponse(
            gateway=sent["gateway"],
            channel=sent["result"].get("channel", ""),
            message_ids=[
                str(r.get("messageId", "")) for r in sent.get("results", [sent["result"]])
            ],
        )

    @requires(Scope.SEND)
    async def ReactToMessage(
        self, request: pb.ReactToMessageRequest, caller: Caller
    ) -> pb.ReactToMessageResponse:
        async with self._view(request, caller) as view:
            await actions.react(view, _target(request), request.emoji, remove=request.remove)
        return pb.ReactToMessageResponse()

    @requires(Scope.SEND)
    async def EditMessage(
        self, request: pb.EditMessageRequest, caller: Caller
    ) -> pb.EditMessageResponse:
        async with self._view(request, caller) as view:
            await actions.edit(view, _target(request), request.text)
        return pb.EditMessageResponse()

    @requires(Scope.SEND)
    async def DeleteMessage(
        self, request: pb.DeleteMessageRequest, caller: Caller
    ) -> pb.DeleteMessageResponse:
        async with self._view(request, caller) as view:
            await actions.delete(view, _target(request))
        return pb.DeleteMessageResponse()

    @requires(Scope.READ)
    async def PollEvents(
        self, request: pb.PollEventsRequest, caller: Caller
    ) -> pb.PollEventsResponse:
        limit = _bounded("limit", request.limit, 20, 200)
        wait = _bounded("wait_ms", request.wait_ms, 0, 300_000) / 1000
        async with self._view(request, caller) as view:
            queue, after = await self._queue(view, request.after_cursor)
            page = await queue.poll(after, _filter(request.filter), limit, wait)
        return pb.PollEventsResponse(**_fields(page))

    @requires(Scope.READ)
    async def WatchEvents(
        self, request: pb.WatchEventsRequest, caller: Caller
    ) -> AsyncIterator[pb.WatchEventsResponse]:
        wanted = _filter(request.filter)
        async with self._view(request, caller) as view:
            queue, after = await self._queue(view, request.after_cursor)
            async for page in queue.watch(after, wanted, WATCH_BATCH):
                yield pb.WatchEventsResponse(**_fields(page))

    @requires(Scope.READ)
    async def ListApprovals(
        self, request: pb.ListApprovalsRequest, caller: Caller
    ) -> pb.ListApprovalsResponse:
        async with self._view(request, caller) as view:
            found = await permissions.list_open(view)
        return pb.ListApprovalsResponse(
            approvals=map(shapes.approval, found["approvals"]), unavailable=shapes.outages(found)
        )

    @requires(Scope.APPROVE)
    async def ResolveApproval(
        self, request: pb.ResolveApprovalRequest, caller: Caller
    ) -> pb.ResolveApprovalResponse:
        async with self._view(request, caller) as view:
            await permissions.respond(view, request.kind, request.id, request.decision)
        return pb.ResolveApprovalResponse()
