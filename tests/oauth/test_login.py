import json
import time
from urllib.parse import parse_qsl, urlsplit

import pytest

from clawspan.v1 import oauth_pb2 as pb
from clawspan_common.errors import FailedPrecondition, InvalidArgument, Unavailable
from clawspan_oauth.provider import steps
from tests.support.oidc_site import CLIENT_ID, CLIENT_SECRET, READ, WRITE, reply

KNOWN = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
WANTS_WRITE = f'Bearer error="insufficient_scope", scope="{WRITE}"'
RESOURCE_METADATA = "/.well-known/oauth-protected-resource"


def query(url):
    return dict(parse_qsl(urlsplit(url).query))


async def test_a_login_begun_on_one_replica_ends_on_another(on_both_stores, replicas, provider):
    first, second = await replicas.login(provider), await replicas.login(provider)
    assert (await first.status()).state == "unauthenticated"
    with pytest.raises(FailedPrecondition, match="`clawspan login docs`"):
        await first.token()
    callback = provider.approve(await first.start())
    assert (await second.status()).state == "pending-authorization"
    done = await second.rpc.FinishLogin(pb.FinishLoginRequest(callback=callback))
    assert (done.server, await first.account()) == ("docs", "alice")
    status = await first.status()
    assert (status.state, status.has_code_verifier, status.problem) == ("authorized", False, "")
    assert status.expires_at > time.time() * 1000


async def test_a_bare_code_will_do_and_a_mistyped_one_can_be_retried(docs, provider):
    code = query(provider.approve(await docs.start()))["code"]
    with pytest.raises(FailedPrecondition, match="invalid_grant"):
        await docs.finish("mistyped")
    await docs.finish(f" {code}\n")
    assert await docs.account() == "alice"
    with pytest.raises(FailedPrecondition, match="No login is waiting"):
        await docs.finish(code)


@pytest.mark.parametrize("cut_after", ["://", "?", "?code="])
async def test_the_end_of_the_url_will_do_and_is_checked_like_all_of_it(docs, provider, cut_after):
    end = provider.approve(await docs.start()).partition(cut_after)[2]
    with pytest.raises(FailedPrecondition, match="state"):
        await docs.finish(end.replace("state=", "state=x"))
    await docs.finish(end)
    assert await docs.account() == "alice"


async def test_a_repeated_callback_is_harmless(docs, provider):
    callback = provider.approve(await docs.start())
    await docs.finish(callback)
    await docs.finish(callback)
    await docs.rpc.FinishLogin(pb.FinishLoginRequest(callback=callback))
    assert len(provider.sent_to("/token")) == 1


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("state=", "state=x", "state"),
        ("iss=http", "iss=https", "iss is not"),
        ("iss=", "other=", "no iss"),
        ("code=", "error=access_denied&x=", "access_denied"),
    ],
)
async def test_a_callback_that_fails_a_check_is_not_exchanged(docs, provider, old, new, said):
    callback = provider.approve(await docs.start())
    with pytest.raises(FailedPrecondition, match=said):
        await docs.finish(callback.replace(old, new))
    assert not provider.sent_to("/token")


async def test_a_registration_is_reused_until_its_secret_expires(docs, provider, monkeypatch):
    expiry = {"client_secret": "s3cret", "client_secret_expires_at": time.time() + 1000}
    provider.registration = expiry | {"token_endpoint_auth_method": "client_secret_post"}
    await docs.log_in()
    await docs.log_in()
    assert len(provider.sent_to("/reg")) == 1
    later = time.time() + 1001
    monkeypatch.setattr(time, "time", lambda: later)
    await docs.log_in()
    assert len(provider.sent_to("/reg")) == 2


async def test_a_client_that_the_provider_forgot_is_registered_again(docs, provider):
    token = await docs.log_in()
    provider.clients.clear()
    with pytest.raises(FailedPrecondition, match=r"invalid_client.*clawspan login docs"):
        await docs.token(rejected=token)
    await docs.log_in("bob")
    assert await docs.account() == "bob"


@pytest.mark.parametrize("sign", ["a login that never came back", "a dead token"])
async def test_a_client_that_was_forgotten_without_a_word_is_registered_again(docs, provider, sign):
    provider.issues_refresh_tokens = False
    token = await docs.log_in()
    provider.clients.clear()
    if sign == "a dead token":
        with pytest.raises(FailedPrecondition, match="needs a new login"):
            await docs.token(rejected=token)
    else:
        await docs.start()
    await docs.log_in("bob")
    assert await docs.account() == "bob"


async def test_a_provider_that_refuses_the_address_is_offered_localhost(replicas, provider):
    def register(request):
        if b"127.0.0.1" in request.body:
            return reply(400, {"error": "invalid_redirect_uri"})
        return provider.provide(request)

    provider.overrides["/reg"] = register
    docs = await replicas.login(provider, redirect_url="")
    for _ in range(2):
        url = await docs.start()
        assert query(url)["redirect_uri"] == "http://localhost:8989/oauth/callback"
        await docs.finish(provider.approve(url))
    assert len(provider.sent_to("/reg")) == 2


