"""What an operator changes: sessions, paired devices and the configuration."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from clawspan_cli.simulated.methods.table import method
from clawspan_cli.simulated.sessions import Session, said
from clawspan_cli.simulated.state import State
from clawspan_cli.simulated.wire import (
    ADMIN,
    PAIRING,
    READ,
    Json,
    Link,
    Name,
    Params,
    Refusal,
    now_ms,
)

CONFIG_PATH = "/simulated/openclaw.json"
REDACTED = "__OPENCLAW_REDACTED__"
_SECRET_PATH = re.compile(r"\.(env|headers)\.|(?i:token|password|secret|apikey)$")
_SECRET_URL = re.compile(r"://[^/]*@|[?&][^=]*(?i:token|key|secret|password)=")


class Key(Params):
    key: Name


def _existing(state: State, key: str) -> Session:
    if key not in state.sessions:
        raise Refusal("session not found")
    return state.sessions[key]


@method("sessions.reset", ADMIN)
def reset(state: State, link: Link, params: Key) -> Json:
    state.reset(state.session(params.key))
    return {"ok": True, "key": params.key}


@method("sessions.delete", ADMIN)
def delete(state: State, link: Link, params: Key) -> Json:
    if session := state.sessions.get(params.key):
        state.delete(session)
    return {"ok": True, "key": params.key, "deleted": session is not None}


class Injection(Params):
    session_key: Name
    message: Name


@method("chat.inject", ADMIN)
def inject(state: State, link: Link, params: Injection) -> Json:
    session = _existing(state, params.session_key)
    entry = state.append(session, said(params.message, model="gateway-injected"))
    return {"ok": True, "messageId": entry.id}


class Pairing(Params):
    request_id: Name


@method("device.pair.approve", PAIRING)
def approve(state: State, link: Link, params: Pairing) -> Json:
    device = {"deviceId": state.door.approve(params.request_id)}
    return {"requestId": params.request_id, "device": device}


def _hash(config: Json) -> str:
    return hashlib.sha256(msgspec.json.encode(config)).hexdigest()


def _redacted(value: Any, path: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _redacted(item, f"{path}.{key}") for key, item in value.items()}
    secret = isinstance(value, str) and (_SECRET_PATH.search(path) or _SECRET_URL.search(value))
    return REDACTED if secret else value


def _view(config: Json) -> Json:
    return {"path": CONFIG_PATH, "hash": _hash(config), "config": _redacted(config)}


@method("config.get", READ)
def get_config(state: State, link: Link, params: Params) -> Json:
    view = _view(state.config)
    copies = dict.fromkeys(("parsed", "sourceConfig", "resolved", "runtimeConfig"), view["config"])
    return view | copies | {"exists": True, "valid": True, "raw": None, "issues": []}


class Patch(Params):
    raw: Name
    base_hash: str = ""
    replace_paths: tuple[str, ...] = ()
    note: str = ""


@method("config.patch", ADMIN)
def patch_config(state: State, link: Link, params: Patch) -> Json:
    if not params.base_hash:
        raise Refusal("config base hash required; re-run config.get and retry")
    if params.base_hash != _hash(state.config):
        raise Refusal("config changed since last load; re-run config.get and retry")
    try:
        patched = _merged(state.config, msgspec.json.decode(params.raw, type=dict))
    except msgspec.DecodeError as error:
        raise Refusal(f"config.patch raw must be an object: {error}") from None
    if lost := sorted(set(_shrunk_arrays(state.config, patched)) - set(params.replace_paths)):
        raise Refusal(f"config.patch would remove array entries; pass replacePaths: {lost}")
    changed = [key for key in state.config | patched if state.config.get(key) != patched.get(key)]
    state.config = patched
    state.broadcast("config.changed", {"path": CONFIG_PATH, "hash": _hash(patched), "ts": now_ms()})
    return _view(patched) | {"ok": True, "changedPaths": changed}


def _merged(old: Any, patch: Any) -> Any:
    """A JSON merge patch, in which the redaction marker keeps the old value."""
    if not isinstance(patch, dict):
        return old if patch == REDACTED else patch
    old = old if isinstance(old, dict) else {}
    merged = old | {key: _merged(old.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if value is not None}


def _shrunk_arrays(old: Any, new: Any, path: str = "") -> Iterator[str]:
    if isinstance(old, dict):
        for key, value in old.items():
            after = new.get(key) if isinstance(new, dict) else None
            yield from _shrunk_arrays(value, after, f"{path}.{key}" if path else key)
    elif isinstance(old, list) and not all(isinstance(new, list) and x in new for x in old):
        yield path
