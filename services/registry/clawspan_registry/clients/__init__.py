"""Definitions in the forms of other MCP clients, out and in."""
