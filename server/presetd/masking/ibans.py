"""IBANs: a country, that country's length, and the checksum of ISO 13616."""

import re
from collections.abc import Iterator

_COUNTRIES = {
    15: "NO",
    16: "BE",
    18: "AX DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE GG IE IM JE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "AO CV GW LY MZ PT ST",
    26: "DZ IR IS TR",
    27: "BI BL CF CG CM DJ FR GA GF GP GQ GR IT KM MC MF MG MQ MR NC PF PM RE SM TD TF WF YT",
    28: "AL AZ BF BJ BY CI CY DO GT HN HU LB MA ML NE NI PL SN SV TG",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
LENGTHS = {country: length for length, countries in _COUNTRIES.items() for country in countries.split()}
_GAP = r"[\s.+_-]{0,3}+"
_CHECK_DIGITS = re.compile(r"[0-9](?:(?<=[A-Za-z]{2}.)|(?<=[A-Za-z]{2}[ -].))[0-9]")
_AS_NUMBER = {ord(letter): str(int(letter, 36)) for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"}


def ibans(text: str) -> Iterator[tuple[int, int]]:
    for check in _CHECK_DIGITS.finditer(text):
        is_apart = not text[check.start() - 1].isalpha()
        start = check.start() - 2 - is_apart
        country = text[start : start + 2]
        if not (length := LENGTHS.get(country.upper())):
            continue
        if not (rest := re.compile(f"(?:{_GAP}[A-Za-z0-9]){{{length - 4}}}").match(text, check.end())):
            continue
        account = "".join(filter(str.isalnum, rest[0]))
        if int((account + country + check[0]).upper().translate(_AS_NUMBER)) % 97 != 1:
            continue
        # One text in 97 passes by chance: "at 10 we meet in room 4", or a part of a hash or of base64.
        is_glued = text[start - 1 : start].isalnum() or text[rest.end() : rest.end() + 1].isalnum()
        is_in_capitals = (country + account).isupper()
        if account.isdigit() or is_in_capitals or not (is_glued or (is_apart and not country.isupper())):
            yield start, rest.end()
