"""A wrong name inside a long text. The model is scripted."""

import json

import pytest

from micropatch import Outcome
from micropatch.schemas.text.parts import find_part, part_named_by, spliced
from support.types import answering, gate, replying

LETTER = {
    "type": "object",
    "properties": {"body": {"type": "string", "minLength": 50}, "iban": {"type": "string"}},
}
RULES = """
import re

def wrong(letter, context):
    slots = re.findall(r"{{(.*?)}}", letter["body"])
    return [name for name in dict.fromkeys(slots) if name not in context["names"]]

def exact(letter, context):
    for name in wrong(letter, context):
        yield Issue("unknown", "/body", "no such field", part=name, replacements=context["names"])

def plain(letter, context):
    for name in wrong(letter, context):
        yield Issue("unknown", "/body", f"there are {context['names']}, but no {name}")
"""
FILLER = "We are writing about the town in which you live. " * 400
LONG = FILLER[:200] + " "
NAMES = ["city", "street"]
SMALL = {"micro_patch": {"allow": ["/body"]}}


def repair(folder, body, model=None, rule="exact", names=NAMES, repair=SMALL, **keys):
    made = gate(
        folder,
        LETTER,
        patch_model=model,
        code=RULES,
        rules=[f"checks:{rule}"],
        repair=repair,
        **keys,
    )
    letter = {"body": body, "iban": "DE89370400440532013000"}
    return made.repair(json.dumps(letter), context={"names": names})


@pytest.mark.parametrize("rule", ["exact", "plain"])
def test_only_the_name_is_asked_for_and_only_it_changes(tmp_path, rule):
    model = replying(*[{"name": "city"}] * 2)
    outcome = repair(tmp_path, FILLER + "{{town}}, {{street}}, {{town}}" + FILLER, model, rule)
    assert outcome.contract["body"] == FILLER + "{{city}}, {{street}}, {{city}}" + FILLER
    assert all(len(request.prompt) < 500 for request in model.requests)


def test_two_names_in_one_text_are_mended_together(tmp_path):
    model = replying(*[{"name": "city"}] * 2, *[{"name": "street"}] * 2)
    outcome = repair(tmp_path, "{{town}}" + FILLER + "{{road}}", model)
    assert outcome.contract["body"] == "{{city}}" + FILLER + "{{street}}"


@pytest.mark.parametrize(
    ("rule", "answer"), [("exact", "village"), ("exact", None), ("plain", "city}} {{city")]
)
def test_nothing_but_a_name_gets_into_the_text(tmp_path, rule, answer):
    small = {"micro_patch": {"allow": ["/body"], "guards": []}}
    outcome = repair(tmp_path, FILLER + "{{town}}", answering({"name": answer}), rule, repair=small)
    assert outcome.usage.calls
    assert not outcome.accepted
    assert not outcome.issues[0].candidates  # a person's choice would replace the whole text


def test_two_different_answers_are_no_answer(tmp_path):
    outcome = repair(tmp_path, FILLER + "{{town}}", replying({"name": "city"}, {"name": "street"}))
    assert outcome.reason == "needs_clarification"
    assert '"town" in /body' in outcome.detail
    assert Outcome.from_json(outcome.to_json()).issues[0].part == "town"


@pytest.mark.parametrize(("names", "accepted"), [(["city"], True), (NAMES, False)])
def test_code_puts_in_the_only_replacement_where_it_is_forced(tmp_path, names, accepted):
    outcome = repair(tmp_path, FILLER + "{{town}}", names=names, repair={"forced": ["/body"]})
    assert (outcome.contract and outcome.contract["body"]) == (
        FILLER + "{{city}}" if accepted else None
    )


def test_a_private_value_beside_the_name_is_not_shown_and_stays(tmp_path):
    model, body = replying(*[{"name": "city"}] * 2), FILLER + "DE89370400440532013000 in {{town}}"
    outcome = repair(tmp_path, body, model, private=["/iban"])
    assert outcome.contract["body"] == body.replace("{{town}}", "{{city}}")
    assert not any("0532013000" in request.prompt for request in model.requests)


@pytest.mark.parametrize("where", ["part", "replacements"])
def test_a_private_value_is_in_no_part_and_no_replacement(tmp_path, where):
    iban, model = "DE89370400440532013000", replying(*[{"name": None}] * 2)
    body = FILLER + "{{%s}}" % (iban if where == "part" else "town")
    names = NAMES + [iban] * (where == "replacements")
    outcome = repair(tmp_path, body, model, names=names, private=["/iban"])
    assert not outcome.accepted
    assert iban not in repr([model.requests, outcome.issues, outcome.attempts])


@pytest.mark.parametrize(
    ("text", "name", "mended"),
    [
        ("4.out 14.out 2-4.out 4.out1 4.out.", "4.out", "X 14.out 2-4.out 4.out1 X."),
        ("the city is ${city}", "city", "the city is ${X}"),
        ("请总结out1的内容", "out1", "请总结X的内容"),
        ("{用户}和{用户名}", "用户", "{X}和{用户名}"),
        ("echo a$HOME $HOMES", "$HOME", "echo aX $HOMES"),
    ],
)
def test_a_name_is_replaced_only_where_it_stands_whole(text, name, mended):
    assert spliced(text, [(find_part(text, name), "X")]) == mended


@pytest.mark.parametrize(
    ("message", "text", "mended"),
    [
        ("4 has ['text'], not out", "{4.text} {4.out} {5.out}", "{4.text} {4.X} {5.out}"),
        ("unknown variable 4.out", "out {{#4.out#}}", "out {{#X#}}"),
        ("no table `ordrs`", LONG + "FROM ordrs", LONG + "FROM X"),
        ("no table `ordrs`", "FROM ordrs", None),
        ("2 has no out", "{{#'2'.out#}}", "{{#'2'.X#}}"),
        ("no table `ordrs`", LONG + "ordrs and more ordrs", None),
        ("no variable out", "{{4.out}} {{5.out}}", None),
        ("the text is too rude", "the text", None),
    ],
)
def test_a_message_gives_the_name_only_where_it_leaves_no_doubt(message, text, mended):
    part = part_named_by(message, text)
    assert (part and spliced(text, [(part, "X")])) == mended


def test_a_shell_variable_is_mended_and_the_same_plain_word_is_not():
    text = 'echo "the town is $town"'
    assert spliced(text, [(find_part(text, "town"), "city")]) == 'echo "the town is $city"'
