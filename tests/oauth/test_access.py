import asyncio
import pkgutil
import re
import time
from importlib import import_module
from pathlib import Path

import pytest
from google.protobuf.message_factory import GetMessageClass

import clawspan.v1
from clawspan.v1 import oauth_access_pb2 as pb
from clawspan.v1 import oauth_secrets_pb2, registry_audit_pb2
from clawspan_common.errors import PermissionDenied, Unauthenticated, Unavailable
from clawspan_common.rpc import authenticator
from clawspan_common.rpc.access import USER_SCOPES, Caller, Scope
from clawspan_common.rpc.endpoints import Endpoint
from clawspan_common.rpc.peers import Peers
from clawspan_common.rpc.service import described
from tests.support.machine import ROOT_TOKEN
from tests.support.waiting import GUARD

SERVICE_TOKENS = {
    f"CLAWSPAN_{name.upper()}_TOKEN": name * 8 for name in ("bridge", "registry", "web")
}
KEY = {"CLAWSPAN_SECRET_KEY": "k" * 32}
MODULES = [m.name for m in pkgutil.iter_modules(clawspan.v1.__path__) if m.name.endswith("_pb2")]
CONTRACTS = [
    module
    for module in (import_module(f"clawspan.v1.{name}") for name in MODULES)
    if module.DESCRIPTOR.services_by_name
]


async def create(peers, name, *scopes, token="", replace=False, **limits):
    request = pb.CreateTokenRequest(
        info=pb.TokenInfo(name=name, scopes=scopes, **limits), replace=replace
    )
    return (await peers.client(pb, token=token).CreateToken(request)).token


async def revoke(peers, name):
    await peers.client(pb).RevokeToken(pb.RevokeTokenRequest(name=name))


@pytest.fixture
async def connect():
    """Clients of the services at an address."""
    made = []

    def connect(address, token=ROOT_TOKEN):
        made.append(Peers(lambda service: Endpoint(service, address, token)))
        return made[-1]

    yield connect
    for peers in made:
        await peers.close()


def host_of(contract):
    name = contract.__name__.rpartition(".")[2].partition("_")[0]
    return "bridge" if name == "session" else name


def documented_scopes(contract, rpc):
    """The comment above an RPC in its contract, from `Scope:` on."""
    source = Path(contract.__file__).with_name(Path(contract.DESCRIPTOR.name).name).read_text()
    comment = re.search(rf"((?: *//.*\n)+) *rpc {rpc.name}\(", source)[1]
    return re.split(r"Scopes?:", comment.replace("//", ""))[1]


async def invoke(client, rpc):
    request = GetMessageClass(rpc.input_type)()

    async def requests():
        yield request

    answer = getattr(client, rpc.name)(requests() if rpc.client_streaming else request)
    return await (anext(answer) if rpc.server_streaming else answer)


async def test_every_rpc_is_denied_without_its_scope(machine, connect, replicas):
    address = machine.serve("all", env=SERVICE_TOKENS).address
    root, here = connect(address), (await replicas.start()).peers
    tokens = {scope: await create(root, scope, scope) for scope in USER_SCOPES}
    tokens |= {Scope[name.split("_")[1]]: token for name, token in SERVICE_TOKENS.items()}
    assert set(tokens) == set(Scope)
    strangers, walked = [connect(address, token) for token in ("", "clawspan_unknown")], 0
    for contract in CONTRACTS:
        service = host_of(contract)
        servicer = here.servicer(here.place(service), contract)
        for rpc in described(contract).methods:
            declared = getattr(servicer, rpc.name).scopes
            assert declared, f"{rpc.full_name} declares no scope"
            said = documented_scopes(contract, rpc)
            assert service == "bridge" or "any" in said or all(s in said for s in declared), (
                rpc.name
            )
            for stranger in strangers:
                with pytest.raises(Unauthenticated):
                    await invoke(stranger.client(contract, service=service), rpc)
            for scope, token in tokens.items():
                if not any(map(Caller("", frozenset([scope])).has, declared)):
                    with pytest.raises(PermissionDenied, match="needs the scope"):
                        await invoke(root.client(contract, service=service, token=token), rpc)
                    walked += 1
    assert walked > 200


