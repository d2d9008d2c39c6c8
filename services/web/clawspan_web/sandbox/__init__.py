"""The second listener, on whose origin MCP Apps run, away from the Control UI."""
