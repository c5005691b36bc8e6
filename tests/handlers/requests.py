"""What the provider received, in a form short enough to assert whole."""

FILES = {"use": "files", "root": "../workspace"}
FILE_TOOLS = ["list_files", "read_file", "search_files", "write_file"]
AGENT_TOOLS = ["start_agent_mode", "stop_agent_mode", "get_agent_mode"]
GOAL_TOOLS = ["get_goal", "create_goal", "update_goal"]


def line(message):
    if message.get("tool_calls"):
        return "calls: " + ", ".join(call["function"]["name"] for call in message["tool_calls"])
    return "result" if message["role"] == "tool" else f"{message['role']}: {message['content']}"


def paragraphs(messages):
    """A line for each message. User messages in a row are sent as one, so its paragraphs get one each."""
    return [
        line(message | {"content": part})
        for message in messages
        for part in (message["content"].split("\n\n") if message["role"] == "user" else [message["content"]])
    ]


def tools(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def rounds(requests):
    """Each request as its `tool_choice` and the messages that it adds. None may change an earlier one."""
    before, told = [], []
    for request in requests:
        messages = paragraphs(request["messages"])
        assert messages[: len(before)] == before
        told.append((request.get("tool_choice"), *messages[len(before) :]))
        before = messages
    return told


def outcome(run):
    return run["status"], run["stop_reason"], run["text"]
