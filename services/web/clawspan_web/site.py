"""What the parts of the web service share, and how they act for a user."""

import asyncio
import os
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from clawspan.v1.bridge_gateways_pb2 import GatewaySelection
from clawspan.v1.origin_pb2 import Origin
from clawspan_common.errors import Unauthenticated, Unavailable
from clawspan_common.origin import here
from clawspan_common.rpc.access import LOCAL, Caller
from clawspan_common.rpc.peers import Peers
from clawspan_common.settings import secret_setting
from clawspan_web.addresses import Addresses
from clawspan_web.seal import Seal
from clawspan_web.signouts import SignOuts

INVITATION_SECONDS = 10 * 60.0


class Owner:
    """The person who ran `clawspan ui`, and who signs in with a link instead of a token."""

    def __init__(self, origin: Origin, wake: Callable[[], Awaitable[None]]) -> None:
        """`wake` starts the local daemon if it has stopped."""
        self.origin, self.wake = origin, wake
        self._invitations: dict[str, float] = {}

    def invite(self) -> str:
        """The code is in the fragment, which neither a log nor a link preview sees."""
        code = secrets.token_urlsafe(24)
        self._invitations[code] = time.time() + INVITATION_SECONDS
        return f"/signin#{code}"

    def redeem(self, code: str) -> bool:
        return self._invitations.pop(code, 0) > time.time()


@dataclass(frozen=True)
class User:
    site: "Site"
    caller: Caller
    #: Empty for the owner, who acts as this process does.
    token: str = field(repr=False)

    def client(self, contract: ModuleType, service: str = "") -> Any:
        return self.site.peers.client(contract, service=service, token=self.token)


class Site:
    def __init__(self, peers: Peers, addresses: Addresses, owner: Owner | None) -> None:
        self.peers, self.addresses, self.owner = peers, addresses, owner
        self._origin = owner.origin if owner else here()
        shared = "" if owner else secret_setting("TOKEN")
        self.seal = Seal(shared.encode() or os.urandom(32))
        self.signed_out = SignOuts(peers if shared else None)
        #: Set when the process is stopping, which ends the streams that would last for ever.
        self.stopping = asyncio.Event()

    def origin(self, service: str = "registry") -> Origin | None:
        return self._origin if self.peers.is_local(service) else None

    def gateways(self, *names: str) -> GatewaySelection:
        return GatewaySelection(names=names, origin=self.origin("bridge"))

    async def wake(self) -> None:
        if self.owner:
            await self.owner.wake()

    async def holder_of(self, token: str) -> User:
        if not token or not (token.isascii() and token.isprintable()):
            raise Unauthenticated("This needs a token. Make one with `clawspan token create`.")
        try:
            caller = await self.peers.authenticator.identify(token)
        except Unavailable:
            if not self.owner:
                raise
            await self.wake()
            caller = await self.peers.authenticator.identify(token)
        return User(self, caller, token)

    def as_owner(self) -> User:
        """The services decide what this process may do, so nothing is ruled out here."""
        return User(self, LOCAL, "")
