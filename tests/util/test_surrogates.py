import json
import re

from hypothesis import given
from hypothesis import strategies as st

from presetd.util.surrogates import without_lone_surrogates

PIECES = ["\ud83d", "\ude00", "😀", "\\", "ud83d", "ude00", "é", '"']


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_only_lone_halves_are_replaced(text):
    sent = json.dumps(text)
    wanted, lone = re.subn("[\ud800-\udfff]", "\ufffd", json.loads(sent))

    fixed = without_lone_surrogates(sent)

    assert (json.loads(fixed), fixed != sent) == (wanted, lone > 0)