async def test_the_services_own_tokens_open_only_what_they_need(replicas):
    peers = (await replicas.start()).peers
    opened = {scope: set() for scope in (Scope.BRIDGE, Scope.REGISTRY, Scope.WEB)}
    for contract in CONTRACTS:
        servicer = peers.servicer(peers.place(host_of(contract)), contract)
        for rpc in described(contract).methods:
            for scope in opened.keys() & getattr(servicer, rpc.name).scopes:
                opened[scope].add(rpc.name)
    assert opened[Scope.BRIDGE] == {"VerifyTokens", "GetItem", "PutItem", "DeleteItem"}
    assert opened[Scope.WEB] == {
        *("VerifyTokens", "FinishLogin", "EndSignIn", "CheckSignIn"),
        *("GetAppSettings", "RedeemTicket", "GetView", "RelayViewRequest"),
    }
    assert not opened[Scope.REGISTRY] & {"CreateToken", "SetSecret", "SendMessage"}
    assert not Caller("admin", frozenset([Scope.ADMIN])).has(Scope.BRIDGE)


def test_a_token_is_shown_once_listed_without_its_value_and_revoked(machine):
    limits = ("--gateway", "a,b", "--server", "docs", "--expires", "2d")
    token = machine.run("token", "create", "ci", "--scope", "read,send", *limits).stdout.strip()
    (listed,) = machine.json("token", "list")["tokens"]
    assert listed.pop("expiresAt") > listed.pop("createdAt")
    assert listed == {
        "name": "ci",
        "scopes": ["read", "send"],
        "gateways": ["a", "b"],
        "servers": ["docs"],
    }
    stored = b"".join(path.read_bytes() for path in machine.state.glob("*.sqlite*"))
    assert stored and token.encode() not in stored
    assert "exists" in machine.run("token", "create", "ci", "--scope", "read", check=False).stderr
    machine.run("token", "revoke", "ci")
    assert "No token is named" in machine.run("token", "revoke", "ci", check=False).stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ("a", "--scope", "service:bridge"),
        ("a", "--scope", ""),
        ("a", "--scope", "read", "--server", ""),
        ("a", "--scope", "read", "--expires", "soon"),
        ("root", "--scope", "read"),
        ("a/b", "--scope", "read"),
    ],
)
def test_a_token_that_makes_no_sense_is_refused(machine, arguments):
    done = machine.run("token", "create", *arguments, check=False)
    assert (done.returncode, done.stdout) == (1, "")


async def test_a_token_stands_for_its_holder_until_it_is_replaced_or_expires(
    on_both_stores, replicas, monkeypatch
):
    peers = (await replicas.start()).peers
    first = await create(peers, "ci", "call", servers=["docs"])
    expected = Caller("ci", frozenset([Scope.CALL]), servers=frozenset(["docs"]))
    assert await peers.authenticator.identify(first) == expected
    ends = int(time.time()) + 30
    second = await create(peers, "ci", "read", replace=True, expire_time={"seconds": ends})
    with pytest.raises(Unauthenticated):
        await peers.authenticator.identify(first)
    assert (await peers.authenticator.identify(second)).token == second
    monkeypatch.setattr(time, "time", lambda: ends)
    with pytest.raises(Unauthenticated):
        await peers.authenticator.identify(second)


async def test_a_limited_admin_cannot_lift_its_own_limits(replicas):
    peers = (await replicas.start()).peers
    token = await create(peers, "team", "admin", servers=["docs"])
    for contract in (pb, oauth_secrets_pb2):
        for rpc in described(contract).methods:
            if rpc.name != "VerifyTokens":
                with pytest.raises(PermissionDenied, match="limited"):
                    await invoke(peers.client(contract, token=token), rpc)


