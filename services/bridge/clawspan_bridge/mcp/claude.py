"""Claude Code's channel, without I/O: what is pushed, and which message answers a prompt."""

import re

import msgspec

from clawspan_bridge.events.entry import MESSAGE, Entry
from clawspan_common.mcp import jsonrpc

CHANNEL = "notifications/claude/channel"
PERMISSION = "notifications/claude/channel/permission"
PERMISSION_REQUEST = "notifications/claude/channel/permission_request"
CAPABILITIES: jsonrpc.Json = {"claude/channel": {}, "claude/channel/permission": {}}

PROMPT_LIFETIME_MS = 3_600_000
MAX_PROMPTS = 200
MAX_PREVIEW_CHARS = 2000
#: As a phone types it: any case, a full stop or exclamation mark, a no-break space.
_ANSWER = re.compile(r"\s*(y|yes|n|no)[\s,]+([a-km-z]{5})\s*[.!。]?\s*", re.IGNORECASE)


class PermissionRequest(msgspec.Struct):
    request_id: str
    tool_name: str = ""
    description: str = ""
    input_preview: str = ""


class Prompt(msgspec.Struct, array_like=True):
    #: The cursor and the time of the request.
    cursor: int
    at: int
    #: The cursor of the message that settled it.
    answered_by: int = 0


class Prompts:
    """The permission requests of one client."""

    def __init__(self, known: dict[str, Prompt]) -> None:
        self.known = known

    def add(self, request_id: str, prompt: Prompt) -> None:
        live = [item for item in self.known.items() if prompt.at - item[1].at < PROMPT_LIFETIME_MS]
        self.known = dict(live[-MAX_PROMPTS:]) | {request_id.lower(): prompt}

    def answer_in(self, entry: Entry) -> tuple[str, str] | None:
        """The request's id and the behaviour, if the owner wrote `entry` to settle it."""
        if not self.known or entry.facts.type != MESSAGE or entry.facts.role != "user":
            return None
        said = entry.summary.sender_is_owner and _ANSWER.fullmatch(entry.summary.text)
        prompt = self.known.get(said[2].lower()) if said else None
        if not said or not prompt or prompt.answered_by not in (0, entry.cursor):
            return None
        if entry.cursor < prompt.cursor or not 0 <= entry.facts.at - prompt.at < PROMPT_LIFETIME_MS:
            return None
        return said[2].lower(), "allow" if said[1][0] in "yY" else "deny"


def push_frame(entry: Entry, gateway: str) -> bytes:
    """Empty for an event that is not a person's message in a chat."""
    if entry.facts.role != "user" or not (entry.facts.channel or entry.summary.conversation):
        return b""
    if gateway not in entry.pushes:
        message = entry.summary
        route = message.conversation or {}
        meta = {
            "gateway": gateway,
            "session_key": message.session_key,
            "channel": entry.facts.channel or route["channel"],
            "to": str(route.get("to", "")),
            "account_id": str(route.get("accountId", "")),
            "thread_id": str(route.get("threadId", "")),
            "message_id": message.message_id,
            "sender": _plain(message.sender),
            "sender_is_owner": "true" if message.sender_is_owner else "false",
        }
        content = message.text
        if message.attachments:
            meta["attachments"] = _plain(",".join(message.attachments))
            content = content or f"[attached: {meta['attachments']}]"
        params = {"content": content or "[non-text message]", "meta": meta}
        entry.pushes[gateway] = jsonrpc.notification(CHANNEL, params)
    return entry.pushes[gateway]


def _plain(text: str) -> str:
    """Claude sees `meta` as a tag's attributes, and a sender chooses their own name."""
    return re.sub(r"[\"<>\x00-\x1f]", " ", text)[:100]


def prompt_text(request: PermissionRequest) -> str:
    """What the model wrote goes in a code block, where it can pass for none of our words."""
    asked = "\n".join(filter(None, (request.tool_name, request.description, request.input_preview)))
    if len(asked) > MAX_PREVIEW_CHARS:
        asked = (
            f"{asked[:MAX_PREVIEW_CHARS]}\n… and {len(asked) - MAX_PREVIEW_CHARS} more characters"
        )
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", asked)), default=0))
    answer = f'Reply "yes {request.request_id}" or "no {request.request_id}".'
    return f"Claude asks for permission:\n{fence}\n{asked}\n{fence}\n{answer}"
