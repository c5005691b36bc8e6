"""Labelled texts: the lines of texts.txt, filled with seeded values, in each form that text travels in."""

import json
import random
import re
import string
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import phonenumbers
from faker import Faker

REGIONS = {"en": ["US", "GB"], "de": ["DE"]}
BANKS = [
    "de_DE",
    "de_AT",
    "de_CH",
    "en_GB",
    "en_IE",
    "fr_FR",
    "it_IT",
    "es_ES",
    "nl_NL",
    "nl_BE",
    "pl_PL",
    "no_NO",
]
WIDE = {ord(digit): 0xFF10 + int(digit) for digit in string.digits}
FORMS = {
    "plain": str,
    "json": lambda text: json.dumps(text)[1:-1],
    "json in json": lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
    "url": lambda text: quote(text, safe=""),
    "wide digits": lambda text: text.translate(WIDE),
}


class Text(NamedTuple):
    text: str
    values: list[tuple[int, int, str]]


class Values:
    def __init__(self, language, seed):
        self.language, self.random = language, random.Random(seed)
        self.fake = Faker({"en": "en_US", "de": "de_DE"}[language])
        self.banks = [Faker(locale, providers=["faker.providers.bank"]) for locale in BANKS]
        for fake in [self.fake, *self.banks]:
            fake.seed_instance(self.random.random())

    def _grouped(self, value):
        gap = self.random.choice(["", "", " ", " ", "-", "\xa0", "\u202f", "  ", "\u2011"])
        return gap.join(re.findall(".{1,4}", value))

    def _digits(self, form):
        return re.sub("#", lambda _: self.random.choice(string.digits), form)

    def email(self):
        name = self.random.choice(["{}", "{}", "{}+shop", "{}_1", "{}.x-y"]).format(self.fake.user_name())
        return self.random.choice([str, str, str.upper, str.title])(f"{name}@{self.fake.domain_name()}")

    def iban(self):
        return self.random.choice([str, str, str.lower])(self._grouped(self.random.choice(self.banks).iban()))

    def card(self):
        return self._grouped(self.fake.credit_card_number())

    def phone(self):
        region = self.random.choice([*REGIONS[self.language] * 4, "FR", "CH", "IN", "BR"])
        kind = self.random.choice(
            [phonenumbers.PhoneNumberType.MOBILE, phonenumbers.PhoneNumberType.FIXED_LINE]
        )
        number = phonenumbers.example_number_for_type(region, kind)
        number.national_number += self.random.randrange(10_000) - number.national_number % 10_000
        forms = phonenumbers.PhoneNumberFormat
        national = [forms.NATIONAL] * 2 if region in REGIONS[self.language] else []
        text = phonenumbers.format_number(
            number, self.random.choice([forms.E164, forms.INTERNATIONAL, *national])
        )
        return text.replace(" ", self.random.choice([" ", " ", "-", "\xa0", ""]))

    def order(self):
        forms = ["######", "1#######", "##########", "ORD-2024-######", "###-#######-#######", "A#########"]
        return self._digits(self.random.choice([*forms, "1###############", "#############"]))

    def date(self):
        forms = {
            "en": ["%m/%d/%Y", "%d/%m/%y", "%B %d, %Y"],
            "de": ["%d.%m.%Y", "%d.%m.%y", "%d.%m.%Y %H:%M"],
        }
        form = self.random.choice([*forms[self.language], "%Y-%m-%d", "%Y-%m-%d %H:%M:%S"])
        return self.fake.date_time_between(1_500_000_000, 1_900_000_000).strftime(form)

    def amount(self):
        number = self.random.randrange(10 ** self.random.randint(3, 9)) / 100
        if self.language == "en":
            return self.random.choice([f"${number:,.2f}", f"{number:.2f}", f"{number:,.2f} USD"])
        german = f"{number:,.2f}".translate(str.maketrans(",.", ".,"))
        return self.random.choice([f"{german} €", f"EUR {german}", german])


def texts(language, rounds, seed):
    """A line with generated values comes `rounds` times in each form, and any other line once."""
    values = Values(language, seed)
    for line in Path(__file__).with_suffix(".txt").read_text("utf-8").splitlines():
        if line.startswith(f"{language} "):
            for _ in range(rounds if re.search(r"⟦\w+⟧", line) else 1):
                for name, form in FORMS.items():
                    if name == "plain" or not re.search(r"%[0-9]|&#|\\", line):
                        yield _filled(line[3:].replace("⏎", "\n"), values, form)


def _filled(line, values, form):
    text, labels = "", []
    for at, piece in enumerate(re.split("[⟦⟧]", line)):
        kind, _, value = piece.partition(" ")
        written = form(value or getattr(values, kind)()) if at % 2 else form(piece)
        if at % 2 and kind not in ("order", "date", "amount"):
            labels.append((len(text), len(text) + len(written), kind))
        text += written
    return Text(text, labels)
