import base64
import json

import pytest

from ctxd.events import ToolResult
from tests.streams.captures import read, replaced

LOG, OTHER = "a line of the log\n" * 100, "another text\n" * 100
TEXT = {"type": "string"}


def answer(id=1, **result):
    return {"jsonrpc": "2.0", "id": id, "result": result}


def shortened(structured, *texts, schema=None):
    """The result as it would leave, were every text in it replaced."""
    listed = answer(0, tools=[{"name": "run", "outputSchema": schema}])
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "run"}}
    frame = answer(content=[{"type": "text", "text": text} for text in texts], structuredContent=structured)
    return replaced(frame, read(listed, call, frame))["result"]


def test_a_tool_is_named_after_its_server_once_that_is_known():
    call = {"jsonrpc": "2.0", "id": "x", "method": "tools/call", "params": {"name": "run", "arguments": {"path": "p"}}}
    result = answer("x", content=[{"type": "text", "text": "no"}], isError=True)
    assert [(event.id, event.tool) for event in read(call, result)] == [("x", "run")] * 2
    called, output = read(answer(0, serverInfo={"name": "ci"}), call, result)
    assert (called.path, output.tool, output.failed) == ("p", "mcp__ci__run", True)


@pytest.mark.parametrize("text", [LOG, "错误日志" * 90, "Log:\n" + LOG, json.dumps({"log": LOG}, indent=2)])
def test_a_copy_in_structured_content_is_the_same_result(text):
    structured = {"log": text if "错" in text else LOG}
    (result,) = read(answer(content=[{"type": "text", "text": text}], structuredContent=structured))
    assert len(result.copies) == 2


def test_other_large_strings_are_results_of_their_own():
    structured = {"code": 1, "title": "short", "parts": [{"out": LOG}, {"out": OTHER}]}
    frame = answer(content=[{"type": "text", "text": json.dumps(structured)}], structuredContent=structured)
    assert [result.text for result in read(frame)] == [json.dumps(structured), LOG, OTHER]
    assert shortened(structured)["structuredContent"] == {"code": 1, "title": "short", "parts": [{"out": "SHORT"}] * 2}


def test_media_links_and_cursors_stay():
    data = bytes(range(256)) * 10
    structured = {
        "picture": {"type": "image", "data": LOG},
        "resource": {"blob": LOG},
        "wrapped": base64.encodebytes(data).decode(),
        "cursor": base64.urlsafe_b64encode(data).decode(),
        "link": "data:image/png;base64," + base64.b64encode(data).decode(),
    }
    assert shortened(structured)["structuredContent"] == structured


def test_an_embedded_resources_text_is_a_result():
    frame = answer(content=[{"type": "resource", "resource": {"uri": "file:///a", "text": LOG}}])
    assert replaced(frame, read(frame))["result"]["content"][0]["resource"] == {"uri": "file:///a", "text": "SHORT"}


RULES = [{"enum": [LOG]}, {"const": LOG}, {"pattern": "^a"}, {"format": "x"}, {"minLength": 9}, {"maxLength": 9999}]


@pytest.mark.parametrize(
    "schema",
    [
        *({"properties": {"logs": {"items": TEXT | rule}}} for rule in [*RULES, {"contentEncoding": "base64"}]),
        {"properties": {"logs": {"$ref": "#/$defs/L"}}, "$defs": {"L": {"anyOf": [{"prefixItems": [RULES[2]]}]}}},
        {"additionalProperties": {"uniqueItems": True}},
        {"patternProperties": {"^l": {"items": RULES[2]}}},
        {"allOf": [{"const": {"logs": [LOG]}}]},
        {"$ref": "#"},
        {"$ref": "other.json"},
        {"properties": {"id": RULES[2]}, "description": "x" * 40_000},
    ],
)
def test_a_string_that_the_schema_restricts_stays(schema):
    result = shortened({"logs": [LOG]}, LOG, schema=schema)
    assert result == {"content": [{"type": "text", "text": "SHORT"}], "structuredContent": {"logs": [LOG]}}


def test_a_rule_on_another_field_protects_only_that():
    schema = {"properties": {"id": RULES[2], "format": TEXT | {"minLength": 1}}, "additionalProperties": RULES[2]}
    assert shortened({"id": LOG, "format": OTHER}, schema=schema)["structuredContent"] == {"id": LOG, "format": "SHORT"}


def test_what_is_not_a_tools_result_yields_nothing():
    frames = [
        {"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": "prompt is too long"}},
        answer(role="assistant", content={"type": "text", "text": LOG}),
        answer(action="accept", content={"notes": LOG}),
        answer(contents=[{"uri": "file:///a", "text": LOG}]),
    ]
    assert read(*frames) == []


def test_structured_content_is_followed_only_so_deep():
    deep = LOG
    for _ in range(500):
        deep = [deep]
    assert read(answer(structuredContent={"deep": deep, "log": OTHER}), only=ToolResult)[0].text == OTHER


ROWS = [{"id": n, "state": "open", "title": f"order number {n}"} for n in range(400)]
ROW = {"type": "object", "properties": {"state": {"enum": ["open"]}, "title": TEXT}}
STRICT = {"properties": {"rows": {"items": ROW, "minItems": 2}}, "additionalProperties": False}


def test_many_small_blocks_are_one_output_and_leave_one_block():
    image = {"type": "image", "data": "AAAA"}
    frame = answer(content=[*({"type": "text", "text": json.dumps(row)} for row in ROWS), image])
    (result,) = read(frame)
    assert result.text.splitlines() == list(map(json.dumps, ROWS))
    assert replaced(frame, [result])["result"]["content"] == [{"type": "text", "text": "SHORT"}, image]


@pytest.mark.parametrize("texts", [[json.dumps({"rows": ROWS}, indent=2)], list(map(json.dumps, ROWS)), ["400 rows"]])
def test_many_structured_rows_are_one_output_with_their_text(texts):
    assert shortened({"rows": ROWS}, *texts) == {
        "content": [{"type": "text", "text": "SHORT"}],
        "structuredContent": {"ctxd": "SHORT", "rows": ROWS[:1]},
    }


def test_rows_stay_valid_where_the_schema_allows_no_other_key():
    rows = shortened({"rows": ROWS}, json.dumps(ROWS), schema=STRICT)["structuredContent"]["rows"]
    assert rows == [ROWS[0] | {"title": "SHORT"}, ROWS[1]]


def test_no_saving_is_claimed_for_a_text_whose_rows_must_stay():
    listed = answer(0, tools=[{"name": "run", "outputSchema": {"const": {"rows": ROWS}}}])
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "run"}}
    frame = answer(content=[{"type": "text", "text": json.dumps(ROWS)}], structuredContent={"rows": ROWS})
    assert [result.keep for result in read(listed, call, frame, only=ToolResult)] == ["not replaceable"]
