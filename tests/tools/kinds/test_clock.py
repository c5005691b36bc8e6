import re
from datetime import UTC, datetime, timedelta

import pytest


def moment(text):
    return datetime.fromisoformat(re.search(r"\((.+?)\)", text)[1])


async def test_it_tells_the_time_in_a_zone(bench):
    box = await bench.load("clock")
    before = datetime.now(UTC).replace(microsecond=0)
    told = moment(await bench.call("current_time", {"timezone": "Asia/Tokyo"}))
    assert before <= told <= moment(await bench.call("current_time")) <= datetime.now(UTC)
    assert (told.utcoffset(), box.get("current_time").effect) == (timedelta(hours=9), "read")


@pytest.mark.parametrize("zone", ["local", "Europe", "../x", "a\0", "x" * 300])
async def test_an_unknown_zone_gives_the_servers_time_and_says_so(bench, zone):
    await bench.load("clock")
    assert "That is the server's time" in await bench.call("current_time", {"timezone": zone})
