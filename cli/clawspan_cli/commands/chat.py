from pathlib import Path
from typing import Annotated

import typer

from clawspan.v1 import bridge_pb2 as pb
from clawspan_cli import output, panels
from clawspan_cli.chat import files, showing
from clawspan_cli.chat.calling import AllApprovals, AsJson, Gateways, call
from clawspan_cli.chat.tail import Tail
from clawspan_cli.invocation import warn

app = typer.Typer(
    name="chat",
    help="Read and answer conversations from the terminal.",
    rich_help_panel=panels.CHAT,
    no_args_is_help=True,
)

Session = Annotated[str, typer.Argument(help="A session key, as `chat list` shows it.")]
MessageId = Annotated[str, typer.Argument(help="The transcript's id or the channel's.")]
Text = Annotated[str, typer.Argument(help="Markdown, or - to read it from stdin.")]
Channel = Annotated[str, typer.Option(help="Only this channel.")]


@app.command("list")
def list_(
    search: Annotated[str, typer.Option(help="Part of a key or a name.")] = "",
    channel: Channel = "",
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=500)] = 50,
    page: Annotated[str, typer.Option(help="Where the last listing stopped.")] = "",
    gateway: Gateways = None,
    as_json: AsJson = False,
) -> None:
    """List conversations, newest first."""
    found: pb.ListConversationsResponse = call(
        "ListConversations", gateway, search=search, channel=channel, limit=limit, page_token=page
    )
    showing.report_outages(found.unavailable)
    if as_json:
        output.print_json(showing.document(found))
        return
    rows = [
        (
            *(chat.session_key, chat.gateway, chat.channel),
            chat.label or chat.display_name or chat.derived_title or "-",
            *(showing.when(chat.updated_at_ms), chat.last_message_preview[:60]),
        )
        for chat in found.conversations
    ]
    if rows:
        output.print_table(("Session", "Gateway", "Channel", "Name", "Updated", "Last"), rows)
    else:
        warn("No conversations.")
    if found.next_page_token:
        warn(f"There are more: --page {found.next_page_token}")


@app.command()
def read(
    session: Session,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=200)] = 20,
    before: Annotated[str, typer.Option(metavar="ID", help="Read what is older.")] = "",
    gateway: Gateways = None,
    as_json: AsJson = False,
) -> None:
    """Show a conversation's latest messages, oldest first."""
    page: pb.ReadMessagesResponse = call(
        "ReadMessages", gateway, session_key=session, limit=limit, before=before
    )
    if as_json:
        output.print_json(showing.document(page))
        return
    for message in page.messages:
        print(showing.message_text(message))
    if page.next_before:
        warn(f"There are older messages: --before {page.next_before}")


@app.command()
def search(
    words: Annotated[list[str], typer.Argument(help="Whole words to find.")],
    session: Annotated[str, typer.Option(help="Only this conversation.")] = "",
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=25)] = 10,
    gateway: Gateways = None,
    as_json: AsJson = False,
) -> None:
    """Search the transcripts, best match first."""
    found: pb.SearchMessagesResponse = call(
        "SearchMessages", gateway, query=" ".join(words), session_key=session, limit=limit
    )
    showing.report_outages(found.unavailable)
    if as_json:
        output.print_json(showing.document(found))
    elif found.matches:
        rows = [
            (
                *(m.session_key, m.gateway, m.message_id),
                *(showing.when(m.timestamp_ms), m.role, m.snippet),
            )
            for m in found.matches
        ]
        output.print_table(("Session", "Gateway", "Message", "When", "Role", "Text"), rows)
        if found.truncated:
            warn("There are more matches. Add a word, or --session.")
    else:
        warn("No matches. Only whole words are found.")


@app.command()
def send(
    session: Session,
    text: Text = "",
    file: Annotated[list[Path] | None, typer.Option(help="Attach it; may be repeated.")] = None,
    reply_to: Annotated[str, typer.Option(metavar="ID", help="Answer this message.")] = "",
    idempotency_key: Annotated[str, typer.Option(help="A repeat with it sends nothing.")] = "",
    gateway: Gateways = None,
    as_json: AsJson = False,
) -> None:
    """Send text, files or both."""
    sent: pb.SendMessageResponse = call(
        "SendMessage",
        gateway,
        session_key=session,
        text=files.text_or_stdin(text),
        attachments=files.load_all(file or []),
        reply_to=reply_to,
        idempotency_key=idempotency_key,
    )
    ids = ", ".join(filter(None, sent.message_ids))
    sentence = f"Sent on {sent.channel}{f' as {ids}' if ids else ''}."
    showing.confirm(as_json, sentence, **showing.document(sent))


@app.command()
def react(
    session: Session,
    message: MessageId,
    emoji: str,
    remove: Annotated[bool, typer.Option("--remove", help="Take the reaction back.")] = False,
    gateway: Gateways = None,
    as_json: AsJson = False,
) -> None:
    """React to a message."""
    target = {"session_key": session, "message_id": message}
    call("ReactToMessage", gateway, **target, emoji=emoji, remove=remove)
    showing.confirm(as_json, "Removed the reaction." if remove else "Reacted.")


@app.command()
def edit(
    session: Session,
    message: MessageId,
    text: Text,
    gateway: Gateways = None,
    as_json: AsJson = False,
) -> None:
    """Change a message that was sent through clawspan."""
    text = files.text_or_stdin(text)
    call("EditMessage", gateway, session_key=session, message_id=message, text=text)
    showing.confirm(as_json, "Edited.")


@app.command()
def delete(
    session: Session, message: MessageId, gateway: Gateways = None, as_json: AsJson = False
) -> None:
    """Delete a message that was sent through clawspan."""
    call("DeleteMessage", gateway, session_key=session, message_id=message)
    showing.confirm(as_json, "Deleted.")


@app.command()
def download(
    session: Session,
    message: MessageId,
    index: Annotated[int, typer.Option(min=0, max=1000, help="Which attachment.")] = 0,
    path: Annotated[Path | None, typer.Option("--output", "-o", help="A file or folder.")] = None,
    gateway: Gateways = None,
    as_json: AsJson = False,
) -> None:
    """Save a message's attachment, by default in the current folder."""
    file: pb.File = call(
        "DownloadAttachment", gateway, session_key=session, message_id=message, index=index
    ).file
    saved = files.save(file, path)
    facts = {"path": str(saved), "contentType": file.content_type, "bytes": len(file.data)}
    showing.confirm(
        as_json, f"Saved {saved} ({file.content_type}, {len(file.data)} bytes).", **facts
    )


@app.command()
def tail(
    session: Annotated[str, typer.Argument(help="Only this conversation.")] = "",
    types: Annotated[
        list[str] | None, typer.Option("--type", help="Only such events; may be repeated.")
    ] = None,
    role: Annotated[str, typer.Option(help="Only messages of user or of assistant.")] = "",
    channel: Channel = "",
    after: Annotated[
        int, typer.Option(metavar="CURSOR", min=0, max=2**53, help="Start there, not now.")
    ] = 0,
    all_approvals: AllApprovals = False,
    gateway: Gateways = None,
    as_json: AsJson = False,
) -> None:
    """Print messages and approvals as they come; with --json, one object a line."""
    wanted = pb.EventFilter(session_key=session, types=types, role=role, channel=channel)
    request = pb.WatchEventsRequest(after_cursor=after, filter=wanted, all_approvals=all_approvals)
    Tail(request, gateway, as_json).run()
