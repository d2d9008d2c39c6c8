"""Loopback stand-ins for Telegram's Bot API and for a model, and a proxy that forwards nothing.

The model echoes the last line of each message. "exec: uname -s" makes it call the exec tool, which
raises a real approval, and "a || b" makes it store two text blocks.
"""

from __future__ import annotations

import base64
import contextlib
import email
import email.policy
import itertools
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

Json = dict[str, Any]

OWNER_ID = 1001
GUEST_ID = 2002
GROUP_ID = -1003003
FORUM_ID = -1004004
BOT: Json = {"id": 4242, "is_bot": True, "first_name": "Rig", "username": "rig_bot"}
#: The bytes of every injected photo: an 8x8 red PNG.
PHOTO = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAgAAAAICAIAAABLbSncAAAAEUlE"
    "QVR42mP4z8CAFTEMLQkAKP8/wc53yE8AAAAASUVORK5CYII="
)


def _chat(chat_id: int) -> Json:
    if chat_id > 0:
        name = "Owner" if chat_id == OWNER_ID else f"Guest{chat_id}"
        return {"id": chat_id, "type": "private", "first_name": name}
    title = f"Group{-chat_id}"
    return {"id": chat_id, "type": "supergroup", "title": title, "is_forum": chat_id == FORUM_ID}


def _parse_body(content_type: str, body: bytes) -> Json:
    """Decode a JSON or multipart body; an upload becomes {filename, size, base64}."""
    if not content_type.startswith("multipart/"):
        return dict(json.loads(body or b"{}"))
    head = f"Content-Type: {content_type}\r\n\r\n".encode()
    fields: Json = {}
    for part in email.message_from_bytes(head + body, policy=email.policy.HTTP).walk():
        name, data = (
            part.get_param("name", header="content-disposition"),
            part.get_payload(decode=True),
        )
        if not isinstance(name, str) or not isinstance(data, bytes):
            continue
        if filename := part.get_filename():
            encoded = base64.b64encode(data).decode()
            fields[name] = {"filename": filename, "size": len(data), "base64": encoded}
        else:
            fields[name] = data.decode()
    for name, value in list(fields.items()):
        if isinstance(value, str) and value.startswith("attach://"):
            fields[name] = fields.pop(value.removeprefix("attach://"), value)
    return fields


