"""A refresh under faults, against `oidc-provider`, which revokes a grant if a token is reused."""

import asyncio
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from clawspan_common.errors import FailedPrecondition
from clawspan_oauth import leases
from clawspan_oauth.provider import deadlines
from tests.faults.oauth_holder import SHORT_DEADLINES
from tests.oauth.replicas import Replicas
from tests.support.oidc import OidcProvider
from tests.support.oidc_site import reply
from tests.support.redis_server import RedisServer
from tests.support.waiting import GUARD, eventually

#: The promise for a holder that dies before its request could have left.
TAKEOVER_SECONDS = 5


@pytest.fixture(scope="module")
def running_provider():
    with OidcProvider() as provider:
        yield provider


@pytest.fixture
def provider(running_provider):
    for record in ("refreshes", "issued", "overrides"):
        getattr(running_provider, record).clear()
    return running_provider


@pytest.fixture
async def replicas():
    async with Replicas() as replicas:
        yield replicas


class Scene:
    """A login whose token `old` the server has rejected, a survivor, and a holder to harm."""

    def __init__(self, provider, survivor, old):
        self.provider, self.survivor, self.old = provider, survivor, old
        self.holder = self.gate = None

    async def stop_holder(self, step):
        """`sent` and `rotated` leave its request at `gate`, before or behind the provider."""
        if step in ("sent", "rotated"):
            self.gate = self.provider.gate(after_rotation=step == "rotated")
        command = [sys.executable, "-m", "tests.faults.oauth_holder", step]
        self.holder = subprocess.Popen(
            [*command, self.provider.mcp_url, self.old],
            cwd=Path(__file__).parents[2],
            stdout=subprocess.PIPE,
            text=True,
        )
        if self.gate:
            await asyncio.to_thread(self.gate.wait)
            self.holder.send_signal(signal.SIGSTOP)
        await eventually(lambda: psutil.Process(self.holder.pid).status() == psutil.STATUS_STOPPED)

    async def wake_holder(self):
        """What its caller gets."""
        self.holder.send_signal(signal.SIGCONT)
        return (await asyncio.to_thread(self.holder.communicate, timeout=GUARD))[0].strip()

    async def new_token(self):
        (token,) = set(await asyncio.gather(*(self.survivor.token(self.old) for _ in range(20))))
        return token

    async def is_alive(self):
        """Whether the stored refresh token is the one that the provider expects."""
        return self.provider.holder(await self.survivor.token(await self.survivor.token()))


@pytest.fixture
def scene_on(replicas, provider, monkeypatch):
    scenes = []

    async def make(store_env, deadline_values=SHORT_DEADLINES):
        for name, value in store_env.items():
            monkeypatch.setenv(name, value)
        for name, value in deadline_values.items():
            monkeypatch.setattr(deadlines, name, value)
        survivor = await replicas.login(provider)
        scenes.append(Scene(provider, survivor, await survivor.log_in()))
        return scenes[-1]

    yield make
    for holder in [scene.holder for scene in scenes if scene.holder]:
        holder.kill()
        holder.wait()


@pytest.fixture
async def scene(scene_on, redis_env):
    return await scene_on(redis_env)


async def test_a_holder_killed_before_its_mark_is_replaced_within_five_seconds(scene_on, store_env):
    scene = await scene_on(store_env, {})
    await scene.stop_holder("leased")
    scene.holder.kill()
    async with asyncio.timeout(TAKEOVER_SECONDS):
        await scene.new_token()
    assert scene.provider.refreshes == [200] and await scene.is_alive()


@pytest.mark.parametrize("step", ["marked", "sent"])
async def test_a_holder_killed_after_its_mark_is_waited_out_and_retried_once(scene, step):
    began = time.monotonic()
    await scene.stop_holder(step)
    scene.holder.kill()
    assert await scene.survivor.token() == scene.old
    await scene.new_token()
    assert time.monotonic() - began > deadlines.REQUEST
    assert scene.provider.refreshes == [200] and await scene.is_alive()


@pytest.mark.parametrize("step", ["rotated", "answered"])
async def test_a_holder_killed_with_the_only_new_tokens_costs_one_retry_and_a_login(scene, step):
    await scene.stop_holder(step)
    scene.holder.kill()
    for _ in range(2):
        with pytest.raises(FailedPrecondition, match="`clawspan login docs`"):
            await scene.new_token()
    assert scene.provider.refreshes == [200, 400]


async def test_a_late_result_commits_although_its_holder_lost_the_lease(scene_on, store_env):
    scene = await scene_on(store_env, {})
    await scene.stop_holder("rotated")
    scene.gate.open()
    waiting = asyncio.create_task(scene.new_token())
    await asyncio.sleep(max(leases.TTL, SHORT_DEADLINES["REQUEST"]) + 0.5)
    assert await scene.wake_holder() == await waiting
    assert scene.provider.refreshes == [200] and await scene.is_alive()


async def test_a_holder_that_wakes_with_invalid_grant_leaves_the_winners_tokens(scene):
    provider = scene.provider
    await scene.stop_holder("sent")
    winner = await scene.new_token()
    # Answered here, since oidc-provider would revoke the winner's tokens at its end too.
    provider.provide = lambda _: reply(400, {"error": "invalid_grant"})
    scene.gate.open()
    await eventually(lambda: provider.refreshes == [200, 400])
    del provider.provide
    assert await scene.wake_holder() == winner
    assert (await scene.survivor.status()).state == "authorized" and await scene.is_alive()


@pytest.mark.parametrize("step", ["leased", "marked"])
async def test_a_holder_that_wakes_with_its_request_unsent_does_not_send_it(scene, step):
    await scene.stop_holder(step)
    winner = await scene.new_token()
    assert await scene.wake_holder() == winner
    assert scene.provider.refreshes == [200] and await scene.is_alive()


async def test_a_logout_stays_although_a_paused_holder_wakes_with_new_tokens(scene):
    await scene.stop_holder("answered")
    scene.provider.overrides["/token/revocation"] = reply(503)
    assert not (await scene.survivor.logout()).revoked
    scene.provider.overrides.clear()
    assert await scene.wake_holder() == "LOGIN_REQUIRED"
    assert (await scene.survivor.status()).state == "unauthenticated"
    assert not any(map(scene.provider.holder, scene.provider.issued))


async def test_a_token_endpoint_that_takes_twenty_seconds_is_asked_once(
    scene_on, redis_env, replicas
):
    scene = await scene_on(redis_env, {})
    other, gate = await replicas.login(scene.provider), scene.provider.gate(after_rotation=True)
    asyncio.get_running_loop().call_later(20, gate.open)
    assert len(set(await asyncio.gather(scene.new_token(), other.token(scene.old)))) == 1
    assert scene.provider.refreshes == [200] and await scene.is_alive()


async def test_tokens_rotated_while_redis_is_away_are_stored_when_it_returns(scene_on):
    with RedisServer(persistent=True) as redis:
        scene = await scene_on({"CLAWSPAN_REDIS_URL": redis.url})
        gate = scene.provider.gate(after_rotation=True)
        asking = asyncio.create_task(scene.new_token())
        await asyncio.to_thread(gate.wait)
        redis.kill()
        gate.open()
        await asyncio.sleep(leases.TTL + 0.5)
        await asyncio.to_thread(redis.start)
        await asyncio.gather(asking, return_exceptions=True)
        assert await scene.new_token() in scene.provider.issued
        assert scene.provider.refreshes == [200] and await scene.is_alive()
