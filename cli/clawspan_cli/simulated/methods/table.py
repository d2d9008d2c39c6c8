"""Finds a method, and checks its scope and params."""

from collections.abc import Callable
from typing import Any, TypeVar

from clawspan_cli.simulated.state import State
from clawspan_cli.simulated.wire import ADMIN, Link, Params, Refusal, parse

Handler = TypeVar("Handler", bound=Callable[[State, Link, Any], object])

METHODS: dict[str, tuple[str, type[Params], Callable[[State, Link, Any], object]]] = {}
#: A handler's result when it will answer later by itself.
LATER = object()


def method(name: str, scope: str) -> Callable[[Handler], Handler]:
    """The annotation of the handler's `params` is the method's schema."""

    def enter(handler: Handler) -> Handler:
        METHODS[name] = scope, handler.__annotations__["params"], handler
        return handler

    return enter


def require(link: Link, scope: str) -> None:
    if not link.may(scope):
        details = {"code": "MISSING_SCOPE", "missingScope": scope, "requiredScopes": [scope]}
        raise Refusal(f"missing scope: {scope}", "FORBIDDEN", details=details)


def call(state: State, link: Link, name: str, params: object) -> object:
    if name not in METHODS:
        require(link, ADMIN)
        raise Refusal(f"unknown method: {name}")
    scope, shape, handler = METHODS[name]
    require(link, scope)
    return handler(state, link, parse(name, params, shape))
