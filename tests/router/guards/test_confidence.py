"""Which tokens the `confidence` guard scores. In each reply, «these» have a probability of 5%."""

import math
import re

import pytest

from micropatch import Gate, ModelReply, ScriptedModel
from micropatch.router.guards.confidence import confidences


def tokens_of(reply):
    parts = re.split("[«»]", reply)
    return [(part, math.log(0.05) * (index % 2)) for index, part in enumerate(parts)]


def chance(reply, value, **others):
    return round(confidences(tokens_of(reply), {"qty": value, **others})["qty"], 6)


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ('<think>a 5" pipe</think>{"qty": «7»}', 7),
        ('<think>{"qty": 7} or {"qty": "</think>{"qty": «7»}', 7),
        ('so {"qty": 7}\n</think>\n«7»', 7),
        ('A 5" pipe {of sorts}:\n```json\n{"qty": «7»}\n```', 7),
        ('Not {"a": "this} but {"qty": «7»}', 7),
        ('{"qty": «7», "why": "</think> 7"}', 7),
        ("{qty: '«kg»', // it's 5\" wide\n}", "kg"),
        ("{'qty': «True»}", True),
        ('{ // in boxes\n"qty": «-.5»}', -0.5),
        ('{"qty" /* in boxes */ : "«\\u7bb1»"}', "箱"),
        ('{"qty": "«\\u7bb1»"}', "箱"),
        ('{"qty": "«»箱"}', "箱"),
        ('{"qty": {"n": 7, "unit": ["«kg»"]}}', {"n": 7, "unit": ["kg"]}),
        ('{"qty": «7.0»}', 7),
        ('{"qty": «7»} That is, {"qty": 7}', 7),
        ('{"answer": «7»}', 7),
        ('[{"op": "replace", "path": "/qty", "value": «7»}]', 7),
        ('{"option": "«B»"}', "kg"),
        ("«B»", "kg"),
        ("Not 17 but «7»", 7),
        ("答えは«7»です", 7),
    ],
)
def test_the_answers_tokens_count(reply, value):
    assert chance(reply, value) == 0.05


@pytest.mark.parametrize(
    "reply",
    [
        '<think>{"qty": «7»}</think>{"qty": 7}',
        "[THINK]«7»?[/THINK]7",
        'It is «7»:\n«```json\n»{"«qty»": 7}\n``` «7»',
        '{"quote": "«7 boxes»", "qty": 7}',
        '{"qty": {"quote": "«seven»", "value": 7}}',
        '{"why": "«stated»", "answer": 7}',
        '{"other": «7», "qty": 7}',
        '{"other": «7»}',
        "«17»? No: 7",
    ],
)
def test_no_other_token_does(reply):
    assert chance(reply, 7, other=7) == 1


@pytest.mark.parametrize(
    ("schema", "reply", "accepted"),
    [
        ({"enum": ["file", "text"]}, '{"kind": "file«"\n»}', True),
        ({"enum": ["list[file]", "list"]}, '{"kind": "list[file«]"\n»}', True),
        ({"type": "string", "format": "date"}, '{"kind": "2027-03-05«"\n»}', True),
        ({"enum": ["file", "files"]}, '{"kind": "file«"\n»}', False),
        ({"enum": ["C++", "C#"]}, '{"kind": "C«++"»}', False),
        ({"enum": ["file", "text"]}, '{"kind": "fi«le"»}', False),
        ({"enum": ["file", "text"]}, '{"kind":« "»file"}', False),
        ({"type": "string"}, '{"kind": "file«"\n»}', False),
    ],
)
def test_a_closing_quote_counts_only_where_the_value_could_go_on(schema, reply, accepted):
    tokens = tokens_of(reply)
    said = ModelReply("".join(token for token, _ in tokens), logprobs=tuple(tokens))
    gate = Gate.define(
        {"properties": {"kind": schema}, "required": ["kind"]},
        repair={"micro_patch": {"allow": ["/kind"], "guards": ["confidence"]}},
        patch_model=ScriptedModel(lambda request: said),
    )
    outcome = gate.repair("{}")
    assert outcome.accepted if accepted else "confidence guard" in outcome.detail
