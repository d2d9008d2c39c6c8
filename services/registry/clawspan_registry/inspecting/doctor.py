"""Runs `doctor`'s checks over the saved servers, and then its probes."""

from contextlib import aclosing

from clawspan.v1.registry_pb2 import Finding
from clawspan_common.errors import ClawspanError
from clawspan_common.rpc.access import Caller
from clawspan_common.rpc.service import Context
from clawspan_registry.definitions import schema
from clawspan_registry.definitions.definition import Definition
from clawspan_registry.definitions.snapshot import Snapshot, secret_names
from clawspan_registry.inspecting.checks import ERROR, Checks, error, info, warning
from clawspan_registry.inspecting.status import auth_statuses

Findings = dict[str, list[Finding]]


def section_findings(snapshot: Snapshot) -> list[Finding]:
    issues = schema.settings_issues(snapshot.section, snapshot.host.variables)
    found = [error("invalid-setting", f"{issue}.") for issue in issues]
    if "mcpServers" in snapshot.config:
        advice = f"Run `clawspan import {snapshot.location}`, then delete that key."
        found.append(error("foreign-block", f"OpenClaw refuses a top-level mcpServers. {advice}"))
    return found


async def examine(
    definitions: list[Definition], snapshot: Snapshot, context: Context, caller: Caller
) -> Findings:
    enabled = [definition for definition in definitions if definition.enabled]
    logins = await auth_statuses(enabled, snapshot, context.peers, caller)
    checks = Checks(snapshot, await _known_secrets(enabled, snapshot, context, caller))
    return {found.name: list(checks.of(found, logins.get(found.name))) for found in definitions}


async def add_probes(
    findings: Findings, snapshot: Snapshot, context: Context, caller: Caller
) -> None:
    """Of the enabled servers that have no error so far."""
    from clawspan_registry.inspecting.probing import Prober

    sound = [name for name, found in findings.items() if all(f.level != ERROR for f in found)]
    wanted = [snapshot.servers[name] for name in sound if snapshot.servers[name].enabled]
    async with aclosing(Prober(context, snapshot, caller).each(wanted)) as results:
        async for result in results:
            found = findings[result.name]
            if result.error:
                found.append(error("probe-failed", result.error))
            said = {finding.message for finding in found}
            found += [
                warning("probe-warning", text) for text in result.warnings if text not in said
            ]
            if result.approval_hint:
                found.append(info("unannotated-tools", result.approval_hint))


async def _known_secrets(
    definitions: list[Definition], snapshot: Snapshot, context: Context, caller: Caller
) -> set[str] | None:
    if not any(map(secret_names, definitions)):
        return None
    from clawspan_registry.inspecting.logins import Logins

    try:
        return await Logins(context.peers, snapshot, caller).secret_names()
    except ClawspanError:
        return None
