"""Where discovery may lead, and what it carries there. Every mock is on loopback."""

import ssl

import pytest

from clawspan_common.errors import FailedPrecondition, Unavailable
from clawspan_oauth.provider import zones
from tests.support.certificates import Authority
from tests.support.oidc_mock import MockProvider
from tests.support.oidc_site import reply

RESOURCE_METADATA = "/.well-known/oauth-protected-resource"


@pytest.mark.parametrize(
    ("zone", "addresses"),
    [
        (zones.PUBLIC, "8.8.8.8 2606:4700::1 64:ff9b::808:808"),
        (zones.PRIVATE, "10.0.0.1 192.168.1.1 100.64.0.1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1"),
        (zones.LOOPBACK, "127.0.0.1 127.9.9.9 ::1 0.0.0.0 :: ::ffff:127.0.0.1 2002:7f00:1::"),
        (zones.LINK_LOCAL, "169.254.1.1 fe80::1"),
    ],
)
def test_an_address_is_classed_however_it_is_written(zone, addresses):
    assert set(map(zones.zone_of, addresses.split())) == {zone}


def test_a_name_gains_nothing_by_listing_a_private_address_too():
    assert zones.server_zone(["127.0.0.1", "8.8.8.8"]) == zones.server_zone([]) == zones.PUBLIC
    assert zones.permitted(["127.0.0.1", "8.8.8.8"], zones.PUBLIC) == ["8.8.8.8"]


@pytest.fixture
def names(monkeypatch):
    """Stands in for DNS. 127.0.0.1 plays a public address, and ::1 a private one."""
    known = {"127.0.0.1": ["127.0.0.1"], "inside.example": ["::1"]}

    async def resolve(host):
        return known[host]

    monkeypatch.setattr(zones, "resolve", resolve)
    monkeypatch.setattr(zones, "zone_of", {"127.0.0.1": zones.PUBLIC, "::1": zones.PRIVATE}.get)
    return known


@pytest.mark.parametrize("step", ["hint", "issuer", "registration_endpoint", "token_endpoint"])
async def test_a_public_server_cannot_lead_us_to_a_private_name(docs, provider, names, step):
    inside = f"https://inside.example:{provider.http.server_port}"
    if step == "hint":
        challenge = f'Bearer resource_metadata="{inside}/about"'
        provider.overrides["/mcp"] = reply(401, www_authenticate=challenge)
    elif step == "issuer":
        metadata = provider.resource_metadata() | {"authorization_servers": [inside]}
        provider.overrides[RESOURCE_METADATA] = reply(200, metadata)
    else:
        provider.metadata[step] = f"{inside}/x"
    with pytest.raises(FailedPrecondition, match=r"inside\.example, which is more private"):
        await docs.log_in()


async def test_a_name_that_turns_private_after_the_login_gets_no_refresh(docs, provider, names):
    token = await docs.log_in()
    names["127.0.0.1"] = ["::1"]
    with pytest.raises(Unavailable, match="more private"):
        await docs.token(rejected=token)
    assert provider.refreshes == []


async def test_a_redirect_to_another_origin_is_not_followed(docs, provider):
    with MockProvider() as other:
        provider.overrides["/token"] = reply(307, location=f"{other.url}/token")
        with pytest.raises(FailedPrecondition, match="307"):
            await docs.log_in()
        assert other.requests == []


async def test_a_servers_headers_go_to_its_own_origin_alone(replicas, provider):
    docs = await replicas.login(provider, headers={"X-Team": "blue", "User-Agent": "mine"})
    with MockProvider() as issuer:
        metadata = provider.resource_metadata() | {"authorization_servers": [issuer.url]}
        provider.overrides[RESOURCE_METADATA] = reply(200, metadata)
        await docs.start()
        assert {request.headers.get("x-team") for request in provider.requests} == {"blue"}
        assert {request.headers["user-agent"] for request in provider.requests} == {"mine"}
        assert {request.headers.get("x-team") for request in issuer.requests} == {None}


async def test_the_callers_proxy_is_used_but_not_for_loopback(
    docs, replicas, provider, names, monkeypatch
):
    names["docs.example"] = []
    with MockProvider() as proxy:
        monkeypatch.setenv("all_proxy", proxy.url)
        assert await docs.start() and proxy.requests == []
        with pytest.raises(Unavailable):
            await (await replicas.login(provider, url="https://docs.example/mcp")).start()
        assert [(r.method, r.path) for r in proxy.requests] == [("CONNECT", "docs.example:443")]


async def test_tls_is_checked_by_name_and_the_servers_settings_apply(
    replicas, tmp_path, monkeypatch
):
    authority, provider = Authority(tmp_path), MockProvider()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.file)
    context.load_cert_chain(*authority.issue("localhost"))
    context.verify_mode = ssl.CERT_REQUIRED
    provider.http.socket = context.wrap_socket(provider.http.socket, server_side=True)
    provider.url = f"https://localhost:{provider.http.server_port}"
    cert, key = map(str, authority.issue("client"))
    mutual = {"client_cert_path": cert, "client_key_path": key}
    with provider:
        docs = await replicas.login(provider, **mutual)
        with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
            await docs.start()
        assert await (await replicas.login(provider, **mutual, skip_tls_verify=True)).start()
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(authority.file))
        assert await docs.start()


async def test_a_header_that_is_not_valid_http_is_named_without_its_value(replicas, provider):
    docs = await replicas.login(provider, headers={"X-Key": "s3cret\nmore"})
    with pytest.raises(
        FailedPrecondition, match=r'^One of the `headers` of "docs" is not valid HTTP\.$'
    ):
        await docs.start()
