"""Where `extra` goes, and what a generation costs."""

import json

import pytest

from tests.support.provider import error, say

PRIVATE = {"provider": {"data_collection": "deny"}}
SPENT = error(402)


def extras(provider):
    return [{key: each[key] for key in ("provider", "user") if key in each} for each in provider.requests]


def test_a_summary_gets_the_extra_of_the_entry_and_of_the_preset(site, provider):
    site.models(default={"contextWindow": 10_000, "extra": PRIVATE})
    server = site.serve(handlers=["compaction"], modelSettings={"extra": {"provider": {"sort": "price"}}})
    provider.script(say("word " * 200, usage=(9000, 5)), say("Gist."), say("Two."))
    server.chat("One", session="s")
    server.chat("Two", session="s")
    assert extras(provider) == [{"provider": {"data_collection": "deny", "sort": "price"}}] * 3


@pytest.mark.parametrize(("other", "shared"), [({}, PRIVATE), ({"provider": "groq"}, {})])
def test_a_fallback_and_a_judge_get_the_presets_extra_only_on_the_same_server(site, provider, other, shared):
    site.models(default={"fallback": "other"}, other=other | {"extra": {"user": "own"}})
    judge = {"type": "finish_check", "model": "other"}
    provider.script(SPENT, say("Hello."), say("No verdict."))
    provider.respond = lambda body: say("No verdict.")
    site.serve(handlers=[judge], modelSettings={"extra": PRIVATE}).send_chat("Hi")
    assert extras(provider)[:3] == [PRIVATE, shared | {"user": "own"}, shared | {"user": "own"}]


def test_check_warns_of_a_model_that_gets_no_extra_and_explain_shows_the_entrys(site):
    site.models(
        default={"fallback": "same", "extra": {"user": "own"}},
        same={"fallback": "bare"},
        bare={"provider": "ollama", "fallback": "own"},
        own={"provider": "groq", "extra": {"seed": 1}},
    )
    site.preset(modelSettings={"extra": PRIVATE})
    checked = site.cli("check").stdout
    assert checked.count("is not sent") == 1 and "`bare`" in checked and "OLLAMA_CONTEXT_LENGTH" in checked
    assert '"user": "own"' in json.dumps(json.loads(site.cli("explain", "agent", "--format", "json").stdout))


@pytest.mark.parametrize(("price", "cost"), [({}, 3.0), ({"cacheWrite": 2}, 4.0)])
def test_tokens_written_to_the_cache_have_their_own_price(site, provider, price, cost):
    site.models(default={"api": "messages", "price": {"input": 1, "output": 1, **price}})
    provider.script(say("Hello.", usage=(2_000_000, 1_000_000)))  # half of the input is written to the cache
    assert site.serve().chat("Hi")["usage"]["cost"] == cost


def test_usage_and_cost_are_estimated_where_the_provider_reports_none(site, provider):
    site.models(default={"price": {"input": 1e6, "output": 2e6}})
    provider.script(say("word " * 80, usage=None))
    usage = site.serve().chat("word " * 800)["usage"]
    assert usage["estimated"] is True
    assert (usage["input_tokens"], usage["output_tokens"]) == pytest.approx((1000, 100), abs=15)
    assert usage["cost"] == usage["input_tokens"] + 2 * usage["output_tokens"]
