"""The hub: every saved server behind one MCP endpoint."""
