"""The operations on conversations, which the MCP tools and the RPCs both call."""
