"""YAML replies, through the gate."""

import json

import pytest
from click.testing import CliRunner

from micropatch import Gate
from micropatch.cli.main import main
from micropatch.router.history import last_document

JOB = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "result": {},
        "steps": {"type": "array"},
        "Owner": {"type": "string"},
        "token": {"type": "string"},
    },
}
ANY_OBJECT = {"type": "object"}


def repair(text, schema=JOB, finish_reason="stop", framing=True, **keys):
    gate = Gate.define(schema, repair={"yaml": True, "framing": framing}, **keys)
    return gate.repair(text, finish_reason=finish_reason)


def published(outcome):
    assert outcome.accepted, outcome.issues
    return outcome.text.decode()


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        *[(word, f'"{word}"') for word in ("on", "no", "y", "1:30", "2026-01-31", "1_000", "0b1")],
        *[(same, same) for same in ("3.10", "1e3", "-0", "1" * 30, "0.1000000000000000000001")],
        ("~", "null"),
        ("", "null"),
        ("TRUE", "true"),
        ("None", '"None"'),
        ("'007'", '"007"'),
        ("+5", "5"),
        ("0x1F", "31"),
        ("0o17", "15"),
        (".5", "0.5"),
        ("5.", "5.0"),
        ('"\\ud83d\\ude00"', '"\U0001f600"'),
        ("'x' #note", '"x"'),
        ("x@abc  #v4", '"x@abc"'),
        ("true #note", "true"),
        ("[a] #note", '["a"]'),
        ("#note\n  - a", '["a"]'),
        ("http://a/#b # note", '"http://a/#b"'),
        ("|\n  a # etc ...\n  ```\n  b", '"a # etc ...\\n```\\nb\\n"'),
        (
            "{on: 1, 200: a, 3.10: b, null: c, d: }",
            '{"on":1,"200":"a","3.10":"b","null":"c","d":null}',
        ),
        ("[&x {a: [1]}, *x, &y 2, *y]", '[{"a":[1]},{"a":[1]},2,2]'),
    ],
)
def test_values_are_those_of_yaml_1_2_with_every_digit(written, expected):
    assert published(repair(f"result: {written}\n")) == f'{{"result":{expected}}}'


@pytest.mark.parametrize("framing", [True, False])
@pytest.mark.parametrize(
    ("text", "finish_reason"),
    [
        ("name: a", "stop"),
        ("\ufeff# TODO: rename\r\nname: a\r\n", "end_turn"),
        ("---\nname: a\n...\n", "stop"),
        ("```yaml\nname: a\n```", None),
        ("```\nname: a\n```\n", None),
        ("~~~YML\r\nname: a\r\n~~~\r\n", None),
        ("```yaml\nname: a\n", "stop"),
        ("```yaml\n{name: a}\n```", None),
        ("Sure! Here is the YAML file:\n\n```yaml\nname: a\n```\nHope this helps!", None),
        ("<think>\n```yaml\nname: b\n```\n</think>\nname: a", "stop"),
        ("Maybe b.\n</think>\n```yaml\nname: a\n```", None),
    ],
)
def test_a_whole_reply_is_read(text, finish_reason, framing):
    outcome = repair(text, finish_reason=finish_reason, framing=framing)
    assert published(outcome) == '{"name":"a"}'
    assert "yaml" in outcome.repairs[0].notes


BOMB = "result:\n  a0: &a0 [x, x]\n" + "".join(
    f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 40)
)
REFUSED = {
    "cut_off": [("name: a\n", None), ("```yaml\nname: a\n", None), ("name: a", "stop_sequence"),
                ("```yaml\nname: a\n```", "length")],
    "duplicate_key": ["name: a\nname: a", "result: {1: a, '1': b}"],
    "yaml_feature": ["name: !!str a", "name: !Ref a", "result: ! 1", "result: {[a]: 1}",
                     "result: {{ x }}", "result: &a {b: 1}\nsteps:\n- <<: *a",
                     "%YAML 1.1\n---\nname: a"],
    "several_documents": ["name: a\n---\nname: b"],
    "too_large": [BOMB, "name: " + "a" * 600_000, "result: " + "1" * 5000],
    "too_deep": ["result: " + "[" * 250 + "]" * 250,
                 f"result: &a {'[' * 150}{']' * 150}\nsteps: {'[' * 150}*a{']' * 150}"],
    "non_finite_number": ["result: .inf", "result: .NaN"],
    "omitted_content": ["steps:\n- a\n- ...", "steps:\n- a\n# ... and 3 more", "name: a\n...",
                        "name: |\n  a\n# rest omitted\nsteps: []", "name: a\n# Rest wie oben"],
    "ambiguous_escape": ['name: "C:\\Program Files"'],
    "bad_unicode": ['name: "\\ud83d"'],
    "syntax": ["result: 0644", "name: +4915112345", "name: Bug #12", "name: #fff", "name: a: b",
               "steps:\n- a: #fff\n- a: b", '"name": #fff', "steps:\n- a #1", "name:  #fff",
               "name: a\nresult: {a:1}", "result: &a [*a]", "name: a\x01", "name: a\u2028b",
               'name: "\\UFFFFFFFF"', "```yaml\nname: a\n  ```", "name: a\n\nHope this helps!",
               '"result": 1,\n"steps": []', '"result": None', "result: 1,\nsteps: []",
               '```yaml\n{"result": undefined}\n```', '{"result": 2/3}', '{"name": two words}'],
    "extra_text": ["An example:\n```yaml\nname: a\n```", "```yaml\nname: a\n```\nNo wait, b.",
                   "name: a\nNote: this is untested", "name: a\n注意: 示例", "name: a<|im_end|>",
                   "name: a\nnote: do not send", "warning: 示例\nname: a", "name: a\nNotes:\n- b",
                   "```yaml\nname: a\n```\n```yaml\nname: b\n```", 'result: {"name": "a"}'],
    "no_document": ["I cannot help.", "Sorry: I cannot help", "error: no access", "- one\n- two",
                    "Here is the YAML:\nname: a", "Output:\n  name: a", "```yaml\nhello\n```",
                    "```yaml\n```", "```python\nname: str\n```"],
}  # fmt: skip


