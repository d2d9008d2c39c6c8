"""MCP Apps: the views that tool calls open, and what an App may do from one."""
