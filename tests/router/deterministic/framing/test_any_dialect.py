"""Drafts, omissions and surplus brackets, in any model's marks and in any language."""

import pytest

from micropatch.router.deterministic.framing import frame
from micropatch.schemas.issue import Issue
from micropatch.schemas.json.values import parse
from micropatch.schemas.json_schema.index import SchemaIndex
from micropatch.schemas.submission import is_cut_off

DOC, DRAFT = '{"a":1}', '{"a":2}'
OBJECT = SchemaIndex({"type": "object"})
BLOCKS = [
    ("<mm:think>", "</mm:think>"),
    ("<think_never_used_51bce0c7>", "</think_never_used_51bce0c7>"),
    ("<|channel>thinking\n", "<channel|>"),
    ("", "<channel|>"),
    ("", "</mm:think>"),
    ("", "<|END_THINKING|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("<|think|>", "<|/think|>"),
    ("<unused94>thought\n", "<unused95>"),
    ("[REASONING]", "[/REASONING]"),
    ("<思考>", "</思考>"),
]
UNKNOWN_BLOCKS = [
    ("", "</zq>"),
    ("<|thinking|>", "<|answer|>"),
    ("|startthink|", "|endthink|"),
    ('<details type="reasoning">', "</details>"),
    ("<analysis>", "</analysis>"),
    ("<miettii>", "</miettii>"),
    ("<|zq_start|>", "<|zq_end|>"),
    ("```thinking\n", "\n```\n"),
    ("Thinking...\n", "\n...done thinking.\n"),
    ("Here is my thought process:\n", "\nHere is my response:\n"),
]


def result(text, index=OBJECT, finish_reason="stop"):
    found = frame(text, index, finish_reason)
    return found.code if isinstance(found, Issue) else parse(found.text)


@pytest.mark.parametrize(("opens", "closes"), BLOCKS, ids=ascii)
def test_a_draft_is_never_the_answer_and_the_answer_after_it_is_read(opens, closes):
    block = f"{opens}Perhaps {DRAFT} here.{closes}"
    assert result(f"{block}I cannot tell.") == "no_document"
    assert result(f"{block}{DOC}") == {"a": 1}
    assert result(f"{block}\n<tool_call>{DOC}</tool_call>") == {"a": 1}
    if opens:
        assert result(f"{opens}Perhaps {DRAFT} but let me check") in ("cut_off", "no_document")


@pytest.mark.parametrize(
    "text",
    [
        f"<zq>{DRAFT}</zq>I cannot tell.",
        f"<mm:think>{DRAFT}</mm:think>",
        f"Perhaps {DRAFT}.<|zq|>I cannot tell.",
        f"Perhaps {DRAFT}.\n[BEGIN FINAL RESPONSE]\nI cannot tell.",
        f"Perhaps {DRAFT}.<|end|><|start|>assistant<|channel|>final<|message|>I cannot.",
        f"analysisPerhaps {DRAFT}.assistantfinalI cannot tell.",
        f"{DRAFT}<mm:think>No, wait",
        f"<x:y>{DRAFT}</x:y>\nI cannot tell.",
        f"<draft>{DRAFT}</draft>\nI cannot tell.",
        f"{DRAFT}\n<correction>Use {DOC}</correction>",
        f"<first>One is {DRAFT}</first> The other is {DOC}",
        f"<a>First {DRAFT}</a><b>{DOC}</b>".replace("a>", "one>").replace("b>", "two>"),
        f"{DRAFT}</item><item>{DOC}</item>",
        f"<tool_call>Call {DRAFT}</tool_call>{DOC}",
        f'{{"a": oops, "b": "\n</mm:think>\n{DOC}',
    ],
)
def test_what_may_be_a_draft_or_one_of_two_is_refused(text):
    assert isinstance(frame(text, OBJECT, "stop"), Issue)


@pytest.mark.parametrize(("opens", "closes"), UNKNOWN_BLOCKS, ids=ascii)
def test_a_block_that_is_not_known_to_be_reasoning_is_not_dropped(opens, closes):
    assert result(f"{opens}{DRAFT}{closes}") == "extra_text"
    assert result(f"{opens}Easy.{closes}{DOC}") == "extra_text"
    assert result(f"{opens}Perhaps {DRAFT}.{closes}{DOC}") == "several_documents"


def test_a_mark_in_a_string_is_content_and_a_broken_draft_is_skipped():
    assert result('Here it is: {"a": "<mm:think> x <channel|> y"} Done.') == {
        "a": "<mm:think> x <channel|> y"
    }
    assert result(f'<mm:think>{{"a": [ hm</mm:think>{DOC}') == {"a": 1}


@pytest.mark.parametrize(
    "comment",
    [
        *(
            "und 38 weitere",
            "et ainsi de suite",
            "y otros más",
            "и так далее",
            "其余省略",
            "他38件",
        ),
        *(
            "나머지 생략",
            "\uff0e\uff0e\uff0e",
            "\u3002\u3002\u3002",
            "na mengine mengi",
            "a 38 arall",
        ),
        *("மேலும் பல", "და სხვა", "+38"),
    ],
    ids=ascii,
)
@pytest.mark.parametrize("comma", ["", ","])
def test_a_comment_at_the_end_of_a_list_may_stand_for_items(comment, comma):
    assert result(f'{{"a": ["x", "y"{comma} // {comment}\n]}}') == "omitted_content"


@pytest.mark.parametrize(
    "text",
    [
        '{"a": [1, // weitere Einträge\n 9]}',
        '{"a": 1 // 其他字段省略\n}',
        '{"a": [1, // moja\n 2 // na 38 zaidi\n]}',
    ],
    ids=ascii,
)
def test_a_comment_elsewhere_is_known_by_its_words_or_its_count(text):
    assert result(text) == "omitted_content"


@pytest.mark.parametrize(
    "text",
    [
        '{"a": [1, // der erste Wert\n 2 // der zweite Wert\n]}',
        '{"a": [1, 2] // 两个数字\n}',
        '{"a": [1, 2] // 剩余数量\n}',
        '{"a": [1, 2] // montants restants\n}',
        '{"a": [1, 2 // the 2 sizes\n]}',
        '{"a": [1, 2]}\uff0c希望有帮助\u3002',
    ],
    ids=ascii,
)
def test_a_remark_is_read_past(text):
    assert result(text) == {"a": [1, 2]}


@pytest.mark.parametrize(
    "ending",
    [
        *(
            "\n第二部分如下\uff1a",
            "\n**続き\uff1a**",
            "\nالجزء الثاني:\u200f",  # noqa: RUF001
            "\n(Fortsetzung folgt)",
            "\n(devamı var)",  # noqa: RUF001
            "\n(以下省略)",
            "\n*(rest omitted)*",
        ),
        *("\uff0c", '\uff0c"b"\uff1a2', "\n\u3002\u3002\u3002", "\n[以下省略]"),
    ],
    ids=ascii,
)
def test_a_reply_that_announces_more_is_refused(ending):
    assert isinstance(frame(DOC + ending, OBJECT, None), Issue)


@pytest.mark.parametrize(
    "line",
    [
        *("(and 38 more)", "More items follow.", "Continued in the next message"),
        *("Weitere Einträge folgen.", "y 38 más", "还有38条", "未完待续"),
        *("// и ещё 38", "(Optional fields omitted.)"),
    ],
    ids=ascii,
)
def test_a_line_that_says_there_is_more_is_believed_even_after_a_stop(line):
    assert result(f"```json\n{DOC}\n```\n{line}") == "extra_text"


@pytest.mark.parametrize("document", [DOC, "[1]", "[]", '{"a": "```"}', '{"a": 1, "a": 1}', "{a}"])
@pytest.mark.parametrize("fence", ["```json\n%s\n```", " ```\r\n\n %s```\n", "```json\n%s}\n```"])
def test_the_short_way_through_a_plain_fence_gives_what_the_long_way_does(
    fence, document, monkeypatch
):
    short = frame(fence % document, OBJECT, None)
    monkeypatch.setattr("micropatch.router.deterministic.framing._only_fenced", lambda _: None)
    assert short == frame(fence % document, OBJECT, None)


@pytest.mark.parametrize(
    "reason",
    [
        *("content_filter: RECITATION", "schema_enforcement_failed", "IMAGE_SAFETY", "maxTokens"),
        *("network_error", "Error: connection reset.", "MALFORMED_FUNCTION_CALL", "sensitive"),
    ],
)
def test_a_finish_reason_is_known_by_its_words(reason):
    assert is_cut_off(reason)


NUMBERS = {"type": "array", "items": {"type": "integer"}}
POINT = {"type": "object", "properties": {"x": {}}}
RECORD = SchemaIndex(
    {"type": "object", "properties": {"n": NUMBERS, "p": POINT, "ps": {"items": POINT}, "y": {}}}
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"n": [1]}}', {"n": [1]}),
        ('{"n": [1]}]}', {"n": [1]}),
        ('```json\n{"n": [1]}\n}\n```\nDone.', {"n": [1]}),
        ('{"n": [1]], "y": 2}', {"n": [1], "y": 2}),
        ('{"ps": [{"x": 1}}, {"x": 2}}]}', {"ps": [{"x": 1}, {"x": 2}]}),
        ('{"p": {"x": 1}, "y": 2}}', {"p": {"x": 1}, "y": 2}),
    ],
)
def test_a_surplus_bracket_with_one_reading(text, value):
    framed = frame(text, RECORD, None)
    assert (parse(framed.text), "surplus_bracket" in framed.notes) == (value, True)


@pytest.mark.parametrize(
    "text",
    [
        '{"p": {"x": 1}}, "y": 2}',
        '{"p": {"x": 1}}}, "y": 2',
        '{"p": {"x": 1}}}\n"y": 2',
        '{"p": {"x": 1}}}\ny: 2}',
        '{"p": {}, "x": 2}}',
        '{"y": [1]]}',
        '{"ps": [{"x": 1}}',
        'p": {"x": 1}}',
        '{"y": 1]}',
        '{"y": 1}}\n{"y": 2}',
    ],
)
def test_a_surplus_bracket_with_another_reading(text):
    assert isinstance(frame(text, RECORD, "stop"), Issue)


def test_the_search_for_another_reading_gives_up_by_refusing():
    members = "".join(f'"k{n}": {{"z": 1}}, ' for n in range(5000))
    assert result("{" + members + '"z": 1}}') == "syntax"
