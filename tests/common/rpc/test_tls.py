import asyncio
import shutil
import ssl
from pathlib import Path

import httpx
import pytest
from starlette.responses import PlainTextResponse

from clawspan_common import errors
from clawspan_common.rpc import balancer
from clawspan_common.rpc.channel import client_certificates
from clawspan_common.rpc.endpoints import Endpoint
from clawspan_common.rpc.http import HttpListener
from clawspan_common.rpc.listeners import check_listener
from clawspan_common.rpc.tls import server_certificates
from tests.common.rpc.conftest import LIST
from tests.support.certificates import Authority

CERT, KEY, CA, CLIENT_CA = (f"CLAWSPAN_TLS_{n}_FILE" for n in ("CERT", "KEY", "CA", "CLIENT_CA"))


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def use(monkeypatch):
    """Replaces the TLS settings, which a server and a client each take when they are made."""

    def use(settings):
        for name in (CERT, KEY, CA, CLIENT_CA):
            monkeypatch.delenv(name, raising=False)
        for name, value in settings.items():
            monkeypatch.setenv(name, str(value))
        return settings

    return use


def rotate(old, new, names=(CERT, KEY)):
    for name in names:
        shutil.copy(new[name], old[name])


async def test_a_client_needs_the_right_authority_and_name(
    serve, connect, authority, use, tmp_path
):
    use(authority.settings("bridge.test"))
    address, name = (await serve()).address, {"CLAWSPAN_TLS_SERVER_NAME": "bridge.test"}
    for wrong in ({}, {CA: authority.file}, {CA: Authority(tmp_path).file} | name):
        use(wrong)
        with pytest.raises(errors.Unavailable, match="CLAWSPAN_TLS_"):
            await connect(address).ListGateways(LIST)
    use({CA: authority.file} | name)
    await connect(address).ListGateways(LIST)


async def test_mutual_tls_needs_a_certificate_and_still_a_token(
    serve, connect, authority, use, tmp_path
):
    clients = Authority(tmp_path)
    use(authority.settings() | {CLIENT_CA: clients.file})
    puppet = await serve()
    for wrong in ({CA: authority.file}, authority.settings()):
        use(wrong)
        with pytest.raises(errors.Unavailable):
            await connect(puppet.address).ListGateways(LIST)
    use(clients.settings() | {CA: authority.file})
    with pytest.raises(errors.Unauthenticated):
        await connect(puppet.address, token="").ListGateways(LIST)
    await connect(puppet.address).ListGateways(LIST)
    assert len(puppet.callers) == 1


async def test_a_server_takes_a_new_certificate_once_its_key_has_come_too(
    serve, connect, authority, use, tmp_path
):
    old, new = use(authority.settings()), Authority(tmp_path).settings()
    address = (await serve()).address
    standing = connect(address)
    await standing.ListGateways(LIST)
    rotate(old, new, [CERT])
    use({CA: old[CA]})
    await connect(address).ListGateways(LIST)
    rotate(old, new, [KEY])
    with pytest.raises(errors.Unavailable):
        await connect(address).ListGateways(LIST)
    use({CA: new[CA]})
    await connect(address).ListGateways(LIST)
    await standing.ListGateways(LIST)


async def test_a_running_client_takes_a_new_certificate_and_authority(
    serve, connect, authority, use, tmp_path, monkeypatch
):
    monkeypatch.setattr(balancer, "CERTIFICATE_CHECK_SECONDS", 0)
    use(authority.settings() | {CLIENT_CA: authority.file})
    address = (await serve()).address
    outdated = use(Authority(tmp_path).settings())
    client = connect(address)
    with pytest.raises(errors.Unavailable):
        await client.ListGateways(LIST)
    rotate(outdated, authority.settings(), [CERT, KEY, CA])
    await client.ListGateways(LIST)


async def test_an_http_listener_takes_a_new_certificate(authority, use, tmp_path, stack):
    old, new = use(authority.settings()), Authority(tmp_path).settings()
    listener = HttpListener(PlainTextResponse("hello"))
    url = await listener.start("127.0.0.1:0")
    stack.push_async_callback(listener.stop, 0.1)

    def fetch(settings):
        trust = ssl.create_default_context(cafile=settings[CA])
        return asyncio.to_thread(lambda: httpx.get(url, verify=trust, trust_env=False).text)

    assert await fetch(old) == "hello"
    rotate(old, new)
    assert await fetch(new) == "hello"
    with pytest.raises(httpx.ConnectError):
        await fetch(old)


async def test_files_with_a_bom_and_crlf_work(serve, connect, authority, use):
    for path in map(Path, use(authority.settings() | {CLIENT_CA: authority.file}).values()):
        path.write_text(path.read_text("utf-8-sig"), "utf-8-sig", newline="\r\n")
    await connect((await serve()).address).ListGateways(LIST)


def test_files_that_cannot_work_are_named(authority, use):
    good = authority.settings()
    cases = {
        "Set both": {CERT: good[CERT]},
        "TLS needs a certificate": {CLIENT_CA: good[CA]},
        "Cannot read CLAWSPAN_TLS_KEY_FILE": good | {KEY: authority.folder / "absent"},
        "not a PEM certificate and its": good | {KEY: authority.settings()[KEY]},
        "holds no PEM certificate": good | {CLIENT_CA: good[KEY]},
    }
    for complaint, settings in cases.items():
        use(settings)
        with pytest.raises(errors.InvalidArgument, match=complaint):
            server_certificates()


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "192.0.2.1", "bridge.test", "127.0.0.1.test"])
def test_beyond_loopback_both_ends_need_tls_or_a_mesh(host, authority, use, monkeypatch):
    endpoint = Endpoint("bridge", f"127.0.0.1:7700,{host}:7700")
    with pytest.raises(errors.FailedPrecondition, match="CLAWSPAN_MESH_TLS"):
        check_listener(f"{host}:7700")
    assert client_certificates(endpoint)
    use(authority.settings())
    assert check_listener(f"{host}:7700") == (host, 7700)
    use({"CLAWSPAN_MESH_TLS": "true"})
    assert check_listener(f"{host}:7700") == (host, 7700)
    assert not client_certificates(endpoint)
