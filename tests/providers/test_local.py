"""The real engine in its worker process, on scripted weights and on a real model."""

import asyncio
import json
import shutil

import pytest

from presetd.config.settings import ModelSettings
from presetd.domain.messages import AssistantMessage, Request, ToolCall, ToolMessage, ToolSchema, UserMessage
from presetd.errors import GenerationError
from presetd.providers.entry import ModelEntry
from presetd.providers.local import LocalProvider, engine
from presetd.providers.local.protocol import Generate
from tests.support import models

CLOCK = ToolSchema("current_time", "Get the current time and date.", {"type": "object", "properties": {}})
CITY = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
SYSTEM = "You are a helpful assistant. Answer briefly."
CALLS = ["O", "k", "<tool_call>", "{"]
ENDLESS = ["a", "b", "a"]


class Local:
    def __init__(self, model, folder):
        self.provider = LocalProvider(ModelEntry(provider="local", model=model), folder)
        self.shown = ""
        self.began = asyncio.Event()

    async def show(self, channel, text):
        self.shown += text
        self.began.set()

    async def ask(self, text="Hi", *later, system=SYSTEM, **request):
        request = Request(system=system, messages=[UserMessage(text), *later], **request)
        return await asyncio.wait_for(self.provider.generate(request, self.show), 300)

    async def failure(self, *arguments, **request):
        with pytest.raises(GenerationError) as caught:
            await self.ask(*arguments, **request)
        return caught.value


@pytest.fixture(autouse=True)
def own_engines():
    models.need_engine()
    yield
    engine.stop_all()


@pytest.fixture
def scripted(tmp_path):
    def make(script):
        models.write_scripted_model(tmp_path / "model", script)
        return Local("./model", tmp_path)

    return make


async def test_a_tag_that_is_one_token_arrives_as_a_call(scripted):
    local = scripted(CALLS)
    reply = await local.ask(tools=[CLOCK])
    assert [(call.name, call.arguments) for call in reply.message.calls] == [("current_time", "{}")]
    assert (local.shown, reply.message.text, reply.finish) == ("Ok", "Ok", "stop")


async def test_a_call_where_none_is_allowed_ends_the_reply(scripted):
    reply = await scripted(CALLS).ask(tools=[CLOCK], tool_choice="none")
    assert (reply.message.text, reply.message.calls, reply.finish) == ("Ok", (), "stop")


async def test_a_call_cut_by_the_token_limit_is_not_passed_on(scripted):
    reply = await scripted(CALLS).ask(tools=[CLOCK], settings=ModelSettings(max_tokens=10))
    assert (reply.message.calls, reply.finish, reply.usage.output_tokens) == ((), "max_tokens", 10)


async def test_no_control_token_reaches_the_text(scripted):
    reply = await scripted(["a", "</tool_call>", "<think>", "<|im_start|>", "<", "b"]).ask()
    assert reply.message.text == "a<b"


async def test_required_forces_a_valid_call_from_a_model_that_wants_to_talk(scripted):
    parameters = {"$defs": {"city": CITY}, "properties": {"to": {"$ref": "#/$defs/city"}}, "required": ["to"]}
    reply = await scripted(ENDLESS).ask(tools=[ToolSchema("travel", "", parameters)], tool_choice="required")
    [call] = reply.message.calls
    assert (reply.message.text, call.name) == ("", "travel")
    assert json.loads(call.arguments)["to"]["city"] in ("Paris", "Rome")


async def test_required_forces_no_call_after_a_result(scripted):
    called = AssistantMessage(calls=(ToolCall("1", "current_time", "{}"),)), ToolMessage("1", "noon")
    reply = await scripted(["O", "k"]).ask("Hi", *called, tools=[CLOCK], tool_choice="required")
    assert (reply.message.text, reply.message.calls) == ("Ok", ())


def test_the_engine_is_renewed_only_once_its_cache_has_outgrown_the_limit(tmp_path, monkeypatch):
    from presetd.providers.local import model

    models.write_scripted_model(tmp_path, ["O", "k"])
    loaded = model.Model(tmp_path)
    first = loaded.runner
    order = Generate(1, Request(system="", messages=[UserMessage("Hi")]))
    for limit, kept in ((10**12, True), (-(10**12), False)):
        monkeypatch.setattr(model, "MAX_CACHE_BYTES", limit)
        *pieces, _ = loaded.generate(order, cancelled=lambda: False)
        assert ("".join(piece.text for piece in pieces), loaded.runner is first) == ("Ok", kept)


@pytest.mark.parametrize("tools", [[], [CLOCK]])
async def test_an_output_schema_holds_the_answer_to_json(scripted, tools):
    local = scripted(ENDLESS)
    reply = await local.ask(output_schema=CITY, tools=tools)
    assert json.loads(local.shown) in ({"city": "Paris"}, {"city": "Rome"})
    assert reply.finish == "stop"


