"""Who is calling, and what each RPC demands of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypeVar

from clawspan_common.errors import PermissionDenied

Method = TypeVar("Method", bound=Callable[..., Any])


class Scope(StrEnum):
    READ = "read"
    SEND = "send"
    APPROVE = "approve"
    CALL = "call"
    #: Includes every other scope but `BRIDGE`, which reads the Gateways' own credentials.
    ADMIN = "admin"
    #: What each service needs of the others. `token create` grants none of these.
    BRIDGE = "service:bridge"
    REGISTRY = "service:registry"
    WEB = "service:web"


USER_SCOPES = (Scope.READ, Scope.SEND, Scope.APPROVE, Scope.CALL, Scope.ADMIN)


@dataclass(frozen=True)
class Caller:
    """`gateways` and `servers` are the names that a token is limited to; empty means all."""

    name: str
    scopes: frozenset[Scope]
    gateways: frozenset[str] = frozenset()
    servers: frozenset[str] = frozenset()
    #: In this process or on the owner-only socket: the one case in which an `Origin` counts.
    local: bool = False
    #: What the caller presented, for a service that calls another on their behalf.
    token: str = field(default="", repr=False, compare=False)

    def has(self, scope: Scope) -> bool:
        return scope in self.scopes or (Scope.ADMIN in self.scopes and scope is not Scope.BRIDGE)

    def require(self, *scopes: Scope) -> None:
        """Raise unless the caller has at least one of `scopes`."""
        if not any(map(self.has, scopes)):
            grantable = [scope for scope in scopes if scope in USER_SCOPES]
            wanted = " or ".join(grantable or scopes)
            advice = (
                "Get one that has it with `clawspan token create`."
                if grantable
                else "Only that service's own token and the root token have it."
            )
            raise PermissionDenied(
                f"This needs the scope {wanted}, which the token {self.name!r} lacks. {advice}",
                reason="MISSING_SCOPE",
                scope=wanted,
            )

    def require_unlimited(self) -> None:
        """For what concerns every Gateway and server at once, such as tokens and secrets."""
        if self.gateways or self.servers:
            raise PermissionDenied(
                f"The token {self.name!r} is limited to some Gateways or servers, and this "
                "concerns them all. Use a token without limits.",
                reason="TOKEN_LIMITED",
            )

    def may_use_gateway(self, name: str) -> bool:
        return not self.gateways or name in self.gateways

    def may_use_server(self, name: str) -> bool:
        return not self.servers or name in self.servers


LOCAL = Caller("local", frozenset(Scope), local=True)
ROOT = Caller("root", frozenset(Scope))


def requires(*scopes: Scope) -> Callable[[Method], Method]:
    """Open a servicer's method to callers who have any of `scopes`."""

    def declare(method: Method) -> Method:
        method.scopes = scopes  # type: ignore[attr-defined]
        return method

    return declare


def authorize(method: Callable[..., Any], caller: Caller) -> None:
    """A method that declares no scope is open to nobody."""
    scopes = getattr(method, "scopes", ())
    if not scopes:
        raise PermissionDenied(f"{method.__name__} declares no scope, so nobody may call it.")
    caller.require(*scopes)
