"""The server side of MCP, on raw JSON-RPC frames, shared by the bridge and the hub."""
