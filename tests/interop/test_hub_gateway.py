"""`hub --with-channels` on the real Gateway."""

from tests.registry.hub.test_commands import hub, save
from tests.support.upstream import entry


def test_a_chat_message_arrives_and_the_reply_after_a_view_has_a_button(machine, real_gateway):
    save(machine, {"apps": {"enabled": True}}, s=entry(app={}))
    flags = ("--with-channels", "--url", real_gateway.url, "--token", real_gateway.token)
    client = hub(machine, *flags, env={"CLAWSPAN_PUBLIC_URL": "https://claw.example"})
    client.data("events_poll")
    chat = real_gateway.inject("show the board")["session_key"]

    def pushed():
        return [params["content"] for params in client.received("notifications/claude/channel")]

    client.wait(lambda: "show the board" in pushed(), 90)
    client.data("s__show")
    client.data("messages_send", session_key=chat, text="Here is the board.")
    sent = real_gateway.wait_outbox("sendMessage", contains="Here is the board.")["params"]
    ((button,),) = sent["reply_markup"]["inline_keyboard"]
    assert button["text"] == "Open App"
    assert button["url"].startswith("https://claw.example/apps/open#")
