"""The least MCP server, so that a proxy's own cost shows.

Its first argument is its number of tools. With `quick` after it, it starts more slowly, but spends
less on a large message.
"""

import io
import json
import sys

if "quick" in sys.argv:
    from msgspec.json import decode, encode

    from clawspan_common.memory import reuse_freed_memory

    reuse_freed_memory()
else:
    decode, encode = json.loads, lambda message: json.dumps(message).encode()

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

for line in io.BufferedReader(io.FileIO(0), 1 << 20):
    message = decode(line)
    if "id" not in message:
        continue
    if message["method"] == "tools/call":
        body = {"result": {"content": [{"type": "text", **message["params"]["arguments"]}]}}
    elif message["method"] in FIXED:
        body = {"result": FIXED[message["method"]]}
    else:
        body = {"error": {"code": -32601, "message": "no such method"}}
    sys.stdout.buffer.write(encode({"jsonrpc": "2.0", "id": message["id"], **body}) + b"\n")
    sys.stdout.flush()