async def test_a_metadata_document_serves_as_the_client_id(replicas, provider):
    document = "https://app.example/client.json"
    provider.metadata["client_id_metadata_document_supported"] = True
    docs = await replicas.login(provider, client_metadata_url=document)
    provider.clients[document] = {"redirect_uris": [docs.target.redirect_url]}
    token = await docs.log_in()
    assert provider.holder(await docs.token(rejected=token))
    assert not provider.sent_to("/reg")


async def test_a_pre_registered_client_is_asked_for_and_then_kept(docs, provider):
    provider.metadata["registration_endpoint"] = None
    with pytest.raises(FailedPrecondition, match="--client-id"):
        await docs.start()
    await docs.log_in(**KNOWN)
    token = await docs.log_in("bob")
    assert provider.holder(await docs.token(rejected=token))[0] == "bob"


async def test_a_kept_secret_is_not_shown_to_another_provider(docs, provider):
    await docs.start(**KNOWN, client_credentials=True)
    with type(provider)() as other:
        moved = provider.resource_metadata() | {"authorization_servers": [other.url]}
        provider.overrides[RESOURCE_METADATA] = reply(200, moved)
        with pytest.raises(FailedPrecondition, match="not shown the secret"):
            await docs.start()
        assert not other.sent_to("/token")


async def test_client_credentials_need_no_browser_and_renew_themselves(docs, provider):
    assert await docs.start(**KNOWN, client_credentials=True) == ""
    token = await docs.token()
    assert provider.holder(await docs.token(rejected=token)) == [CLIENT_ID, READ]
    assert len(provider.sent_to("/token")) == 2


@pytest.mark.parametrize(
    "options",
    [
        {"client_secret": "x"},
        {"client_credentials": True},
        {"client_id": "x", "client_credentials": True},
        {"client_id": "x", "client_key": "not a key"},
        {"client_id": "x", "from_openclaw": True},
        {"redirect_uri": "https://app.example/{x}"},
    ],
)
async def test_options_that_cannot_work_are_refused(docs, options):
    with pytest.raises(InvalidArgument):
        await docs.start(**options)


async def test_insufficient_scope_asks_for_a_login_and_keeps_the_token(docs, provider):
    token = await docs.log_in()
    with pytest.raises(FailedPrecondition, match=f"more scope \\({WRITE}\\).*clawspan login docs"):
        await docs.token(rejected=token, challenge=WANTS_WRITE)
    assert (await docs.status()).state == "requires-authorization"
    url = await docs.start()
    assert query(url)["scope"] == f"{READ} {WRITE}"
    assert (await docs.token(), provider.refreshes) == (token, [])
    await docs.finish(provider.approve(url))
    assert provider.holder(await docs.token())[1] == f"{READ} {WRITE}"
    assert (await docs.status()).state == "authorized"
    assert await docs.token(rejected=token, challenge=WANTS_WRITE) != token


async def test_a_refresh_token_is_asked_for_where_that_takes_a_scope(replicas, provider):
    docs = await replicas.login(provider, scope="docs.read")
    assert query(await docs.start())["scope"] == "docs.read"
    provider.metadata["scopes_supported"] = ["offline_access"]
    assert query(await docs.start())["scope"] == "docs.read offline_access"


async def test_offline_access_is_asked_for_if_only_the_server_lists_it(docs, provider):
    listed = {"scopes_supported": [READ, "offline_access"]}
    provider.overrides[RESOURCE_METADATA] = reply(200, provider.resource_metadata() | listed)
    assert query(await docs.start())["scope"] == f"{READ} offline_access"
    provider.metadata["scopes_supported"] = [READ]
    assert query(await docs.start())["scope"] == READ
    await docs.start(**KNOWN, client_credentials=True)
    assert provider.holder(await docs.token())[1] == READ


@pytest.mark.parametrize(("tail", "kept"), [("?api_key=hush", ""), ("?team=a", "?team=a")])
async def test_a_key_in_the_server_s_url_stays_out_of_the_login_address(
    replicas, provider, tail, kept
):
    provider.overrides["/mcp"] = reply(401, www_authenticate="Bearer")
    for path in (RESOURCE_METADATA, f"{RESOURCE_METADATA}/mcp"):
        provider.overrides[path] = reply(404)
    docs = await replicas.login(provider, url=provider.mcp_url + tail)
    address = await docs.start()
    assert query(address)["resource"] == provider.mcp_url + kept and "hush" not in address


async def test_google_is_asked_for_a_refresh_token_in_its_own_way(docs, provider, monkeypatch):
    assert "access_type" not in query(await docs.start())
    monkeypatch.setattr(steps, "GOOGLE", provider.url)
    asked = query(await docs.start())
    assert (asked["access_type"], asked["prompt"]) == ("offline", "consent")


