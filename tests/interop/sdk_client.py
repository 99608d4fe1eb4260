"""An official Python client. It follows the plan on stdin and prints what it saw: see `Scratch.session`."""

import json
import sys
from contextlib import asynccontextmanager

import anyio
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

import mcp
from mcp import types

KIND = sys.argv[1]
PLAN = json.load(sys.stdin)
SEEN = {"tools": [], "results": [], "progress": [], "questions": []}
ProtocolError = mcp.McpError if KIND == "sdk-1" else mcp.MCPError


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_unset=True)


def noting(answer):
    async def callback(_context, params):
        SEEN["questions"].append({key: value for key, value in plain(params).items() if key != "_meta"})
        return answer

    return callback


@asynccontextmanager
async def connect():
    server = PLAN["server"]
    if isinstance(server, list):
        transport = mcp.stdio_client(mcp.StdioServerParameters(command=server[0], args=server[1:], env=PLAN["env"]))
    else:
        http = create_mcp_http_client(headers={"Authorization": f"Bearer {PLAN['token']}"})
        transport = streamable_http_client(server, http_client=http)
    sampled = types.TextContent(type="text", text="Sampled")
    filled = {"name": "Ada", "username": "ada", "email": "none"}
    callbacks = {
        "sampling_callback": noting(types.CreateMessageResult(role="assistant", model="none", content=sampled)),
        "elicitation_callback": noting(types.ElicitResult(action="accept", content=filled)) if PLAN["forms"] else None,
    }
    if KIND == "sdk-1":
        async with transport as (read, write, *_), mcp.ClientSession(read, write, **callbacks) as session:
            await session.initialize()
            yield session
    else:
        async with mcp.Client(transport, mode="2026-07-28" if KIND == "modern" else "legacy", **callbacks) as client:
            yield client


async def call(client, name, arguments, cancel=False):
    with anyio.CancelScope() as scope:

        async def on_progress(progress, _total, _message):
            if cancel:
                scope.cancel()
            else:
                SEEN["progress"].append(progress)

        try:
            return plain(await client.call_tool(name, arguments, progress_callback=on_progress))
        except ProtocolError as failure:
            return {"error": failure.error.data or failure.error.message}
    return "cancelled"


async def main():
    async with connect() as client:
        SEEN["tools"] = [plain(tool) for tool in (await client.list_tools()).tools]
        for planned in PLAN["calls"]:
            SEEN["results"].append(await call(client, **planned))
    print(json.dumps(SEEN))


anyio.run(main)
