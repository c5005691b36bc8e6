"""Tells which credentials a document asks for that its entry doesn't send."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from presetd.tools.kinds.openapi.document import Document, Unusable, mapping, sequence
from presetd.tools.kinds.openapi.operations import Operation
from presetd.tools.kinds.openapi.schemas import clean
from presetd.util.texts import counted

Sent = Collection[tuple[str, str]]  # the place and name of each parameter that the entry sets


def security_warnings(document: Document, operations: list[Operation], sent: Sent) -> list[str]:
    schemes = mapping(mapping(document.root.get("components")).get("securitySchemes"))
    missing = {}
    for name, raw in schemes.items():
        with suppress(Unusable):
            missing[name] = _missing(document.resolve(raw), sent)
    # Many documents define their schemes and never say where they apply.
    is_silent = all(operation.security is None for operation in operations)
    wanting: dict[str, list[str]] = {}
    for operation in operations:
        choices = [{name: []} for name in schemes] if is_silent else sequence(operation.security)
        advice = [" and ".join(filter(None, map(missing.get, mapping(choice)))) for choice in choices]
        if advice and all(advice):
            wanting.setdefault(", or ".join(dict.fromkeys(advice)), []).append(operation.name)
    return [
        f"The document asks for credentials for {counted(len(names), 'operation')}, such as `{names[0]}`. "
        f"Add {advice}."
        for advice, names in wanting.items()
    ]


def _missing(scheme: dict[str, Any], sent: Sent) -> str:
    """What to add to the entry for this scheme, if anything."""
    kind, name = clean(scheme.get("type")).lower(), clean(scheme.get("name"))
    if kind == "mutualtls":
        return "a proxy that holds the client certificate, as `baseUrl`"
    if kind != "apikey":
        word = "Basic" if kind == "basic" else clean(scheme.get("scheme")).capitalize() or "Bearer"
        header, value = "Authorization", f"{word} ${{{'BASE64_LOGIN' if word == 'Basic' else 'API_TOKEN'}}}"
    elif scheme.get("in") == "query":
        return "" if ("query", name) in sent else f"`?{name}=${{API_KEY}}` to `baseUrl`"
    elif scheme.get("in") == "cookie":
        header, value = "Cookie", f"{name}=${{API_KEY}}"
    else:
        header, value = name, "${API_KEY}"
    return "" if ("header", header.lower()) in sent else f'`{header}: "{value}"` to `headers`'
