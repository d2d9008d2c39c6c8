"""Hides an entry's literal secrets, and puts them back when the hidden form is saved."""

from typing import Any

from clawspan_common.issues import Issue
from clawspan_common.redaction import (
    MASK,
    is_secret_name,
    redact_args,
    redact_text,
    redact_url,
    redact_value,
)

#: What OpenClaw's own editors put in place of a secret.
OPENCLAW_MASK = "__OPENCLAW_REDACTED__"
#: Named like secrets, these hold a word or a path.
NO_SECRETS = ("auth", "clientKey", "client_key")


def masked(entry: Any) -> Any:
    """Also for a broken entry, or one in another client's form."""
    if not isinstance(entry, dict):
        return _masked(entry, "")
    return {key: _masked(value, "" if key in NO_SECRETS else key) for key, value in entry.items()}


def masked_section(section: dict[str, Any]) -> dict[str, Any]:
    servers = {name: masked(entry) for name, entry in section.get("servers", {}).items()}
    return {key: servers if key == "servers" else masked(value) for key, value in section.items()}


def _masked(value: Any, key: str) -> Any:
    if isinstance(value, str):
        return redact_text(redact_url(value)) if key == "url" else redact_value(key, value)
    if isinstance(value, dict):
        return {name: _masked(item, name) for name, item in value.items()}
    if isinstance(value, list) and key == "args":
        shown = redact_args([item if isinstance(item, str) else str(item) for item in value])
        return [old if new == str(old) else new for old, new in zip(value, shown, strict=True)]
    if isinstance(value, list):
        return [_masked(item, key) for item in value]
    return MASK if type(value) in (int, float) and is_secret_name(key) else value


def secret_places(entry: dict[str, Any], key: str) -> list[str]:
    """Where `entry[key]` holds a literal secret, such as `env.TOKEN`, `args.1` or `url`."""
    value = entry.get(key)
    shown = _masked(value, key)
    if isinstance(value, dict):
        return [
            f"{key}.{name}"
            for name in value
            if isinstance(value[name], str) and value[name] != shown[name]
        ]
    if isinstance(value, list):
        return [f"{key}.{at}" for at, item in enumerate(value) if item != shown[at]]
    return [key] if value != shown else []


def unmasked(entry: Any, saved: Any, path: str) -> tuple[Any, list[Issue]]:
    """`entry` with `saved`'s secrets in place of their masks, and the masks that match none."""
    issues: list[Issue] = []

    def restore(new: Any, old: Any, shown: Any, key: str, place: str) -> Any:
        if isinstance(new, dict):
            old, shown = (old, shown) if isinstance(old, dict) else ({}, {})
            return {
                k: restore(v, old.get(k), shown.get(k), k, f"{place}.{k}") for k, v in new.items()
            }
        if isinstance(new, list):
            old, shown = (old, shown) if isinstance(old, list) else ([], [])
            pairs = [
                (None, None) if at is None else (old[at], shown[at])
                for at in _counterparts(new, shown)
            ]
            return [
                restore(new[n], was, seen, key, f"{place}.{n}")
                for n, (was, seen) in enumerate(pairs)
            ]
        if old is not None and (new == OPENCLAW_MASK or (shown != old and new in (shown, MASK))):
            return old
        if new != old and _is_mask(new, key):
            issues.append(
                Issue(place, "has a mask that stands for no saved value; write the value")
            )
        return new

    return restore(entry, saved, masked(saved), "", path), issues


def _counterparts(new: list[Any], shown: list[Any]) -> list[int | None]:
    """For each item, the index of the saved one that it stands for, although others have moved."""
    free: dict[tuple[str, str], list[int]] = {}
    for at, item in enumerate(shown):
        free.setdefault(_signature(shown, at, item), []).append(at)
    found = []
    for at, item in enumerate(new):
        matches = free.get(_signature(new, at, MASK if item == OPENCLAW_MASK else item))
        found.append(matches.pop(0) if matches else None)
    return found


def _signature(items: list[Any], at: int, item: Any) -> tuple[str, str]:
    """A bare mask is told from the others by the flag before it."""
    before = str(items[at - 1]) if at and item == MASK else ""
    return before if before.startswith("-") else "", str(item)


def _is_mask(value: Any, key: str) -> bool:
    """Three stars can also be meant, as in a glob. Not where a secret would have been hidden."""
    if not isinstance(value, str) or not (MASK in value or OPENCLAW_MASK in value):
        return False
    trial = value.replace(MASK, "ghp_" + "A1" * 10 if value == MASK else "x")
    is_login = key == "args" and value.endswith(f":{MASK}")  # Masked for a `-u` before it.
    return OPENCLAW_MASK in value or is_login or masked({key: trial})[key] == value
