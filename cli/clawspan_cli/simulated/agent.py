"""The agent: it echoes the last line, and asks for an approval when told `exec: COMMAND`."""

from clawspan_cli.simulated.approvals import Approval
from clawspan_cli.simulated.sessions import Entry, Route, Session, new_id, said
from clawspan_cli.simulated.state import State


def take_turn(state: State, route: Route, text: str, fixed_reply: str | None) -> None:
    """`a || b` in the reply makes two text blocks."""
    session = state.session(route.session_key, route)
    line = text.strip().rpartition("\n")[2] or "[User sent media without caption]"
    blocks = (fixed_reply or f"echo: {line[-200:]}").split(" || ")

    def reply() -> None:
        entry = state.append(session, said(*blocks))
        state.channel.send_text(route, entry.text)
        state.changed(session, phase="end")

    def resume(approval: Approval) -> None:
        outcome = f"The approval ended as {approval.status}. A simulation runs nothing."
        state.append(session, Entry("toolResult", [{"type": "text", "text": outcome}]))
        reply()

    state.changed(session, phase="start")
    if command := line.partition("exec: ")[2]:
        state.approvals.open("exec", _call_exec(state, session, route, command), on_end=resume)
    else:
        reply()


def _call_exec(state: State, session: Session, route: Route, command: str) -> dict[str, object]:
    """Write the tool call, and return the request for its approval."""
    call = {"type": "toolCall", "id": new_id(), "name": "exec", "arguments": {"command": command}}
    state.append(session, Entry("assistant", [call]))
    return {
        "command": command,
        "cwd": "/simulated/workspace",
        "host": "gateway",
        "agentId": "main",
        "sessionKey": session.key,
        "toolCallId": call["id"],
        "allowedDecisions": ["allow-once", "deny"],
        "turnSourceChannel": route.channel,
        "turnSourceTo": route.context()["to"],
        "turnSourceAccountId": route.account,
        "turnSourceThreadId": route.topic,
    }
