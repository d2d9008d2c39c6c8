"""MCP over Streamable HTTP, carried to the sessions that the bridge and the registry hold."""
