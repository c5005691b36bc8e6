"""What cards and phone numbers share: groups of digits, and the words before a number that say what it is."""

import re

_DIGITS = re.compile("[0-9]+")
_NUMBER = r"(?:[ _-]?(?:numbers?|nummer|no\.?|nr\.?|id|code))"
# What stands between a label and its value. The last heading of a table is no label for the next line.
LEADS_TO = r"""(?:\ (?:is|ist|lautet))? (?:[\ \t:=\#"'*?-]{0,6} | :\s{1,8}) \Z"""
_OTHER_LABEL = re.compile(
    rf"""(?: (?<![a-z])(?: order|invoice|ticket|tracking|reference|ref|serial|sku|ean|gtin|isbn|imei|id
                         | bestellung|rechnung|auftrag|sendung|artikel|timestamp|verwendungszweck ){_NUMBER}?
           | (?: customer|account|item|article|case|contract|parcel|booking|transaction|bestell|rechnungs
               | auftrags|sendungs|kunden|vertrags|serien|konto|vorgangs|buchungs|paket ){_NUMBER} )
         {LEADS_TO}""",
    re.IGNORECASE | re.VERBOSE,
)


def groups(text: str, run: re.Match[str]) -> list[re.Match[str]]:
    return list(_DIGITS.finditer(text, *run.span()))


def follows(label: re.Pattern[str], text: str, start: int) -> bool:
    return label.search(text, max(start - 40, 0), start) is not None


def is_called_something_else(text: str, start: int, end: int) -> bool:
    """Whether the number is written in one piece, right after words such as "order no."."""
    return text[start:end].isdigit() and follows(_OTHER_LABEL, text, start)
