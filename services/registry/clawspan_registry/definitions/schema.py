"""What OpenClaw accepts under `mcp`. No message quotes a value, which may be a secret."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import SplitResult, urlsplit

from clawspan_common.issues import Issue
from clawspan_common.openclaw import references
from clawspan_common.openclaw.includes import INCLUDE
from clawspan_common.openclaw.paths import IDENTIFIER
from clawspan_registry.definitions.definition import OURS

#: The version of what we keep under an entry's `clawspan` key, where absent means 1.
OURS_VERSION = 1
RESERVED_NAMES = ("__proto__", INCLUDE)
#: The largest number that JavaScript holds.
MAX_NUMBER = 1.7976931348623157e308
#: No URL parser takes these in a host name.
NOT_IN_HOST = re.compile(r"[\x00-\x20\x7f#%/<>?@\\^|]")
#: OpenClaw takes a host whose last label is a number for an IPv4 address.
ENDS_IN_NUMBER = re.compile(r"(?:^|\.)[0-9]+\.?$")


class Rule(NamedTuple):
    wanted: str
    holds: Callable[[Any], object]
    #: For a list or a map: the rule of each item.
    items: "Rule | None" = None
    #: For an object: the rules of its keys. It may have others only if it is `open`.
    keys: "Mapping[str, Rule] | None" = None
    open: bool = False


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= MAX_NUMBER


def _url(value: Any, schemes: tuple[str, ...] = ("http", "https")) -> SplitResult | None:
    if not isinstance(value, str):
        return None
    try:
        url = urlsplit(value.strip())
        host, _ = url.hostname, url.port
        if host and ":" not in host and ENDS_IN_NUMBER.search(host):
            import socket

            socket.inet_aton(host.removesuffix("."))  # It takes the same short forms, as 127.1.
        encoded = (label[4:] for label in (host or "").split(".") if label.startswith("xn--"))
        if not all(label.encode().decode("punycode").isprintable() for label in encoded):
            return None
    except (ValueError, OSError):
        return None
    return url if url.scheme in schemes and host and not NOT_IN_HOST.search(host) else None


def _is_origin(value: Any) -> bool:
    url = _url(value)
    return bool(
        url and not (url.path.removeprefix("/") or url.query or url.fragment or url.username)
    )


def _one_of(*values: str) -> Rule:
    return Rule(" or ".join(f'"{value}"' for value in values), lambda value: value in values)


def _object(*, open: bool = False, **keys: Rule) -> Rule:
    return Rule("an object", lambda value: isinstance(value, dict), keys=keys, open=open)


def _filled_list(items: Rule) -> Rule:
    return Rule("a list of at least one item", lambda v: isinstance(v, list) and v, items)


BOOLEAN = Rule("true or false", lambda value: isinstance(value, bool))
TEXT = Rule("a string", lambda value: isinstance(value, str))
WORDS = Rule("a string that is not blank", lambda value: isinstance(value, str) and value.strip())
POSITIVE = Rule("a number above 0", lambda value: _is_number(value) and value > 0)
URL = Rule("an http or https URL", _url)
SCALAR = Rule("a string, number or boolean", lambda v: isinstance(v, str | bool) or _is_number(v))
SCALARS = Rule("an object", lambda value: isinstance(value, dict), SCALAR)
AGENT = Rule("an agent's id", lambda v: isinstance(v, str) and IDENTIFIER.fullmatch(v.strip()))
KNOWN_VERSION = Rule(f"{OURS_VERSION}; upgrade clawspan", lambda value: value == OURS_VERSION)

SERVER = _object(
    open=True,
    enabled=BOOLEAN,
    command=TEXT,
    args=Rule("a list", lambda value: isinstance(value, list), TEXT),
    env=SCALARS,
    cwd=TEXT,
    url=URL,
    transport=_one_of("stdio", "sse", "streamable-http"),
    headers=SCALARS,
    connectionTimeoutMs=POSITIVE,
    requestTimeoutMs=POSITIVE,
    supportsParallelToolCalls=BOOLEAN,
    auth=_one_of("oauth"),
    oauth=_object(
        scope=WORDS,
        authProfileId=WORDS,
        redirectUrl=URL,
        clientMetadataUrl=Rule(
            "an https URL with a path",
            lambda value: (url := _url(value, ("https",))) and url.path not in ("", "/"),
        ),
        identity=_one_of("shared", "per-requester"),
    ),
    sslVerify=BOOLEAN,
    clientCert=TEXT,
    clientKey=TEXT,
    toolFilter=_object(include=_filled_list(WORDS), exclude=_filled_list(WORDS)),
    codex=_object(
        agents=_filled_list(AGENT), defaultToolsApprovalMode=_one_of("auto", "prompt", "approve")
    ),
    **{OURS: _object(open=True, version=KNOWN_VERSION, shared=BOOLEAN)},
)
SECTION = _object(
    servers=_object(open=True),
    sessionIdleTtlMs=Rule("a number from 0 up", lambda value: _is_number(value) and value >= 0),
    apps=_object(
        enabled=BOOLEAN,
        sandboxOrigin=Rule("an http or https origin, without a path", _is_origin),
        sandboxPort=Rule("a port from 1 to 65535", lambda v: type(v) is int and 0 < v < 65536),
    ),
)


def entry_issues(name: str, entry: Any, variables: Mapping[str, str]) -> list[Issue]:
    """For an entry in the current form. OpenClaw checks it after expanding `variables`."""
    path = f"mcp.servers.{name}"
    issues = list(_check(entry, SERVER, path, variables))
    if name in RESERVED_NAMES:
        issues.append(Issue(path, "has a name that OpenClaw reserves"))
    if issues:
        return issues
    command = entry.get("command", "").strip()
    if entry.get("transport") == "stdio" and not command:
        issues.append(Issue(f"{path}.transport", 'is "stdio", which needs a command'))
    oauth = entry.get("oauth", {})
    if oauth.get("identity") == "per-requester" and (
        "auth" not in entry or "url" not in entry or "command" in entry or "authProfileId" in oauth
    ):
        needs = 'is "per-requester", which needs auth and url, and no command or authProfileId'
        issues.append(Issue(f"{path}.oauth.identity", needs))
    return issues


def settings_issues(section: Any, variables: Mapping[str, str]) -> list[Issue]:
    """For the section apart from its entries."""
    return list(_check(section, SECTION, "mcp", variables))


def _check(value: Any, rule: Rule, path: str, variables: Mapping[str, str]) -> Iterator[Issue]:
    unset: list[str] = []
    if isinstance(value, str) and "${" in value:
        value, unset = references.expand(value, variables)
    if not rule.holds(value):
        because = f", and OpenClaw has no value for ${{{unset[0]}}}" if unset else ""
        yield Issue(path, f"must be {rule.wanted}{because}")
    elif rule.items:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _check(item, rule.items, f"{path}.{key}", variables)
    elif rule.keys:
        for key, item in value.items():
            if key in rule.keys:
                yield from _check(item, rule.keys[key], f"{path}.{key}", variables)
            elif not rule.open:
                yield Issue(f"{path}.{key}", f"is none of the known keys ({', '.join(rule.keys)})")