class StandIns:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._updates: list[Json] = []
        self._outbox: list[Json] = []
        self._ids = itertools.count(1)  # Telegram message ids, shared by both directions
        self._polled = threading.Event()

    @contextlib.contextmanager
    def serving(self):
        with _Server(self) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            self.stand_in_url = f"http://127.0.0.1:{server.server_port}"
            try:
                yield
            finally:
                server.shutdown()

    # What a test drives

    def inject(
        self,
        text: str = "",
        *,
        sender: int = OWNER_ID,
        group: bool = False,
        topic: int | None = None,
        photo: bool = False,
    ) -> Json:
        """Queue an inbound Telegram message; it waits in the stand-in while the Gateway is down.

        Any ``sender`` but OWNER_ID is a non-owner. The chat is the sender's DM, GROUP_ID with
        ``group``, or a topic of FORUM_ID with ``topic``. With ``photo``, text is the caption.
        """
        chat_id = FORUM_ID if topic else GROUP_ID if group else sender
        peer = f"direct:{chat_id}" if chat_id > 0 else f"group:{chat_id}"
        with self._changed:
            number = next(self._ids)
            message: Json = {
                "message_id": number,
                "date": int(time.time()),
                "chat": _chat(chat_id),
                "from": {"id": sender, "is_bot": False, "first_name": _chat(sender)["first_name"]},
                "caption" if photo else "text": text,
            }
            if topic:
                message |= {"message_thread_id": topic, "is_topic_message": True}
                peer += f":topic:{topic}"
            if photo:
                ids = {"file_id": f"photo{number}", "file_unique_id": f"photo{number}"}
                message["photo"] = [{**ids, "width": 8, "height": 8, "file_size": len(PHOTO)}]
            self._updates.append({"update_id": number, "message": message})
            self._changed.notify_all()
        return {
            "chat_id": chat_id,
            "message_id": number,
            "session_key": f"agent:main:telegram:{peer}",
        }

    def outbox(self, method: str | None = None, *, after: int = 0) -> list[Json]:
        """Bot API calls that change a chat, oldest first: {seq, method, params, result}."""
        with self._changed:
            return [call for call in self._outbox[after:] if method in (None, call["method"])]

    def wait_outbox(
        self, method: str, *, contains: str = "", after: int = 0, timeout: float = 60.0
    ) -> Json:
        """Wait for a call with ``seq > after`` that has ``contains`` in one of its params."""

        def find() -> Json | None:
            calls = self.outbox(method, after=after)
            return next(
                (c for c in calls if any(contains in str(v) for v in c["params"].values())), None
            )

        with self._changed:
            call = self._changed.wait_for(find, timeout)
        if call is None:
            raise TimeoutError(f"no {method} containing {contains!r} within {timeout} s")
        return call

    # The stand-ins

    def _telegram(self, method: str, params: Json) -> object:
        if method == "getUpdates":
            self._polled.set()
            offset = int(params.get("offset") or 0)
            with self._changed:
                self._updates = [u for u in self._updates if u["update_id"] >= offset]
                self._changed.wait_for(
                    lambda: self._updates, min(float(params.get("timeout", 0)), 5)
                )
                return self._updates[:100]
        if method == "getMe":
            return {**BOT, "can_join_groups": True, "can_read_all_group_messages": True}
        if method == "getChat":
            return _chat(int(params["chat_id"]))
        if method == "getFile":
            return {
                **params,
                "file_size": len(PHOTO),
                "file_path": f"photos/{params['file_id']}.png",
            }
        if method == "getWebhookInfo":
            return {"url": "", "pending_update_count": 0}
        if "chat_id" not in params or method == "sendChatAction":
            return True
        with self._changed:
            result: object = True
            if method.startswith(("send", "edit")):
                message = {
                    "message_id": int(params.get("message_id") or next(self._ids)),
                    "date": int(time.time()),
                    "chat": _chat(int(params["chat_id"])),
                    "from": BOT,
                    "text": params.get("text"),
                    "message_thread_id": int(params.get("message_thread_id", 0)) or None,
                }
                result = {key: value for key, value in message.items() if value is not None}
            seq = len(self._outbox) + 1
            self._outbox.append({"seq": seq, "method": method, "params": params, "result": result})
            self._changed.notify_all()
        return result

    def _completion(self, request: Json) -> bytes:
        """Act on the last line that the user wrote."""
        line, answered = "", False
        for message in request["messages"]:
            content = message.get("content") or ""
            if not isinstance(content, str):
                content = "\n".join(block.get("text", "") for block in content)
            if message["role"] == "user" and not content.startswith("<<<"):  # skip added context
                line = content.partition("\n\nRuntime: ")[0].strip().rpartition("\n")[2]
                answered = False
            answered |= message["role"] == "tool"
        deltas: list[Json] = []
        finish = "stop"
        if "exec: " in line and not answered:
            function = {
                "name": "exec",
                "arguments": json.dumps({"command": line.partition("exec: ")[2]}),
            }
            call = {
                "index": 0,
                "id": secrets.token_hex(8),
                "type": "function",
                "function": function,
            }
            deltas, finish = [{"tool_calls": [call]}], "tool_calls"
        else:
            for block in f"echo: {line[-200:]}".split(" || "):
                deltas += [{"reasoning_content": "..."}] * bool(deltas) + [{"content": block}]
        choices = [{"index": 0, "delta": delta} for delta in deltas]
        choices.append({"index": 0, "delta": {}, "finish_reason": finish})
        events = [json.dumps({"id": "rig", "choices": [choice]}) for choice in choices]
        return "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"]).encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def _body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def do_POST(self) -> None:
        rig, url = self.server.rig, urlsplit(self.path)
        status, kind = 200, "application/json"
        try:
            args = _parse_body(self.headers.get("Content-Type", ""), self._body())
            if url.netloc and f"http://{url.netloc}" != rig.stand_in_url:
                raise LookupError("the rig forwards nothing")
            args.update(parse_qsl(url.query))
            if url.path.startswith("/file/bot"):
                kind, data = "image/png", PHOTO
            elif url.path.startswith("/bot"):
                result = rig._telegram(url.path.rpartition("/")[2], args)
                data = json.dumps({"ok": True, "result": result}).encode()
            elif url.path == "/v1/chat/completions":
                kind, data = "text/event-stream", rig._completion(args)
            else:
                raise LookupError(f"no route {url.path}")
        except (LookupError, TypeError, ValueError, RuntimeError) as error:
            status = 400
            data = json.dumps(
                {"ok": False, "error_code": status, "description": repr(error)}
            ).encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def do_CONNECT(self) -> None:
        self.send_error(403, "the rig forwards nothing")

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # a stopping Gateway drops its long poll
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass


class _Server(ThreadingHTTPServer):
    def __init__(self, rig: StandIns) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.rig = rig
