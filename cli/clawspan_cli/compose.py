"""The one module that knows the services: it decides which run here and where the rest are."""

from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager

from clawspan_common.rpc.endpoints import Endpoint, configured_endpoint
from clawspan_common.rpc.peers import Peers
from clawspan_common.rpc.service import Context, Service
from clawspan_common.store import open_store


def _make(name: str, context: Context) -> Service:
    if name == "bridge":
        from clawspan_bridge.service import BridgeService

        return BridgeService(context)
    if name == "registry":
        from clawspan_registry.service import RegistryService

        return RegistryService(context)
    if name == "oauth":
        from clawspan_oauth.service import OAuthService

        return OAuthService(context)
    from clawspan_web.service import WebService

    return WebService(context)


@asynccontextmanager
async def composed(
    hosted: Collection[str] = (), nearby: Callable[[str], Endpoint | None] = lambda _: None
) -> AsyncIterator[Context]:
    """A `hosted` service runs here. Another is where the settings or `nearby` say, else here."""

    def locate(name: str) -> Service | Endpoint:
        elsewhere = None if name in hosted else configured_endpoint(name) or nearby(name)
        return elsewhere or _make(name, context)

    context = Context(open_store(), Peers(locate))
    try:
        yield context
    finally:
        await context.peers.close()
        await context.store.close()
