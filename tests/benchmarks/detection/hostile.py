"""Texts that make each part of the search work as hard as it can, and prose to compare them with."""

HOSTILE = {
    "prose": "The parcel left our depot on Monday, and should be with you soon. ",
    "one word": "a",
    "one number": "4",
    "single digits": "0 1 ",
    "pairs of digits": "01 ",
    "groups of four": "4111 ",
    "pluses": "+1 2 ",
    "at signs": "a@b.",
    "long domains": "a@" + "b1.2" * 30,
    "addresses": "a@b.de ",
    "countries": "DE89",
    "escapes": "%40\\n",
    "backslashes": "\\",
}


def hostile(name, size):
    return HOSTILE[name] * (size // len(HOSTILE[name]))
