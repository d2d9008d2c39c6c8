"""The registry's answers in the shapes of `openclaw mcp … --json`."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from clawspan.v1 import registry_pb2 as pb

Document = dict[str, Any]


def status(answer: pb.GetStatusResponse) -> Document:
    return {"path": answer.location, "servers": list(map(_server_status, answer.servers))}


def _server_status(server: pb.ServerStatus) -> Document:
    document: Document = {
        "name": server.name,
        "configured": True,
        "enabled": server.enabled,
        "ok": server.enabled and bool(server.transport),
    }
    if server.transport:
        document |= {
            "transport": server.transport,
            "launch": server.launch,
            "requestTimeoutMs": _number(server.request_timeout_ms),
            "connectionTimeoutMs": _number(server.connection_timeout_ms),
            "supportsParallelToolCalls": server.supports_parallel_tool_calls,
        }
    objects = {
        "toolFilter": server.tool_filter_json,
        "codex": server.codex_json,
        "authStatus": server.auth_status_json,
    }
    document |= _present(auth=server.auth, shared=server.shared, problem=server.problem)
    document |= {key: json.loads(text) for key, text in objects.items() if text}
    if server.HasField("connected_principals"):
        document["connectedPrincipals"] = server.connected_principals
    return document


def doctor(answer: pb.CheckServersResponse, repairs: Sequence[str]) -> Document:
    servers = [
        {"name": server.name, "ok": is_ok(server.findings), "issues": _issues(server.findings)}
        for server in answer.servers
    ]
    ok = is_ok(answer.findings) and all(server["ok"] for server in servers)
    ours = _present(issues=_issues(answer.findings), checkedOn=answer.host, repairs=list(repairs))
    return {"path": answer.location, "ok": ok, "servers": servers} | ours


def is_ok(findings: Iterable[pb.Finding]) -> bool:
    return all(finding.level != "error" for finding in findings)


def _issues(findings: Iterable[pb.Finding]) -> list[Document]:
    return [{"level": f.level, "code": f.code, "message": f.message} for f in findings]


def probe(results: Sequence[pb.ServerProbe]) -> Document:
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    unusable = [{"serverName": r.name, "message": r.error} for r in results if r.unusable]
    return {
        "generatedAt": now,
        "servers": {result.name: _server_probe(result) for result in results if not result.error},
        "tools": sorted(tool for result in results for tool in result.tools),
        "diagnostics": [
            {
                "serverName": result.name,
                "safeServerName": result.safe_name,
                "launchSummary": result.launch,
                "message": result.error,
            }
            for result in results
            if result.error and not result.unusable
        ],
    } | _present(unusable=unusable)


def _server_probe(result: pb.ServerProbe) -> Document:
    changes = {kind: kind in result.list_changed for kind in ("tools", "resources", "prompts")}
    return {
        "launch": result.launch,
        "transport": result.transport,
        "tools": result.tool_count,
        "codexApprovalMode": result.approval_mode,
        "requestTimeoutMs": _number(result.request_timeout_ms),
    } | _present(
        approvalHint=result.approval_hint,
        supportsParallelToolCalls=result.supports_parallel_tool_calls,
        filteredTools=result.filtered_tool_count,
        resources=result.resources,
        prompts=result.prompts,
        listChanged=result.list_changed and changes,
        warnings=list(result.warnings),
    )


def _present(**values: object) -> Document:
    return {key: value for key, value in values.items() if value}


def _number(value: float) -> float:
    return int(value) if value.is_integer() else value
