"""Work that must reach its end although whoever asked for it has gone."""

import asyncio
from collections.abc import Coroutine
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from clawspan_common.errors import ClawspanError
from clawspan_oauth.logins.book import Subject
from clawspan_oauth.logins.state import Grant

if TYPE_CHECKING:
    from clawspan_oauth.provider.steps import Provider

Result = TypeVar("Result")


class Errands:
    """A provider may rotate a token at any moment of a request, so none is ever abandoned."""

    def __init__(self) -> None:
        self.running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        task = asyncio.create_task(work)
        self.running.add(task)
        task.add_done_callback(self._ended)
        return task

    async def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        task = self.start(work)
        await asyncio.wait([task])
        return task.result()

    async def finish(self) -> None:
        while self.running:
            await asyncio.wait(self.running)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self.running.discard(task)
        if not task.cancelled():
            task.exception()  # Nobody may be left to fetch it, which asyncio would log.


async def provider_of(subject: Subject) -> "Provider":
    """The SDK takes most of a second to import, which must stall neither calls nor leases."""
    steps = await asyncio.to_thread(import_module, "clawspan_oauth.provider.steps")
    provider: Provider = steps.Provider(subject)
    return provider


async def revoke(subject: Subject, grant: Grant) -> bool | ClawspanError:
    """False if the provider offers no revocation. A failure is returned: it undoes nothing."""
    if not grant.authorization_server.get("revocation_endpoint"):
        return False
    try:
        return await (await provider_of(subject)).revoke(grant)
    except ClawspanError as error:
        return error
