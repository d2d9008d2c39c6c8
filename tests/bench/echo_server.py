"""The least MCP server, so that a proxy's own cost shows. Its argument is its number of tools."""

import json
import sys

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
ABOUT = "Returns the text that it is given, unchanged. Use it to check that a server answers."
NAMES = ["echo", *(f"echo_{n}" for n in range(1, int(sys.argv[1])))]
FIXED = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "echo", "version": "1"},
    },
    "tools/list": {
        "tools": [{"name": n, "description": ABOUT, "inputSchema": SCHEMA} for n in NAMES]
    },
    "ping": {},
}

for line in sys.stdin.buffer:
    message = json.loads(line)
    if "id" not in message:
        continue
    if message["method"] == "tools/call":
        body = {"result": {"content": [{"type": "text", **message["params"]["arguments"]}]}}
    elif message["method"] in FIXED:
        body = {"result": FIXED[message["method"]]}
    else:
        body = {"error": {"code": -32601, "message": "no such method"}}
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", "id": message["id"], **body}) + "\n")
    sys.stdout.flush()