@pytest.mark.parametrize(
    ("code", "reply"),
    [(code, reply) for code, replies in REFUSED.items() for reply in replies],
    ids=lambda value: str(value)[:30],
)
def test_a_doubtful_reply_is_refused(code, reply):
    text, finish_reason = (reply, "stop") if isinstance(reply, str) else reply
    outcome = repair(text, finish_reason=finish_reason)
    assert (outcome.reason, [issue.code for issue in outcome.issues]) == ("unreadable", [code])


def test_an_unknown_key_that_is_no_remark_is_left_to_the_schema():
    for text in ('name: a\nnote: "b c"', "name: a\nnote: b c\nsteps: []", "name: a\ntags:\n- b c"):
        assert repair(text).accepted
    closed = repair("name: a\nnote: b c", JOB | {"additionalProperties": False})
    assert [issue.path for issue in closed.issues] == ["/note"]


def test_no_break_spaces_are_named_as_the_cause():
    assert "no-break spaces" in repair("```yaml\nname:\xa0a\nresult: 1\n```").detail


def test_a_schema_that_names_no_keys_still_takes_no_prose():
    assert (
        published(repair("on: push\n1: a\nPORT: 80", ANY_OBJECT))
        == '{"on":"push","1":"a","PORT":80}'
    )
    assert not repair("Sorry: I cannot help", ANY_OBJECT).accepted
    assert published(repair("```yaml\nSorry: a b\n```", ANY_OBJECT)) == '{"Sorry":"a b"}'
    assert published(repair("- a\n- b: 1", {"type": "array"})) == '["a",{"b":1}]'


def test_loose_json_needs_framing_and_yaml_needs_its_own_key():
    assert published(repair("{'result': None,}")) == '{"result":null}'
    assert published(repair("Output: {'result': None}")) == '{"result":null}'
    assert not repair("{'result': None,}", framing=False).accepted
    gate = Gate.define(JOB, repair={"framing": True})
    assert not gate.repair("```yaml\nname: a\n```").accepted


@pytest.mark.parametrize(
    "text", ["token: *hunter2", "token: hunter2\nhunter2: 1\nhunter2: 2", "token: a # hunter2 ..."]
)
def test_no_message_quotes_unreadable_yaml_of_a_private_type(text):
    outcome = repair(text, private=["/token"])
    said = repr((outcome.issues, outcome.detail, outcome.feedback))
    assert "YAML" in said
    assert "hunter2" not in said


def test_a_failed_contract_is_read_again_without_its_type():
    outcome = repair("Owner: Ada\nname: 1\ntoken: hunter2", private=["/token"])
    assert last_document(outcome) == {"Owner": "Ada", "name": 1, "token": "hunter2"}
    assert outcome.private == ("/token",)


def test_verify_replays_yaml_and_notices_a_changed_input(tmp_path):
    (tmp_path / "job.json").write_text(json.dumps(JOB))
    spec, kept = tmp_path / "job.yaml", tmp_path / "outcomes.jsonl"
    spec.write_text("name: job\nschema: job.json\nrepair: {yaml: true}\n")
    assert Gate.load(spec, keep=kept).repair("result: 3.10", finish_reason="stop").accepted
    command = ["verify", "--type", str(spec), str(kept)]
    result = CliRunner().invoke(main, command)
    assert result.exit_code == 0, result.output
    kept.write_text(kept.read_text().replace("result: 3.10", "result: 3.11"))
    assert CliRunner().invoke(main, command).exit_code == 1


def test_a_remark_is_no_misspelling_of_a_key_that_is_already_there():
    schema = {"type": "object", "properties": {"warnings": {"type": "string"}}}
    gate = Gate.define(schema, name="t", repair={"yaml": True})
    assert gate.repair("warnings: none\n", finish_reason="stop").accepted
    outcome = gate.repair("warnings: none\nwarning: do not send\n", finish_reason="stop")
    assert (outcome.accepted, outcome.issues[0].code) == (False, "extra_text")
