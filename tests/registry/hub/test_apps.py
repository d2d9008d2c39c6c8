import json

import pytest

from clawspan.v1 import registry_apps_pb2 as pb
from clawspan.v1 import registry_hub_pb2
from clawspan_common.errors import FailedPrecondition, NotFound
from clawspan_common.rpc.access import LOCAL, Caller, Scope
from clawspan_registry.apps import views
from clawspan_registry.hub.part import HubPart
from tests.support.upstream import APP_URI, entry, logged

ON = {"apps": {"enabled": True}}
WEB = Caller("web", frozenset([Scope.WEB]), local=True)


class Apps:
    def __init__(self, rig, servicer):
        self.rig, self.servicer = rig, servicer

    async def latest(self):
        listed = await self.servicer.ListViews(pb.ListViewsRequest(origin=self.rig.origin()), LOCAL)
        return listed.views[0].id if listed.views else None

    async def get(self, view, caller=LOCAL, **more):
        request = pb.GetViewRequest(origin=self.rig.origin(), view_id=view, **more)
        return await self.servicer.GetView(request, caller)

    async def relay(self, view, method, caller=LOCAL, **params):
        request = pb.RelayViewRequestRequest(
            view_id=view, method=method, params_json=json.dumps(params)
        )
        response = await self.servicer.RelayViewRequest(request, caller)
        return json.loads(response.result_json or response.error_json)

    async def shown(self, **options):
        """A new session, and the view that it has opened."""
        client = await self.rig.connect(**options)
        await client.data("s__show", note="hush")
        return client, await self.latest()


@pytest.fixture
def apps(rig):
    rig.save({"s": entry(app={}, scheme="n")}, ON)
    return Apps(rig, rig.servicer(pb))


async def test_apps_are_advertised_and_opened_only_when_enabled(rig, apps):
    client, view = await apps.shown()
    assert (
        "io.modelcontextprotocol/ui"
        in (await client.data("s__about"))["opening"]["capabilities"]["extensions"]
    )
    rig.save({"s": entry(app={}, scheme="n")})
    client, latest = await apps.shown(able={"extensions": {"io.modelcontextprotocol/ui": {}}})
    assert ((await client.data("s__about"))["opening"]["capabilities"], latest) == ({}, None)
    with pytest.raises(FailedPrecondition, match="Apps are off"):
        await apps.get(view)


async def test_a_view_holds_the_page_and_the_call_but_the_store_holds_neither(rig, apps):
    view = await apps.get((await apps.shown())[1])
    assert (view.html, view.view.uri, view.read_only) == ("<p>board</p>", APP_URI, False)
    assert json.loads(view.ui_json)["csp"] == {"connectDomains": ["https://api.example"]}
    assert json.loads(view.arguments_json) == {"note": "hush"}
    assert "hush" in view.result_json
    stored = b"".join(
        r.value for r in (await rig.context.store.space("registry").records.scan("")).values()
    )
    assert view.view.id.encode() in stored
    assert b"hush" not in stored and b"<p>" not in stored


@pytest.mark.parametrize("app", [{"type": "text/html"}, {"padding": 2 << 20}])
async def test_a_page_of_the_wrong_type_or_size_opens_no_view_and_fails_no_call(rig, apps, app):
    rig.save({"s": entry(app=app)}, ON)
    client, view = await apps.shown()
    assert view is None
    assert "not shown" in client.notices[0]


async def test_an_app_calls_only_app_visible_tools_that_its_session_may_call(rig, apps, log):
    server = entry(log, tools=["echo", "drop", "wipe"], app={}, scheme="n")
    server["toolFilter"] = {"exclude": ["drop"]}
    rig.save({"s": server, "t": entry()}, ON, tools={"deny": ["s__wipe"]})
    _, view = await apps.shown()
    assert [t["name"] for t in (await apps.relay(view, "tools/list"))["tools"]] == [
        "echo",
        "show",
        "app_only",
    ]
    for name in ("model_only", "drop", "wipe", "t__echo", "prompts_list"):
        assert "may not call" in (await apps.relay(view, "tools/call", name=name))["message"]
    assert "structuredContent" in await apps.relay(view, "tools/call", name="app_only")
    assert logged(log, "call") == ["show", "app_only"]
    assert (await apps.relay(view, "resources/read", uri="n://one"))["contents"]
    assert (await apps.relay(view, "resources/list"))["resources"]
    assert (await apps.relay(view, "prompts/get", name="greet"))["code"] == -32601


@pytest.mark.parametrize("change", ["session ends", "server is edited", "tool is denied"])
async def test_a_view_becomes_read_only_when_its_rights_end(rig, apps, change):
    client, view = await apps.shown()
    if change == "session ends":
        await client.close()
    elif change == "server is edited":
        rig.save({"s": entry(app={})}, ON)
    else:
        rig.save({"s": entry(app={}, scheme="n")}, ON, tools={"deny": ["s__show"]})
    assert (await apps.get(view)).read_only
    with pytest.raises(FailedPrecondition, match="read-only"):
        await apps.relay(view, "tools/call", name="echo")


async def test_after_a_restart_a_view_is_rebuilt_read_only_without_its_content(rig, apps):
    _, view = await apps.shown()
    restarted = HubPart(rig.context)
    rebuilt = await Apps(rig, restarted.servicer(pb)).get(view, rebuild=True)
    await restarted.close()
    assert (rebuilt.html, rebuilt.read_only, rebuilt.result_json) == ("<p>board</p>", True, "")


async def test_the_oldest_lease_gives_way(apps, monkeypatch):
    monkeypatch.setattr(views, "MAX_VIEWS", 1)
    (_, first), (_, second) = await apps.shown(), await apps.shown()
    assert [(await apps.get(view)).read_only for view in (first, second)] == [True, False]


async def test_a_view_is_closed_to_other_tokens_and_to_the_web_without_a_ticket(apps):
    _, view = await apps.shown()
    for caller in (Caller("other", frozenset([Scope.CALL]), local=True), WEB):
        with pytest.raises(NotFound):
            await apps.get(view, caller)
        with pytest.raises(NotFound):
            await apps.relay(view, "tools/list", caller)


async def test_a_typed_call_opens_a_view_too(rig, apps):
    request = registry_hub_pb2.CallToolRequest(origin=rig.origin(), server="s", tool="show")
    response = await rig.servicer(registry_hub_pb2).CallTool(request, LOCAL)
    assert "structuredContent" in await apps.relay(response.view_id, "tools/call", name="app_only")


async def test_a_ticket_opens_its_view_for_two_minutes_and_needs_an_https_origin(
    rig, apps, monkeypatch
):
    async def link(url):
        client, view = await apps.shown(origin=rig.origin(CLAWSPAN_PUBLIC_URL=url))
        return view, client.session._views.link_to(view)

    assert [(await link(url))[1] for url in ("", "http://a.example", "https://[")] == [""] * 3
    view, url = await link("https://a.example/")
    page, ticket = url.split("#")
    assert page == "https://a.example/apps/open"
    assert (
        await apps.servicer.RedeemTicket(pb.RedeemTicketRequest(ticket=ticket), WEB)
    ).view_id == view
    assert (await apps.get(view, WEB)).html
    now = views.time.time()
    monkeypatch.setattr(views.time, "time", lambda: now + 121)
    with pytest.raises(NotFound, match="expired"):
        await apps.servicer.RedeemTicket(pb.RedeemTicketRequest(ticket=ticket), WEB)
