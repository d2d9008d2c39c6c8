"""MCP's two eras: revisions that open with `initialize`, and those that need no handshake."""

from clawspan_common.mcp.jsonrpc import Json

HANDSHAKE_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_REVISIONS = ("2026-07-28",)

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO_KEY = "io.modelcontextprotocol/clientInfo"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"

#: What a server may ask of a client that declares it.
CLIENT_FEATURES = ("elicitation", "roots", "sampling")
APP_MIME_TYPE = "text/html;profile=mcp-app"
APPS_ABILITY: Json = {"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": [APP_MIME_TYPE]}}}

#: Change notices, each with the flag of `subscriptions/listen` that asks for it.
LIST_CHANGES = {
    "notifications/tools/list_changed": "toolsListChanged",
    "notifications/prompts/list_changed": "promptsListChanged",
    "notifications/resources/list_changed": "resourcesListChanged",
}
RESOURCE_UPDATED = "notifications/resources/updated"

_CACHEABLE = {
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/read",
}


def stateless_result(method: str, result: Json, server_info: Json) -> Json:
    """Add what the stateless era demands of a result, keeping whatever it already says."""
    required: Json = {"resultType": "complete", "_meta": {SERVER_INFO_KEY: server_info}}
    if method in _CACHEABLE:
        required |= {"ttlMs": 0, "cacheScope": "private"}
    return required | result
