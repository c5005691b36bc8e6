import json

import pytest

from presetd.providers.table import PROVIDERS
from presetd.providers.tool_schemas import legal_schema
from tests.support.provider import ScriptedProvider, call, raw, say

TEXT = {"type": "string"}


def having(**properties):
    return {"type": "object", "properties": properties}


def legal(schema, provider="openai"):
    return legal_schema(schema, PROVIDERS[provider])


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        (having() | {"required": []}, having()),
        ({"type": ["array", "null"]}, {"type": ["array", "null"], "items": {}}),
        ({"anyOf": [{"type": "array"}]}, {"anyOf": [{"type": "array", "items": {}}]}),
        ({"type": "array", "items": [TEXT]}, {"type": "array", "prefixItems": [TEXT], "items": {}}),
        ({"type": "object", "required": ["b"]}, having(b={}) | {"required": ["b"]}),
        (TEXT | {"required": False}, TEXT),
        ({"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}),
        ({"pattern": r"^\p{L}+$"}, {"description": r"Must match ^\p{L}+$"}),
        (True, {}),
        (having(required=TEXT, items=TEXT),) * 2,
        ({"default": {"type": "array", "required": []}},) * 2,
    ],
)
def test_each_part_of_a_schema_is_made_legal(given, sent):
    assert legal(having(a=given)).sent == having(a=sent)


def test_the_top_is_always_an_object_with_properties():
    assert legal({"required": []}).sent == having()
    assert legal({"$ref": "#/$defs/a", "$defs": {"a": having(b=TEXT)}}).sent["properties"] == {"b": TEXT}


def test_aliases_are_legal_and_distinct_and_say_what_they_stand_for():
    names = ["page[size]", "page_size", "page size", "$filter", "名前", "x" * 70]
    sent = legal(having(**dict.fromkeys(names, TEXT)) | {"required": names}).sent
    aliases = ["page_size_2", "page_size", "page_size_3", "filter", "field", "x" * 58]
    assert list(sent["properties"]) == sent["required"] == aliases
    assert sent["properties"]["filter"]["description"] == "Stands for `$filter`."


@pytest.mark.parametrize("provider", ["openai", "gemini"])
def test_only_declared_properties_are_mapped_back_and_values_keep_their_text(provider):
    rows = {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/row"}]}}
    schema = legal(having(rows=rows, free={}) | {"$defs": {"row": having(**{"@id": TEXT})}}, provider)
    written = '{"rows":[{"id":1.10}],"free":{"id":2}}'
    assert schema.for_tool(written) == '{"rows":[{"@id":1.10}],"free":{"id":2}}'
    assert schema.for_model(schema.for_tool(written)) == written
    assert schema.for_tool('{"rows":[{"id"') == '{"rows":[{"id"'


def test_a_reference_follows_a_renamed_property():
    sent = legal(having(**{"a b": TEXT, "c": {"$ref": "#/properties/a%20b"}})).sent
    assert sent["properties"]["c"] == {"$ref": "#/properties/a_b"}


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_the_tool_gets_its_own_names_and_the_model_only_legal_ones(site, provider, api):
    site.models(default={"api": api})
    parameters = having(**{"page[size]": {"type": "integer"}}) | {"required": ["page[size]"]}
    with ScriptedProvider() as service:
        url = f"{service.url}/responses"
        tool = {"type": "http", "name": "rows", "description": "Lists.", "url": url, "parameters": parameters}
        service.script(raw(b"None", "text/plain"))
        provider.script(call("rows", {"page_size": 5}), say("Done."))

        [made] = site.serve(tools=[tool]).chat("List")["tool_calls"]

    assert service.requests == [made["arguments"]] == [{"page[size]": 5}]
    assert "page[size]" not in json.dumps(provider.requests).replace("Stands for `page[size]`", "")
