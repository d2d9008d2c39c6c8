"""The far side of the channel: what the Gateway sent, recorded as Telegram Bot API calls."""

import base64
import itertools
import threading

from clawspan_cli.simulated.sessions import Route
from clawspan_cli.simulated.wire import Json

#: An 8x8 red PNG.
PHOTO = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAgAAAAICAIAAABLbSncAAAAEUlE"
    "QVR42mP4z8CAFTEMLQkAKP8/wc53yE8AAAAASUVORK5CYII="
)
MESSAGE_CHARS = 4000


class Outbox:
    """Calls that change a chat, oldest first. Any thread may use it."""

    def __init__(self) -> None:
        self._calls: list[Json] = []
        self._changed = threading.Condition()

    def record(self, method: str, params: Json, result: object) -> None:
        with self._changed:
            seq = len(self._calls) + 1
            self._calls.append({"seq": seq, "method": method, "params": params, "result": result})
            self._changed.notify_all()

    def calls(self, method: str | None = None, *, after: int = 0) -> list[Json]:
        """Each is {seq, method, params, result}."""
        with self._changed:
            return [call for call in self._calls[after:] if method in (None, call["method"])]

    def wait(self, method: str, *, contains: str = "", after: int = 0, timeout: float = 60) -> Json:
        """Wait for a call with `seq > after` that has `contains` in one of its params."""

        def find() -> Json | None:
            for call in self.calls(method, after=after):
                if any(contains in str(value) for value in call["params"].values()):
                    return call
            return None

        with self._changed:
            if call := self._changed.wait_for(find, timeout):
                return call
        raise TimeoutError(f"no {method} containing {contains!r} within {timeout} s")


class Channel:
    def __init__(self) -> None:
        self.outbox = Outbox()
        #: Message ids, shared by both directions.
        self.ids = itertools.count(1)
        #: While set, the channel refuses every call with these words.
        self.refusal: str | None = None

    def send_text(self, route: Route, text: str, **extras: object) -> int:
        """Long text becomes several messages. Returns the id of the last."""
        parts = [text[i : i + MESSAGE_CHARS] for i in range(0, len(text), MESSAGE_CHARS)]
        return [self._send("sendMessage", route, {"text": part, **extras}) for part in parts][-1]

    def send_file(self, route: Route, kind: str, file: Json, caption: str, **extras: object) -> int:
        """`kind` is photo, audio, video or document."""
        params: Json = {kind: file, **({"caption": caption} if caption else {})}
        return self._send(f"send{kind.title()}", route, params | extras)

    def _send(self, method: str, route: Route, params: Json) -> int:
        params = {"chat_id": str(route.chat_id), **params}
        if route.topic:
            params["message_thread_id"] = route.topic
        message_id = next(self.ids)
        self.outbox.record(method, params, {"message_id": message_id})
        return message_id
