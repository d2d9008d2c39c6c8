"""One saved server, read from its entry under `mcp.servers`."""

from dataclasses import dataclass, field
from typing import Any

from clawspan_common.issues import Issue

Entry = dict[str, Any]

STDIO, SSE, STREAMABLE_HTTP = "stdio", "sse", "streamable-http"
DEFAULT_CONNECT_TIMEOUT_MS = 30_000
DEFAULT_REQUEST_TIMEOUT_MS = 60_000
#: The key of an entry under which our own settings live. OpenClaw keeps it and ignores it.
OURS = "clawspan"


@dataclass(frozen=True)
class Definition:
    """Two are equal if their names and entries are. One with `issues` has an empty entry."""

    name: str
    #: In the current form. References are unexpanded until `Snapshot.expanded`.
    entry: Entry = field(repr=False)
    #: Why OpenClaw's schema refuses it.
    issues: tuple[Issue, ...] = ()
    enabled: bool = True
    #: What the references stood for, once expanded: to be kept out of messages.
    hidden: tuple[str, ...] = field(default=(), repr=False, compare=False)

    @property
    def transport(self) -> str:
        """Empty if it has none that can be used."""
        if self.command.strip():
            return STDIO
        return str(self.entry.get("transport", SSE)) if self.url else ""

    @property
    def transport_guessed(self) -> bool:
        """A bare URL: try SSE first, then Streamable HTTP."""
        return self.transport == SSE and "transport" not in self.entry

    @property
    def command(self) -> str:
        return str(self.entry.get("command", ""))

    @property
    def args(self) -> list[str]:
        return list(self.entry.get("args", ()))

    @property
    def env(self) -> dict[str, str]:
        """Before the safety filter."""
        return _as_text(self.entry.get("env", {}))

    @property
    def cwd(self) -> str:
        return str(self.entry.get("cwd", "")).strip()

    @property
    def url(self) -> str:
        return str(self.entry.get("url", "")).strip()

    @property
    def headers(self) -> dict[str, str]:
        return _as_text(self.entry.get("headers", {}))

    @property
    def ssl_verify(self) -> bool:
        return bool(self.entry.get("sslVerify", True))

    @property
    def client_cert(self) -> str:
        return str(self.entry.get("clientCert", "")).strip()

    @property
    def client_key(self) -> str:
        return str(self.entry.get("clientKey", "")).strip()

    @property
    def connect_timeout_ms(self) -> float:
        return _whole(self.entry.get("connectionTimeoutMs", DEFAULT_CONNECT_TIMEOUT_MS))

    @property
    def request_timeout_ms(self) -> float:
        return _whole(self.entry.get("requestTimeoutMs", DEFAULT_REQUEST_TIMEOUT_MS))

    @property
    def parallel(self) -> bool:
        return bool(self.entry.get("supportsParallelToolCalls"))

    @property
    def include(self) -> list[str]:
        """Empty means every tool."""
        return [name.strip() for name in self.entry.get("toolFilter", {}).get("include", ())]

    @property
    def exclude(self) -> list[str]:
        return [name.strip() for name in self.entry.get("toolFilter", {}).get("exclude", ())]

    @property
    def uses_oauth(self) -> bool:
        return self.entry.get("auth") == "oauth" and self.transport in (SSE, STREAMABLE_HTTP)

    @property
    def oauth(self) -> dict[str, str]:
        """`scope`, `redirectUrl`, `clientMetadataUrl`, `authProfileId` and `identity`, if set."""
        return dict(self.entry.get("oauth", {}))

    @property
    def approval_mode(self) -> str:
        return str(self.entry.get("codex", {}).get("defaultToolsApprovalMode", ""))

    @property
    def shared(self) -> bool:
        """Whether the hub's sessions share one connection to it."""
        return bool(self.entry.get(OURS, {}).get("shared"))

    def serves_agent(self, agent: str) -> bool:
        """Whether `codex.agents` lets `agent` have it. Without an agent, nothing is limited."""
        agents = self.entry.get("codex", {}).get("agents")
        return not agent or not agents or agent.lower() in (name.strip().lower() for name in agents)


def _whole(milliseconds: float) -> float:
    """Rounded down as OpenClaw does, but never to 0."""
    return max(1.0, float(milliseconds) // 1)


def _as_text(values: dict[str, object]) -> dict[str, str]:
    """Numbers and booleans are spelled as JavaScript would."""

    def spell(value: object) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)

    return {key: spell(value) for key, value in values.items()}
