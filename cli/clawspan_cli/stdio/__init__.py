"""The commands that an MCP client starts, and the pump that they share."""
