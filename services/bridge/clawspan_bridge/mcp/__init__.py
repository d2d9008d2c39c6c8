"""The bridge as an MCP server."""
