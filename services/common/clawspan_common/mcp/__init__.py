"""The server side of MCP, on raw JSON-RPC frames, shared by the bridge and the hub."""

#: Set in the environment of each server that the registry starts. It is not one of our settings,
#: so a daemon that such a server starts does not inherit it, and outlives the server.
TREE_MARK = "MCP_PROCESS_TREE"
