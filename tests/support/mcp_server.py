"""An MCP server on stdio, or with `sse`, `json`, `legacy[-json]` or `old:PATH` on a printed port."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import anyio
import mcp_types as types
import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.sse import SseServerTransport
from mcp.server.stdio import stdio_server

PAGES = {
    None: (["echo", "a.b", "a_b", "bad"], ""),
    "": (["fail", "die", "hang", "big"], "last"),
    "last": (["picture", "environment", "slow", "stubborn"], None),
}


async def list_tools(context, params):
    names, cursor = PAGES[params.cursor if params else None]
    tools = [
        types.Tool(
            name=name,
            input_schema={"type": "object", "properties": {"x": {"type": "no"} if name == "bad" else {}}},
            annotations=types.ToolAnnotations(read_only_hint=True),
        )
        for name in names
    ]
    return types.ListToolsResult(tools=tools, next_cursor=cursor)


async def call_tool(context, params):
    text = params.name
    with Path("calls").open("a") as calls:  # noqa: ASYNC230
        calls.write(f"{text}\n")
    match params.name:
        case "echo":
            operation = params.meta["presetd/operation_id"]
            text = json.dumps({"arguments": params.arguments, "operation": operation, "pid": os.getpid()})
        case "slow":
            if len(state := params.request_state or "") < 12:
                return types.InputRequiredResult(request_state=state + "....")
            text = state
        case "die":
            os._exit(1)
        case "hang":
            time.sleep(60)  # noqa: ASYNC251
        case "big":
            text = "x" * 17 * 1024 * 1024
        case "environment":
            text = json.dumps(dict(os.environ))
        case "stubborn":
            text = json.dumps([os.getpid(), stubborn_child()])
        case "picture":
            image = types.ImageContent(data="AAAA" * 100, mime_type="image/png")
            return types.CallToolResult(content=[image], structured_content={"width": 2})
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=params.name == "fail")


def stubborn_child():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    return subprocess.Popen(["sleep", "60"]).pid


server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)


async def on_stdio():
    print("A stray line", flush=True)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def as_legacy(header):
    """Spoils the newer handshake, and loses each session that is named in the file `lost`."""
    name, value = header
    if name == b"mcp-session-id":
        with Path("sessions").open("ab") as sessions:
            sessions.write(value)
        if Path("lost").exists() and value in Path("lost").read_bytes():
            return name, b"0"
    return (name, b"2025-11-25") if name == b"mcp-protocol-version" else header


def old_app(path):
    """The transport from before streamable HTTP."""
    transport = SseServerTransport("/messages/")

    async def app(scope, receive, send):
        if scope["type"] != "http":
            return
        if scope["path"] == "/messages/":
            await transport.handle_post_message(scope, receive, send)
        elif (scope["method"], scope["path"]) == ("GET", path):
            async with transport.connect_sse(scope, receive, send) as streams:
                await server.run(*streams, server.create_initialization_options())
        else:
            await send({"type": "http.response.start", "status": 405})
            await send({"type": "http.response.body"})

    return app


def on_http(mode):
    app = server.streamable_http_app(json_response=mode in ("json", "legacy-json"))
    if mode.startswith("old:"):
        app = old_app(mode.removeprefix("old:"))

    async def with_faults(scope, receive, send):
        """The file `status` holds what a proxy in front answers."""
        if scope["type"] == "http" and Path("status").exists():  # noqa: ASYNC240
            status = int(Path("status").read_text())  # noqa: ASYNC240
            await send({"type": "http.response.start", "status": status})
            return await send({"type": "http.response.body"})
        if scope["type"] == "http":
            Path("key").write_bytes(dict(scope["headers"]).get(b"x-key", b""))  # noqa: ASYNC240
        if scope["type"] == "http" and mode.startswith("legacy"):
            scope["headers"] = [*map(as_legacy, scope["headers"])]

        async def relay(message):
            """The file `late` holds the status that a call gets although it has run."""
            if "status" in message:
                late = Path("late").exists() and b"tools/call" in b"".join(body)  # noqa: ASYNC240
                message["status"] = int(Path("late").read_text()) if late else message["status"]  # noqa: ASYNC240
            await send(message)

        async def listen():
            message = await receive()
            body.append(message.get("body", b""))
            return message

        body = []
        return await app(scope, listen, relay)

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(with_faults, log_level="critical")).run([listener])


if __name__ == "__main__":
    on_http(sys.argv[1]) if sys.argv[1:] else anyio.run(on_stdio)
