"""OAuth logins to MCP servers. Only `provider/` imports the SDK, and only when it must."""
