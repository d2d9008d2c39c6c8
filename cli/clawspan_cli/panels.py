"""The headings under which `clawspan --help` groups the commands."""

CHAT = "Conversations"
SERVERS = "MCP servers"
LOGINS = "Logins and secrets"
RUNNING = "Running and deploying"