async def test_revoking_drops_the_holders_own_logins_alone(replicas, provider):
    logins = {name: await replicas.login(provider, requester=name) for name in ("ann", "bob", "")}
    peers = logins[""].peers
    await create(peers, "ann", "call")
    for login in logins.values():
        await login.log_in()
    await revoke(peers, "ann")
    assert [(await login.status()).has_tokens for login in logins.values()] == [False, True, True]


async def ends_when_revoked(peers, token, revoker):
    async def follow():
        request = registry_audit_pb2.WatchAuditEntriesRequest()
        async for _ in peers.client(registry_audit_pb2, token=token).WatchAuditEntries(request):
            opened.set()

    opened, following = asyncio.Event(), asyncio.create_task(follow())
    async with asyncio.timeout(GUARD):
        await opened.wait()
        await revoke(revoker, "watcher")
        with pytest.raises(Unauthenticated, match="revoked"):
            await following


async def test_revoking_ends_a_stream_in_this_process(replicas):
    peers, other = (await replicas.start()).peers, (await replicas.start()).peers
    await ends_when_revoked(peers, await create(other, "watcher", "admin"), other)


async def test_a_service_with_its_own_token_alone_verifies_others_and_ends_their_streams(
    machine, redis_env, connect, monkeypatch
):
    oauth = machine.serve("oauth", env=redis_env | SERVICE_TOKENS | KEY)
    own = {
        "CLAWSPAN_OAUTH": oauth.address,
        "CLAWSPAN_TOKEN": SERVICE_TOKENS["CLAWSPAN_REGISTRY_TOKEN"],
        "CLAWSPAN_ROOT_TOKEN": "",
    }
    registry, root = (
        connect(machine.serve("registry", env=redis_env | own).address),
        connect(oauth.address),
    )
    assert await registry.client(registry_audit_pb2).ListAuditEntries(
        registry_audit_pb2.ListAuditEntriesRequest()
    )
    await ends_when_revoked(registry, await create(root, "watcher", "admin"), root)


async def test_a_known_token_outlasts_a_short_absence_of_the_oauth_service(
    machine, connect, monkeypatch
):
    oauth = machine.serve("oauth")
    peers = connect(oauth.address)
    known, other = [await create(peers, name, "read") for name in ("known", "other")]
    await peers.authenticator.identify(known)
    oauth.kill()
    monkeypatch.setattr(authenticator, "FRESH_SECONDS", 0)
    monkeypatch.setattr(authenticator, "VERIFY_TIMEOUT", 0.2)
    assert (await peers.authenticator.identify(known)).name == "known"
    with pytest.raises(Unavailable):
        await peers.authenticator.identify(other)
    monkeypatch.setattr(authenticator, "STALE_SECONDS", 0)
    with pytest.raises(Unavailable):
        await peers.authenticator.identify(known)


async def test_a_clock_that_is_set_back_keeps_no_revoked_token_alive(replicas, monkeypatch):
    one, other = (await replicas.start()).peers, (await replicas.start()).peers
    token = await create(one, "ci", "read")
    assert (await other.authenticator.identify(token)).name == "ci"
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() - 3600)
    monkeypatch.setattr(authenticator, "FRESH_SECONDS", 0)
    await revoke(one, "ci")
    with pytest.raises(Unauthenticated):
        await other.authenticator.identify(token)


async def test_a_damaged_token_grants_nothing_harms_no_other_and_can_be_revoked(replicas):
    context = await replicas.start()
    peers = context.peers
    tokens = [await create(peers, name, "read") for name in ("damaged", "sound")]
    await context.store.space("oauth").records.put("token/damaged", b"\xff{")
    asking = map(peers.authenticator.identify, tokens)
    damaged, sound = await asyncio.gather(*asking, return_exceptions=True)
    assert isinstance(damaged, Unauthenticated) and sound.name == "sound"
    listed = (await peers.client(pb).ListTokens(pb.ListTokensRequest())).tokens
    assert {info.name: list(info.scopes) for info in listed} == {"damaged": [], "sound": ["read"]}
    await revoke(peers, "damaged")
