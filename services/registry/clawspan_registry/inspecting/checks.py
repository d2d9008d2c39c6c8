"""What `doctor` looks for in one definition, in the order in which OpenClaw reports it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from clawspan.v1.registry_pb2 import Finding
from clawspan_common.errors import ClawspanError
from clawspan_common.openclaw import references
from clawspan_common.openclaw.paths import user_path
from clawspan_common.redaction import redact_text
from clawspan_registry.definitions import hub_entries, legacy, masking
from clawspan_registry.definitions.definition import STDIO, Definition
from clawspan_registry.definitions.snapshot import Snapshot, references_of, secret_names
from clawspan_registry.upstream import environment

if TYPE_CHECKING:
    from clawspan.v1.oauth_pb2 import AuthStatus

ERROR = "error"


def error(code: str, message: str) -> Finding:
    return Finding(level=ERROR, code=code, message=message)


def warning(code: str, message: str) -> Finding:
    return Finding(level="warning", code=code, message=message)


def info(code: str, message: str) -> Finding:
    return Finding(level="info", code=code, message=message)


class Checks:
    """`secrets` are the names of the named secrets that exist; None if that is not known."""

    def __init__(self, snapshot: Snapshot, secrets: Collection[str] | None) -> None:
        self._snapshot, self._secrets = snapshot, secrets
        self._saved = snapshot.entries
        self._origin = snapshot.host.origin
        self._where = " on the registry's host" * snapshot.host.remote
        self._which = cache(shutil.which)

    def of(self, definition: Definition, login: AuthStatus | None) -> Iterator[Finding]:
        for issue in definition.issues:
            yield error("invalid-entry", f"{issue}. Replace the entry with `set`, or `unset` it.")
        if not definition.enabled:
            yield warning("disabled", "It is disabled. `configure --enable` switches it on.")
        elif not definition.issues:
            yield from self.reachability(definition, login)
        yield from _literal_secrets(definition)
        if definition.entry.get("toolFilter") == {}:
            yield warning("empty-filter", "toolFilter has neither list, so it filters nothing.")
        if old := legacy.refused_keys(self._saved[definition.name]):
            yield warning(
                "old-keys",
                f"OpenClaw now refuses {', '.join(old)}. Run `clawspan doctor --fix`.",
            )
        if secret_names(definition) and not self._is_behind_hub(definition):
            yield info(
                "needs-hub",
                "OpenClaw cannot expand ${secret:…}, so it can use this server only through the "
                "hub. `clawspan publish` sets that up.",
            )

    def reachability(self, definition: Definition, login: AuthStatus | None) -> Iterator[Finding]:
        try:
            self._snapshot.require_usable(definition)
        except ClawspanError as failure:
            yield error(failure.reason.lower().replace("_", "-"), failure.message)
            return
        for name in references_of(definition):
            if not self._has_value(name):
                yield error("unset-variable", self._snapshot.explain_unset(name))
        if definition.transport == STDIO:
            yield from self._program(definition)
        else:
            yield from _login(definition, login)
            yield from self._tls(definition)

    def _has_value(self, name: str) -> bool:
        if name.startswith(references.SECRET):
            return self._secrets is None or name.removeprefix(references.SECRET) in self._secrets
        return bool(self._snapshot.host.variables.get(name))

    def _expanded(self, text: str) -> str:
        """Empty if it cannot be known, which has been reported already or is a secret."""
        value, unset = references.expand(text, self._snapshot.host.variables)
        return "" if unset else str(value)

    def _program(self, definition: Definition) -> Iterator[Finding]:
        command, cwd = self._expanded(definition.command.strip()), self._expanded(definition.cwd)
        folder = Path(self._origin.cwd, cwd)
        path = self._expanded(definition.env.get("PATH", "")) or self._origin.env.get(
            "PATH", os.defpath
        )
        if command and not self._finds(command, folder, path):
            advice = "Install it, or give its full path."
            if " " in command:
                advice = "Its arguments belong in args, each given with --arg."
            elif command.startswith("~"):
                advice = "`~` is not expanded; write ${HOME}."
            shown = redact_text(definition.command)
            yield error("no-command", f"{shown} is not an executable file{self._where}. {advice}")
        if cwd and not os.path.isdir(folder):  # noqa: PTH112 (it never raises)
            yield error("no-folder", f"cwd {definition.cwd} is not a folder{self._where}.")
        for key in filter(environment.is_blocked, definition.env):
            yield warning(
                "blocked-env",
                f"env.{key} is blocked, so the server does not get it. To pass it on purpose, "
                f"export it and name it in {environment.PASS_ENV}.",
            )

    def _finds(self, command: str, folder: Path, path: str) -> bool:
        if "/" in command:
            return bool(self._which(str(folder / command)))
        folders = (os.path.join(folder, part) for part in path.split(os.pathsep))  # noqa: PTH118
        return bool(self._which(command, path=os.pathsep.join(folders)))

    def _tls(self, definition: Definition) -> Iterator[Finding]:
        if not definition.ssl_verify:
            yield warning(
                "tls-unverified", "sslVerify is false, so anyone on the way can pose as it."
            )
        for key in ("clientCert", "clientKey"):
            written = definition.entry.get(key, "").strip()
            text = self._expanded(written)
            if text and not os.path.isfile(user_path(text, self._origin)):  # noqa: PTH113
                yield error(
                    "no-tls-file", f"{key} {redact_text(written)} is not a file{self._where}."
                )

    def _is_behind_hub(self, definition: Definition) -> bool:
        written = self._snapshot.config.get("mcp", {}).get("servers", {}).get(definition.name)
        return hub_entries.front_of(written) is not None


def _login(definition: Definition, login: AuthStatus | None) -> Iterator[Finding]:
    if login is None:
        return
    if login.state != "authorized" and definition.oauth.get("identity") != "per-requester":
        yield warning("not-logged-in", login.problem)
    if any(name.lower() == "authorization" for name in definition.headers):
        yield warning("header-ignored", "Under OAuth, its Authorization header is ignored.")


def _literal_secrets(definition: Definition) -> Iterator[Finding]:
    for key in ("headers", "env", "args", "url", "command"):
        for place in masking.secret_places(definition.entry, key):
            yield warning(
                "literal-secret",
                f"{place} holds a literal secret. Write ${{VAR}} or ${{secret:NAME}} in its place.",
            )
