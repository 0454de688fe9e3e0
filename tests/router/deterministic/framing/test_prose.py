"""Text around a document is dropped only if all of it is an announcement or a sign-off."""

import random

import pytest

from micropatch import Gate
from micropatch.router.deterministic.framing import EXTRA_TEXT, Framed, find_document, frame
from micropatch.schemas.json_schema.index import SchemaIndex

DOC = '{"to":"Mira","amount":500}'
SCHEMA = {
    "title": "WireRequest",
    "type": "object",
    "properties": {"to": {"type": "string"}, "amount": {"type": "integer"}, "draft": {}},
}
INDEX = SchemaIndex(SCHEMA)

# In each reply, § stands for the document.
HARMLESS = [
    "Sure! §",
    "Sure, here's the JSON you asked for:\n\n```json\n§\n```\n\nLet me know if you need more.",
    "Certainly! Here is the requested JSON object:\r\n§\r\nHope this helps!",
    "Here\u2019s the corrected JSON: `§`",
    "Below is a valid JSON object that matches the schema.\n§",
    "Based on the information you provided, here is the payment record in JSON format:\n§",
    "The answer is §.",
    "**Output:**\n§\nIs there anything else I can help you with?",
    "Function args:\n§",
    "json\n§",
    "Here is the wire request: §",
    "Here is the JSON to send the money:\n§",
    "To solve this problem, we can use the `send_money` function.\n\nTool call:\n§",
    "Here is the JSON: §\nHere is the JSON: §",
    "<think>Not 50.</think>\n<answer>\n```json\n§\n```\n</answer>",
    "<|START_ACTION|>§<|END_ACTION|>",
    "<|python_tag|>§<|eom_id|>",
    "[TOOL_CALLS]§</s>",
    "<|channel|>final<|message|>§<|return|>",
    "Gerne! Hier ist das JSON:\n§",
    "Voici le JSON demandé\u00a0:\n§",
    "¡Claro! Aquí tienes el JSON:\n§",
    "Вот результат:\n§",
    "好的\uff0c以下是JSON\uff1a\n§",
    "以下がJSONです。\n§",
]
DISOWNED = [
    "Here is an example JSON object:\n§",
    "Here is the JSON you sent:\n§",
    "Here is the JSON, not\n§",
    "Here is the JSON\nthat I will not send:\n§",
    "Here is the JSON § that I will not send",
    "Here is the JSON? §",
    "Here is the old JSON: §",
    "Here is the draft: §",  # a property's name is no name for the document
    "Here is the JSON schema: §",
    "Here is a valid transfer: §",
    "Here is the JSON, if you confirm: §",
    "Here is the JSON for option 2: §",
    "Here is the JSON to cancel the money: §",
    "Here is the JSON to create an example: §",
    "Here is the @: §",
    "The valid response would be: §",
    "Valid values: §",
    "Customer: §",
    'This is for "Eve": §',
    "We can use the `cancel_transfer` function with the following arguments: §",
    "Action: cancel_transfer\nAction Input: §",
    "Tool call: done\n§",
    "Sure... §",
    "Sorry. §",
    "§?",
    "§\nLet me know if",
    "§\nLet me know if you want me to send it.",
    "§\nLet me know if you need 50 instead.",
    "§\nTell me if you would like a real transfer as well.",
    "§\nHope this helps, but the amount is a guess.",
    "§\nHere is the corrected JSON:",
    "§\nAnything else:",
    "§<think>No, that is wrong.</think>",
    "§<|im_end|>\n<|im_start|>user\nThanks",
    "§ // do not send",
    "❌ §",
    "§ 👎",
    "~~§~~",
    "~~~§~~~",
    "> §",
    "# §",
    "## Bad\n§",
    "```wrong\n§\n```",
    "```json-invalid\n§\n```",
    "```json title=rejected\n§\n```",
    "```diff\n- §\n```",
    "<invoice>§</invoice>",
    "<del>§</del>",
    "<answer></answer>§",
    '<answer final="false">§</answer>',
    '<tool_call name="cancel_transfer">§</tool_call>',
    "<tool_call>cancel_transfer\n§</tool_call>",
    "<tool_call>§</tool_call><tool_call>§</tool_call>",
    "<function=cancel_transfer>§</function>",
    "<|channel|>commentary to=functions.cancel<|message|>§<|call|>",
    "Hier ist das JSON nicht: §",
    "Voici un exemple : §",
    "不要发送\uff1a§",
    "§\nאל תשלח",
    "\u202eSure! §",
    "Sure! " * 100 + "§",
]
BRACKETS = [
    "As [1] and [12] show.",
    "Sources: [1]",
    "Fill in {name} and {{ city }}.",
    "See [the guide](https://example.org) [Note: it's long].",
    "- [ ] check\n- [x] done",
    "It lies in [0, 1] or [0, 2\u03c0], we think.",
    "Use rows[0] and data['sales'].",
    "\\[\n\\sum_{i=1}^{n} \\frac{a}{b^{2}}\n\\]",
]


def framed(reply):
    return frame(reply.replace("§", DOC), INDEX, "stop", "send_money")


@pytest.mark.parametrize("reply", HARMLESS, ids=ascii)
def test_announcements_sign_offs_and_answer_tags_are_dropped(reply):
    assert framed(reply).text == DOC.encode()


@pytest.mark.parametrize(
    "reply", [*DISOWNED, *(f"{prose}\n§\n\n{prose}" for prose in BRACKETS)], ids=ascii
)
def test_other_text_is_refused_and_the_document_can_still_be_found(reply):
    assert framed(reply).code == EXTRA_TEXT
    assert find_document(reply.replace("§", DOC), INDEX, "stop").text == DOC.encode()


@pytest.mark.parametrize(
    "reply", ['No: § {"to":"Eve"}', 'No,\n"outer": §', 'No: §, "b": 2', "No: [§, ", "<think>§"]
)
def test_a_fault_of_the_document_comes_before_one_of_the_prose(reply):
    assert framed(reply).code != EXTRA_TEXT
    assert find_document(reply.replace("§", DOC), INDEX, "stop") == framed(reply)


def test_one_doubtful_word_anywhere_in_a_harmless_reply_refuses_it():
    rng = random.Random(1)
    words = ["not", "no", "example", "draft", "old", "wrong", "unless", "or", "50", "nicht", "不"]
    for reply in (each for each in HARMLESS if "<think>" not in each):
        for at in (n for n, char in enumerate(f"{reply} ") if char in " \n§"):
            changed = f"{reply[:at]} {rng.choice(words)} {reply[at:]}"
            assert not isinstance(framed(changed), Framed), changed


def test_a_function_is_known_by_name_only_if_the_schema_lists_it_and_the_document_calls_it():
    reply = "We can use the `%s` function with the following arguments: [{name: 'book'}]"
    listed = SchemaIndex({"items": {"properties": {"name": {"enum": ["book", "cancel"]}}}})
    assert isinstance(frame(reply % "book", listed, None), Framed)
    assert frame(reply % "cancel", listed, None).code == EXTRA_TEXT
    assert frame(reply % "book", SchemaIndex({}), None).code == EXTRA_TEXT


def test_the_writer_is_asked_for_the_json_alone():
    gate = Gate.define(SCHEMA, name="payout", repair={"framing": True})
    assert gate.repair(f"Here is the payout: {DOC}").accepted
    outcome = gate.repair(f"{DOC}\nNo wait, 50.")
    assert (outcome.reason, [issue.code for issue in outcome.issues]) == (
        "unreadable",
        [EXTRA_TEXT],
    )
    assert "line 2, column 1; send the JSON alone" in outcome.feedback