@pytest.mark.parametrize("well_known", [True, False])
async def test_a_server_with_an_anonymous_handshake_can_be_logged_in_to(docs, provider, well_known):
    provider.anonymous = ("initialize", "server/discover")
    with type(provider)() as issuer:
        metadata = provider.resource_metadata() | {"authorization_servers": [issuer.url]}
        provider.overrides["/.well-known/oauth-authorization-server"] = reply(404)
        for path in (RESOURCE_METADATA, f"{RESOURCE_METADATA}/mcp"):
            provider.overrides[path] = reply(200, metadata) if well_known else reply(404)
        if not well_known:
            hint = f'Bearer resource_metadata="{provider.url}/about"'
            provider.overrides["/about"] = reply(200, metadata)
            provider.overrides["/mcp"] = lambda request: (
                reply(401, www_authenticate=hint)
                if json.loads(request.body)["method"] == "tools/list"
                else reply(200, {})
            )
        assert (await docs.start()).startswith(f"{issuer.url}/auth?")


@pytest.mark.parametrize(
    "other",
    [
        {"url": "http://127.0.0.1:1/mcp"},
        {"server": "b"},
        {"requester": "bob"},
        {"config_path": "/b"},
    ],
)
async def test_a_token_goes_only_where_it_was_issued_for(docs, replicas, provider, other):
    await docs.log_in()
    with pytest.raises(FailedPrecondition, match="needs a login"):
        await (await replicas.login(provider, **other)).token()


async def test_logout_revokes_and_leaves_nothing(on_both_stores, docs, provider):
    token = await docs.log_in()
    await docs.start()
    assert await docs.logout() == pb.LogoutOutcome(had_tokens=True, revoked=True)
    assert not provider.holder(token)
    status = await docs.status()
    assert status == pb.AuthStatus(state="unauthenticated", problem=status.problem)
    assert await docs.logout() == pb.LogoutOutcome()


async def test_logout_holds_although_the_provider_is_down(docs, provider):
    await docs.log_in()
    provider.overrides["/token/revocation"] = reply(500)
    outcome = await docs.logout()
    assert not outcome.revoked and "did not revoke" in outcome.warnings[0]
    assert not (await docs.status()).has_tokens


async def test_forgetting_a_server_ends_every_requesters_login(replicas, provider):
    logins = [await replicas.login(provider, requester=name) for name in ("alice", "bob")]
    tokens = [await login.log_in(login.target.requester) for login in logins]
    assert [await login.account() for login in logins] == ["alice", "bob"]
    assert (await logins[0].status()).connected_principals == 2
    await logins[0].rpc.ForgetLogins(pb.ForgetLoginsRequest(target=logins[0].target))
    assert (await logins[0].status()).connected_principals == 0
    assert not any(map(provider.holder, tokens))


async def test_a_damaged_login_is_mended_by_logging_in_again(docs, replicas):
    await docs.log_in()
    records = (await replicas.start()).store.space("oauth").records
    ((key, record),) = (await records.scan("sealed/login/")).items()
    await records.put(key, record.value[:-1])
    await docs.log_in("bob")
    assert await docs.account() == "bob"


@pytest.mark.parametrize(
    ("path", "answer", "kind", "said"),
    [
        (RESOURCE_METADATA, reply(503), Unavailable, "HTTP 503"),
        ("/reg", reply(201, {"no": "id"}), FailedPrecondition, "client_id"),
        ("/.well-known/oauth-authorization-server", reply(404), FailedPrecondition, "no auth"),
        (
            RESOURCE_METADATA,
            reply(200, {"resource": "https://else.example", "authorization_servers": ["x"]}),
            FailedPrecondition,
            r"different resource\. Check the server's url\.$",
        ),
    ],
)
async def test_a_broken_provider_gives_a_clear_error(docs, provider, path, answer, kind, said):
    provider.overrides[path] = provider.overrides[f"{path}/mcp"] = answer
    with pytest.raises(kind, match=said):
        await docs.start()


async def test_an_error_that_another_try_cannot_mend_names_what_can(docs, replicas, provider):
    callback = provider.approve(await docs.start())
    with pytest.raises(FailedPrecondition, match=r"invalid_scope.*configure docs --oauth-scope"):
        await docs.finish(callback.replace("code=", "error=invalid_scope&x="))
    with pytest.raises(FailedPrecondition, match="the redirect need https://"):
        await docs.start(redirect_uri="http://app.example/callback")
    provider.overrides["/reg"] = reply(400, {"error": "invalid_redirect_uri"})
    with pytest.raises(FailedPrecondition, match=r"invalid_redirect_uri.*redirectUrl.*--client-id"):
        await (await replicas.login(provider, server="other")).start()


async def test_a_misnamed_issuer_passes_only_if_all_is_at_the_servers_own_origin(docs, provider):
    provider.metadata["issuer"] = f"{provider.url}/oauth"
    assert await docs.log_in()
    provider.metadata["token_endpoint"] = "http://127.0.0.1:1/token"
    with pytest.raises(FailedPrecondition, match="different issuer"):
        await docs.start()
