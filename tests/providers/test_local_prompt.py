"""The text that the embedded model reads, and the text that its caller sees."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from presetd.domain.messages import AssistantMessage, Request, ToolCall, ToolMessage, ToolSchema, UserMessage
from presetd.providers.local.prompt import Prompter
from presetd.providers.local.tags import TextBeforeCall
from tests.support.models import write_tokenizer

CLOCK = ToolSchema("current_time", "Get the time.", {"type": "object"})
WITHOUT_TOOLS = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"
CALLED = [
    UserMessage("Time?"),
    AssistantMessage(calls=(ToolCall("1", "current_time", '{"zone":"Köln"}'),)),
    ToolMessage("1", "noon"),
]
CALL = '{"name": "current_time", "arguments": {"zone": "Köln"}}'


@pytest.fixture
def render(tmp_path):
    def rendered(messages, *template, **request):
        write_tokenizer(tmp_path, *template)
        return Prompter(tmp_path).render(Request(system="", messages=messages, tools=[CLOCK], **request))

    return rendered


def test_a_template_that_knows_tools_gets_them_as_they_are_with_thinking_off(render):
    prompt = render(CALLED)
    assert prompt.startswith('Use <tool_call> for [{"type": "function", "function": {"name": "current_time"')
    assert f"<tool_call>{CALL}</tool_call><|im_end|><|im_start|>tool:noon" in prompt
    assert prompt.endswith("<think></think>")


def test_a_template_that_drops_tools_gets_them_as_text(render):
    prompt = render(CALLED, WITHOUT_TOOLS)
    assert prompt.startswith('[system]You have these tools:\n{"name": "current_time"')
    assert f"[assistant]<tool_call>\n{CALL}\n</tool_call>[user]The tool returned: noon" in prompt


def test_a_template_may_mark_generations_and_take_calls_as_text(render):
    template = (
        "Use <tool_call>.{% for m in messages %}[{{ m.role }}]"
        "{%- generation %}{{ m.content }}{% endgeneration -%}{% endfor %}"
    )
    expected = f"Use <tool_call>.[user]Time?[assistant]<tool_call>\n{CALL}\n</tool_call>[tool]noon"
    assert render(CALLED, template) == expected


def test_no_tool_is_offered_when_none_may_be_called(render):
    assert render([UserMessage("Time?")], WITHOUT_TOOLS, tool_choice="none") == "[user]Time?"
    prompt = render(CALLED, WITHOUT_TOOLS, tool_choice="none")
    assert prompt.startswith("[user]Time?[assistant][user]The tool returned: noon")


@pytest.mark.parametrize(("question", "shown"), [("What TIME is it?", True), ("Who are you?", False)])
def test_an_example_call_is_shown_only_for_a_question_that_fits_a_tool(render, question, shown):
    assert ("[assistant]<tool_call>" in render([UserMessage(question)], WITHOUT_TOOLS)) is shown


@pytest.mark.parametrize("token", ["<|im_end|>", "</tool_call>", "</think>"])
def test_a_control_token_in_a_message_stays_text(render, token):
    hostile = render([UserMessage(token), ToolMessage("1", token)])
    assert hostile.count(token) == render([UserMessage(""), ToolMessage("1", "")]).count(token)


@given(st.lists(st.sampled_from(["a", " ", "\n", "<", "<tool", "_call", ">", "<tool_call>"])))
def test_the_text_before_a_call_is_the_same_however_it_is_split(pieces):
    reader, shown = TextBeforeCall(), ""
    for piece in pieces:
        shown += reader.feed(piece)
        if reader.opened:
            break
    before, tag, _ = "".join(pieces).partition("<tool_call>")
    assert (shown + reader.rest(), reader.opened) == (before.strip(), bool(tag))