async def test_an_output_schema_leaves_room_for_a_call_first(scripted):
    reply = await scripted(["<tool_call>"]).ask(output_schema=CITY, tools=[CLOCK])
    assert [call.name for call in reply.message.calls] == ["current_time"]


async def test_a_refused_request_leaves_the_model_usable(scripted):
    local = scripted(["O", "k"])
    assert (await local.failure("x" * models.WINDOW)).fault == "context_overflow"
    assert "nonsense" in str(await local.failure(settings=ModelSettings(extra={"nonsense": 1})))
    assert (await local.ask()).message.text == "Ok"


async def test_a_killed_worker_cuts_the_generation_and_is_replaced(scripted, tmp_path):
    local = scripted(ENDLESS)

    async def kill(channel, text):
        engine.engine_for(str(tmp_path / "model")).stop()

    with pytest.raises(GenerationError) as caught:
        await local.provider.generate(Request(system="", messages=[UserMessage("Hi")]), kill)
    assert caught.value.fault == "cut"
    assert (await local.ask(settings=ModelSettings(max_tokens=3))).message.text == "aba"


async def test_a_model_that_cannot_be_loaded_is_not_tried_again(scripted, tmp_path):
    first = Local("./model", tmp_path)
    await first.provider.loading()
    fixed = scripted(["O", "k"])
    assert fixed.provider.loading() is None
    failure = await fixed.failure()
    assert failure.fault == "unavailable"
    assert str(failure) == fixed.provider.failure()
    assert str(failure) == f"{tmp_path / 'model'} can't be loaded. There is no such folder."


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda folder: (folder / "model.safetensors").unlink(), "It has no *.safetensors."),
        (lambda folder: (folder / "model.safetensors").write_text("not weights"), "checkpoint"),
        (lambda folder: models.write_tokenizer(folder, None), "It has no chat template."),
        (shutil.rmtree, "There is no such folder."),
    ],
)
async def test_a_damaged_model_is_unavailable_and_says_why(scripted, tmp_path, damage, reason):
    local = scripted(["O", "k"])
    damage(tmp_path / "model")
    failure = await local.failure()
    assert failure.fault == "unavailable"
    assert reason in str(failure)


async def test_a_name_that_is_no_model_id_is_unavailable(tmp_path):
    assert "neither a folder nor a Hugging Face id" in str(await Local("qwen3:8b", tmp_path).failure())


@pytest.fixture
def real(tmp_path):
    models.need_real_model(models.UNTRAINED_ON_TOOLS)
    return Local(models.UNTRAINED_ON_TOOLS, tmp_path)


@models.on_real_model
async def test_a_model_not_trained_on_tools_calls_one_and_answers_with_its_result(real):
    asked = await real.ask("What time is it?", tools=[CLOCK])
    [call] = asked.message.calls
    assert (call.name, real.shown) == ("current_time", "")

    result = ToolMessage(call.id, "It is 14:37 UTC on Monday, 4 January 2027 (2027-01-04T14:37:09+00:00).")
    answered = await real.ask("What time is it?", asked.message, result, tools=[CLOCK])
    assert "14:37" in answered.message.text
    assert not answered.message.calls


@models.on_real_model
async def test_a_model_that_repeats_its_call_answers_with_the_result_instead(real):
    number = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}
    answered = await real.ask(
        "Cancel order 17.",
        AssistantMessage(calls=(ToolCall("1", "cancel_order", '{"number":17}'),)),
        ToolMessage("1", "Order 17 is cancelled."),
        system="Call cancel_order when asked to cancel an order.\n\n"
        "You help the customers of a shop. Answer briefly.",
        tools=[ToolSchema("cancel_order", "Cancel an order.", number)],
    )
    assert "17 is cancelled" in answered.message.text
    assert not answered.message.calls


@models.on_real_model
async def test_a_cancel_frees_the_model_for_the_next_request(real):
    # Left to run, this takes several times as long as the next request may wait.
    endless = ModelSettings(max_tokens=8000, extra={"ignore_eos": True})
    running = asyncio.create_task(real.ask("Tell a long story.", settings=endless))
    await asyncio.wait_for(real.began.wait(), 300)
    running.cancel()
    reply = await asyncio.wait_for(real.ask("What is the capital of France?"), 120)
    assert running.cancelled()
    assert "Paris" in reply.message.text


@models.on_real_model
async def test_the_default_model_writes_letters_beyond_ascii_into_a_call(tmp_path):
    models.need_real_model()
    name = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    tools = [ToolSchema("add_customer", "Add a customer.", name)]
    reply = await Local(models.DEFAULT, tmp_path).ask("Add the customer Jörg Müller.", tools=tools)
    assert [json.loads(call.arguments) for call in reply.message.calls] == [{"name": "Jörg Müller"}]
