import pytest

from presetd.errors import GenerationError
from presetd.loop.retries import Again, GiveUp, after_failure

OPEN = {
    "activity": None,
    "output": "none",
    "retries": 0,
    "max_retries": 2,
    "seconds_left": 600,
    "has_fallback": True,
}


def test_the_wait_doubles_from_a_quarter_second_up_to_a_bound():
    cut = GenerationError("cut", "")
    waits = [after_failure(cut, **OPEN | {"retries": n, "max_retries": 9999}) for n in (0, 1, 2, 5000)]
    assert waits == [Again(0.25), Again(0.5), Again(1), Again(8)]


def test_retry_after_sets_the_wait():
    assert after_failure(GenerationError("transient", "", retry_after=30), **OPEN) == Again(30)


@pytest.mark.parametrize("activity", ["hosted_tool", "unknown_event"])
@pytest.mark.parametrize("fault", ["cut", "transient", "quota", "unavailable"])
def test_activity_at_the_provider_forbids_retry_and_fallback(fault, activity):
    verdict = after_failure(GenerationError(fault, ""), **OPEN | {"activity": activity})
    assert isinstance(verdict, GiveUp)
    assert verdict.boundary == activity


def test_a_model_that_cannot_be_loaded_goes_to_its_fallback_at_once():
    assert after_failure(GenerationError("unavailable", ""), **OPEN) == "fall_back"


@pytest.mark.parametrize(("retries", "least"), [(0, 2), (1, 4), (99, 30)])
def test_an_overload_is_waited_for_in_seconds_with_jitter(retries, least):
    busy = GenerationError("transient", "", overloaded=True)
    waits = {after_failure(busy, **OPEN | {"retries": retries, "max_retries": 100}).wait for _ in range(20)}
    assert len(waits) > 1 and least <= min(waits) and max(waits) <= least * 1.5
