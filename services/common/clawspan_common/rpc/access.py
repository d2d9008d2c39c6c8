"""Who is calling, and what each RPC demands of them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeVar

from clawspan_common.errors import PermissionDenied

Method = TypeVar("Method", bound=Callable[..., Any])


class Scope(StrEnum):
    READ = "read"
    SEND = "send"
    APPROVE = "approve"
    CALL = "call"
    #: Includes every other scope.
    ADMIN = "admin"


@dataclass(frozen=True)
class Caller:
    """`gateways` and `servers` are the names that a token is limited to; empty means all."""

    name: str
    scopes: frozenset[Scope]
    gateways: frozenset[str] = frozenset()
    servers: frozenset[str] = frozenset()
    #: In this process or on the owner-only socket: the one case in which an `Origin` counts.
    local: bool = False

    def has(self, scope: Scope) -> bool:
        return scope in self.scopes or Scope.ADMIN in self.scopes

    def require(self, *scopes: Scope) -> None:
        """Raise unless the caller has at least one of `scopes`."""
        if not any(map(self.has, scopes)):
            wanted = " or ".join(scopes)
            raise PermissionDenied(
                f"This needs the scope {wanted}, which the token {self.name!r} lacks. "
                "Get one that has it with `clawspan token create`.",
                reason="MISSING_SCOPE",
                scope=wanted,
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
