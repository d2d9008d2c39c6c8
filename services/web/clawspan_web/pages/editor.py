"""The editor of the `mcp` section: Save, and Save & Publish."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from clawspan.v1 import registry_publish_pb2
from clawspan.v1.registry_pb2 import SetConfigRequest
from clawspan.v1.registry_publish_pb2 import Publication, PublishRequest
from clawspan_common.errors import ClawspanError, Conflict, InvalidArgument
from clawspan_web.bodies import http_status
from clawspan_web.pages.inventory import SECTION, editor_part, inventory_parts, registry_of
from clawspan_web.pages.places import line_of
from clawspan_web.pages.signin import HOME, Nothing
from clawspan_web.rendering import render_part
from clawspan_web.routing import Reply, action, json_response
from clawspan_web.site import User

if TYPE_CHECKING:
    from clawspan.v1.registry_publish_pb2_grpc import PublishServiceAsyncStub

CONFLICT = (
    "The section was changed elsewhere after you opened it, so nothing was saved. Your text is "
    "still here: copy what you need, then choose Discard to load the current one."
)


class Edit(msgspec.Struct):
    text: str
    revision: str
    publish: str = ""

    def __post_init__(self) -> None:
        if not self.revision:  # To the registry, none means that it may overwrite.
            raise InvalidArgument("The edit names no revision. Reload the page.")


class Fault(NamedTuple):
    #: From 1; zero where the fault has no place.
    line: int
    path: str
    message: str


def faults_of(error: ClawspanError, text: str) -> list[Fault]:
    if isinstance(error, Conflict):
        return [Fault(0, "", CONFLICT)]
    if "line" in error.details:
        return [Fault(int(error.details["line"]), "", error.message)]
    listed = json.loads(error.details.get("issues", "[]"))
    faults = [Fault(line_of(text, i["path"]), i["path"], i["message"]) for i in listed]
    return faults or [Fault(0, "", error.message)]


async def save(_: Request, user: User, edit: Edit) -> Reply | Response:
    request = SetConfigRequest(
        origin=user.site.origin(), path=SECTION, value_json=edit.text, revision=edit.revision
    )
    try:
        saved = (await registry_of(user).SetConfig(request)).saved
    except (InvalidArgument, Conflict) as error:
        refusal = render_part("editor", "refused", faults_of(error, edit.text))
        return json_response(Reply(swap={"outcome": refusal}), http_status(error))
    published = await _publish(user) if edit.publish else None
    outcome = {"outcome": render_part("editor", "accepted", saved, published)}
    return Reply(swap=await inventory_parts(user) | await editor_part(user) | outcome)


async def _publish(user: User) -> list[Publication]:
    """A failure is part of the report, since the save before it went through."""
    publisher: PublishServiceAsyncStub = user.client(registry_publish_pb2)
    request = PublishRequest(origin=user.site.origin(), selection=user.site.gateways())
    try:
        return list((await publisher.Publish(request)).gateways)
    except ClawspanError as error:
        return [Publication(error=error.message)]


async def discard(_: Request, user: User, _fields: Nothing) -> Reply:
    outcome = {"outcome": render_part("editor", "no_outcome")}
    return Reply(swap=await inventory_parts(user) | await editor_part(user) | outcome)


routes = [action(f"{HOME}/save", Edit, save), action(f"{HOME}/discard", Nothing, discard)]
