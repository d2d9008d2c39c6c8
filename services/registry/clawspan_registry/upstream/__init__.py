"""The connector: an MCP client for stdio, SSE and Streamable HTTP, on raw frames."""
