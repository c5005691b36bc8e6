import re
import subprocess
import sys

import pytest
from faker import Faker
from hypothesis import given, settings
from hypothesis import strategies as st

from presetd.masking import detect
from presetd.masking.detect import KINDS, PIECE, Detector, faults
from tests.benchmarks.detection.score import meets_target, score
from tests.benchmarks.detection.texts import REGIONS, texts

WORDS = ["Project Falcon", "Straße", "Müller", "C++", "reports", "猎鹰"]
DETECTOR = Detector(KINDS, ["de"], WORDS, [r"\bK-\d{6}\b", r"(?<=PIN )\d+"])


def marked(text, detector=DETECTOR):
    for start, end, kind in reversed(detector.find(text)):
        text = f"{text[:start]}⟦{kind} {text[start:end]}⟧{text[end:]}"
    return text


@pytest.mark.parametrize("language", REGIONS)
def test_the_benchmark_in_short(language):
    labelled = list(texts(language, rounds=5, seed=0))
    counts, mistakes = score(labelled, REGIONS[language])
    assert meets_target(counts), mistakes
    assert all(count["exact"] >= 0.97 * count["values"] > 0 for count in counts.values()), counts
    assert sum(count["false"] for count in counts.values()) <= 0.02 * len(labelled), mistakes


@pytest.mark.parametrize(
    "expected",
    [
        "⟦word PROJECT  falcon⟧'s plan, ⟦word project_falcon⟧.pdf, ⟦word ProjectFalcon⟧, Project Falconry",
        r"?q=⟦word Project+Falcon⟧&r=⟦word Project%20Falcon⟧ \n⟦word M\u00fcller⟧\n",
        "⟦word STRASSE⟧, ⟦word Mu\u0308ller⟧, ⟦word C++⟧ but not C, 关于⟦word 猎鹰⟧的",
        r"C:\⟦word reports⟧",
        "ä ⟦pattern K-123456⟧ \ud800 ⟦pattern K\u2011123456⟧ K-1234567 PIN ⟦pattern 42⟧",
        "请发给⟦email anna@example.com⟧谢谢",
        "\u200b⟦email an\u200bna\uff20example.com⟧\u200b",
        "⟦email a@example.com⟧,⟦email b@example.com⟧/⟦email c@example.com⟧-⟦email d@example.com⟧",
        "⟦email müller@example.com⟧ and ⟦email 4111111111111111@example.com⟧",
        "/avatars/⟦email anna@example.com.png⟧",
        "next=%2Fu%3Fto%3D⟦email anna%2540example.com⟧%26x",
        "⟦iban DE89370400440532013000⟧⟦iban GB29NWBK60161331926819⟧ DE88370400440532013000",
        "⟦card 4111 1111 1111 1111⟧ 12/26, not 4111 1111 1111 1112",
        "7,⟦card 4111111111111111⟧,9",
        "about my order ⟦card 4111111111111111⟧",
        "It is about my order. ⟦phone 0301234567⟧",
        "phone,id\n⟦phone 0301234567⟧,7",
        "Auftrag;Telefon\n17372984;⟦phone 030 1234567⟧",
        '{"order_id": "0301234567", "phone": "⟦phone 1234567⟧"}',
        "⟦phone 030 1234567⟧ 12.03.2024 ⟦phone 0171 2345678⟧ 100 €",
        "100 € ⟦phone 030 1234567⟧,12.50 EUR ⟦phone 0301234567⟧,12 € $12.50,⟦phone 030 1234567⟧",
        "⟦phone +33 1.23.45.67.89⟧ ⟦phone +4915123456787⟧ ⟦phone (+49) 30 1234567⟧",
    ],
)
def test_exactly_the_marked_values_are_found(expected):
    assert marked(re.sub(r"⟦\w+ |⟧", "", expected)) == expected


def test_only_the_chosen_kinds_and_regions_count():
    text = "a@example.com 030 1234567, +49 30 1234567"
    assert (
        marked(text, Detector(["phone"], [], [], [])) == "a@example.com 030 1234567, ⟦phone +49 30 1234567⟧"
    )


def test_a_number_before_a_phone_number_leaves_none_of_it_open():
    detector = Detector(KINDS, ["US"], [], [])
    assert marked("in 2023 +44 7400 123550", detector) == "in 2023 ⟦phone +44 7400 123550⟧"
    assert marked("in 2023 201 555 0123", detector) == "in ⟦phone 2023 201 555 0123⟧"


def test_cards_of_every_scheme_are_found_with_no_word_before_them():
    fake = Faker()
    fake.seed_instance(0)
    for number in (fake.credit_card_number() for _ in range(2000)):
        assert marked(number) == f"⟦card {number}⟧"


def test_values_that_overlap_are_hidden_together():
    assert marked("abcdef", Detector([], [], [], ["abcd", "cdef", "x*"])) == "⟦pattern abcdef⟧"


def test_values_are_found_where_the_pieces_of_a_long_text_meet():
    values = "anna@example.com, DE89 3704 0044 0532 0130 00, 4111 1111 1111 1111, 030 1234567, Project Falcon"
    for before in range(len(values) + 1):
        padding = "\n" * (PIECE - before)
        assert marked(padding + values) == padding + marked(values)


PARTS = [
    *"014 -+().@\\%&;_\n\u200b\ud800\uff14ßİ²",
    "%40",
    "%25",
    r"\u00",
    "&#",
    "(at)",
    "DE89",
    "a@b.de",
    "+49",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*PARTS, "4111", "1111", "030 123456", "Müller"]), max_size=40).map("".join))
def test_any_text_gives_ordered_places_inside_it(text):
    at = 0
    for start, end, _ in DETECTOR.find(text):
        assert at <= start < end <= len(text)
        at = end


def test_a_long_text_is_searched_for_a_pattern():
    text = "word " * 100_000 + "K-123456"
    assert Detector([], [], [], [r"\bK-\d{6}\b"]).find(text) == [(500_000, 500_008, "pattern")]


def test_a_pattern_that_takes_too_long_is_an_error_and_not_an_empty_result(monkeypatch):
    monkeypatch.setattr(detect, "PATTERN_SECONDS", 0.01)
    with pytest.raises(TimeoutError):
        Detector([], [], [], [r"(?=a)(a|aa)+$"]).find("a" * 100 + "!")


def test_faults_name_their_place():
    found = faults(["de", "UK"], ["(", "a"])
    assert [(fault.key, fault.position) for fault in found] == [("regions", 1), ("patterns", 0)]


def test_ordinary_text_loads_no_library():
    code = """
import sys
from presetd.masking.detect import KINDS, Detector
assert not Detector(KINDS, ["DE"], ["Falcon"], []).find("Send 3 parcels by 2024-05-01.")
assert not {"phonenumbers", "regex", "re2"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
