"""Text with exactly one reading, and the bytes that it gives."""

import pytest

from micropatch.router.deterministic.framing import Framed, frame
from micropatch.schemas.json.values import parse
from micropatch.schemas.json_schema.index import SchemaIndex
from micropatch.schemas.submission import MAX_DEPTH

DOC = '{"a":1}'


def read(text, root="object", finish_reason=None):
    framed = frame(text, SchemaIndex({"type": root} if root else {}), finish_reason)
    assert isinstance(framed, Framed), framed
    return framed


@pytest.mark.parametrize(
    ("text", "notes"),
    [
        (f"```json\n{DOC}\n```", "fence"),
        (f"```JSON\r\n{DOC}\r\n```\r\n", "fence"),
        (f"~~~\n{DOC}\n~~~", "fence"),
        (f"```json{DOC}```", "fence"),
        (f"```json\n{DOC}", "fence"),
        (f"{DOC}\n```", "fence"),
        ("```js\n{a: 1};\n```", "bare_key fence prose"),
        (f"\ufeff{DOC}", "byte_order_mark"),
        (f"Here's the plan: {DOC} Hope this helps!", "prose"),
        (f"<tool_call>{DOC}</tool_call>", "prose"),
        (f'<think>{{"a":2}} or {{"a": [</think>{DOC}', "reasoning"),
        (f'<THINKING>\n{{"a":2}}\n</THINKING>\n{DOC}', "reasoning"),
        (f'[THINK]{{"a":2}}[/THINK]{DOC}', "reasoning"),
        (f'<think>I write `</think>` after {{"a":2}}.</think>{DOC}', "reasoning"),
        (f'Perhaps {{"a":2}}.\n</think>\n{DOC}', "reasoning"),
        (f'Perhaps {{"a": two ...\n</think>\n{DOC}', "reasoning"),
        (f'<|channel|>analysis<|message|>{{"a":2}}<|end|><|message|>{DOC}', "prose reasoning"),
        (f"{DOC}\n{{'a': 1}}", "repeated_document"),
        ("{'a': 1}", "single_quotes"),
        ('{\n// Options: 1, 2, etc.\n"a": 1 // e.g. 3, 4, ...\n}', "comment"),
        ('{"a": 1,}', "trailing_comma"),
        ('{"a": 1, "\\u0061": 1}', "repeated_key"),
        ('{\r\n  // the count\r\n  "a": /* one */ 1 # of them\r\n}', "comment"),
    ],
)
def test_wrappers_and_styles_are_read_past_and_named(text, notes):
    assert read(text) == Framed(DOC.encode(), tuple(notes.split()))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Here you go: [1, 2]", [1, 2]),
        ("Sure! [1, 2, 3] Anything else?", [1, 2, 3]),
        ("The results are ['x', 'y'].", ["x", "y"]),
        ("```\n[]\n```", []),
    ],
)
def test_an_array_root(text, value):
    assert parse(read(text, "array").text) == value


@pytest.mark.parametrize(
    ("text", "root", "expected"),
    [
        ("```json\n42\n```", "integer", b"42"),
        ("\ufeff42", "integer", b"42"),
        ("Answer:\n```\n'a {b: 1}'\n```\nDone.", "string", b'"a {b: 1}"'),
        ("<think>False?</think>\nTrue", "boolean", b"true"),
        ("None\r\n", None, b"null"),
        ("-.5", "number", b"-0.5"),
        (f"Here it is:\n{DOC}", None, DOC.encode()),
    ],
)
def test_a_scalar_root_fills_the_reply_or_a_fence(text, root, expected):
    assert read(text, root).text == expected


@pytest.mark.parametrize(
    "content",
    [
        "<think>no</think>",
        "\n</think>\n{b: 2}",
        "<think>",
        "```json\n[1,]\n```",
        "// ... and the rest",
        "True, None, NaN",
        "one\r\ntwo\t\x01",
        "\ufeff\u201c\U0001f600\u201d",
    ],
)
@pytest.mark.parametrize("quote", "'\"")
def test_what_stands_inside_a_string_is_never_altered(content, quote):
    assert parse(read(f"Here it is:\n{{a: {quote}{content}{quote},}}").text) == {"a": content}


def test_escapes_with_one_reading():
    text = r"""['it\'s "x" \"y\"', "it\'s \/ \\' \ud83d\ude00\n"]"""
    assert parse(read(text, "array").text) == ['it\'s "x" "y"', "it's / \\' \U0001f600\n"]


@pytest.mark.parametrize("tail", ["", ","], ids=["strict inside", "restyled"])
def test_numbers_and_key_order_stay_as_written(tail):
    members = f'"z":{"9" * 60},"b":0.1{"0" * 5000}7,"m":1.50,"a":-0,"e":1E+400'
    assert read(f"```\n{{{members}{tail}}}\n```").text == f"{{{members}}}".encode()


def test_the_deepest_document_that_the_limit_allows():
    text = "[" * MAX_DEPTH + "1," + "]" * MAX_DEPTH
    assert read(text, "array").text == text.replace(",", "").encode()


def test_a_document_of_the_wrong_type_is_left_for_the_validator():
    assert read(f"```\n{DOC}\n```", "array").text == DOC.encode()
