"""A replica that refreshes once, and stops itself (SIGSTOP) at a chosen step of doing so.

Usage: python -m tests.faults.oauth_holder STEP URL REJECTED_TOKEN
"""

import asyncio
import os
import signal
import sys
from types import SimpleNamespace

from clawspan_common.errors import ClawspanError
from clawspan_oauth.logins.book import Book
from clawspan_oauth.logins.refresher import Refresher
from clawspan_oauth.provider import deadlines
from clawspan_oauth.provider.steps import Provider
from tests.oauth.replicas import Replicas

#: In place of 30 s and 15 s, here and in the tests, which have to wait them out.
SHORT_DEADLINES = {"REQUEST": 4.0, "SEND": 2.0}
#: The method before which each step stops. The test stops a holder at the provider by itself.
STEPS = {
    "leased": (Refresher, "_mark"),
    "marked": (Provider, "renew"),
    "answered": (Book, "settle"),
}


def stop_before(owner, name):
    method = getattr(owner, name)

    async def stopping(*arguments, **options):
        os.kill(os.getpid(), signal.SIGSTOP)
        return await method(*arguments, **options)

    setattr(owner, name, stopping)


async def refresh(url, rejected):
    async with Replicas() as replicas:
        login = await replicas.login(SimpleNamespace(mcp_url=url))
        try:
            print(await login.token(rejected))
        except ClawspanError as error:
            print(error.reason)


if __name__ == "__main__":
    step, url, rejected = sys.argv[1:]
    vars(deadlines).update(SHORT_DEADLINES)
    if step in STEPS:
        stop_before(*STEPS[step])
    asyncio.run(refresh(url, rejected))
