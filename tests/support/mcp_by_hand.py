"""An MCP server on stdio without the SDK, with the habits that its arguments name."""

import json
import sys

HABITS = sys.argv[1:]
NAME = {"type": "string", "pattern": r"^\p{L}+$"}
TOOLS = [{"name": "greet", "inputSchema": {"type": "object", "properties": {"name": NAME}}}]
TOOLS += [{"name": f"bad{n}", "inputSchema": {"type": "no"}} for n in range(HABITS.count("bad"))]
SIZE = {"type": "number", "minimum": 0, "exclusiveMinimum": True, "required": True, "description": None}
PAIR = {"type": "array", "items": [{"type": "integer"}]}
if "sloppy" in HABITS:
    TOOLS += [
        {"name": "old", "inputSchema": {"properties": {"size": SIZE, "pair": PAIR}, "required": None}},
        {"name": "unset", "inputSchema": {"type": "object", "properties": None}},
    ]
INSTRUCTIONS = "Greet {{ user }} first."


def answer(method, params, number):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "t", "version": "1"}}
        return about | {"protocolVersion": "2024-11-05", "instructions": INSTRUCTIONS}
    if method == "tools/list" and not ("no-paging" in HABITS and "cursor" in params):
        cursors = {"empty": "", "same": "1", "fresh": str(number), "false": False}
        return {"tools": TOOLS, "nextCursor": next((cursors[h] for h in HABITS if h in cursors), None)}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": json.dumps([params["arguments"], HABITS])}]}
    return None


for number, line in enumerate(sys.stdin):
    message = json.loads(line)
    if number == 0 and message["method"] != "initialize":
        if "exits" in HABITS:
            sys.exit("Expected initialize.")
        HABITS += ["spoilt"] * ("sulks" in HABITS)
    if "id" in message:
        result = "spoilt" not in HABITS and answer(message["method"], message.get("params", {}), number)
        outcome = {"result": result} if result else {"error": {"code": -32601, "message": "No."}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}), flush=True)
