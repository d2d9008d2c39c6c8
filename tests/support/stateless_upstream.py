"""A server on the official SDK that refuses the handshake. With `http`, it prints its port."""

import json
import os
import socket
import sys
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp_types import ElicitRequest, ElicitRequestFormParams, InputRequiredResult
from pydantic import Field
from starlette.responses import JSONResponse

REFUSAL = {"jsonrpc": "2.0", "error": {"code": -32022, "message": "Unsupported protocol version"}}
server = MCPServer("stateless", log_level="ERROR")


@server.tool()
async def greet(
    region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], ctx: Context
) -> str | InputRequiredResult:
    if ctx.input_responses:
        return f"Hello, {ctx.input_responses['who'].content['name']} in {region}"
    schema = {"type": "object", "properties": {"name": {"type": "string"}}}
    question = ElicitRequest(
        params=ElicitRequestFormParams(message="Who?", requested_schema=schema)
    )
    return InputRequiredResult(input_requests={"who": question})


@server.resource("note://one")
def note() -> str:
    return "A note"


if "http" in sys.argv:
    modern = server.streamable_http_app()

    async def app(scope, receive, send):
        old = scope["type"] == "http" and b"mcp-method" not in dict(scope["headers"])
        await (JSONResponse(REFUSAL | {"id": None}, 400) if old else modern)(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
else:
    print(json.dumps(REFUSAL | {"id": json.loads(os.read(0, 1 << 16))["id"]}), flush=True)
    server.run()
