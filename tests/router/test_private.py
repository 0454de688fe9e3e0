"""Private values, case by case, through the library. Every model is scripted."""

import json
import re
from typing import Literal

import pytest
from pydantic import BaseModel, Secret, SecretBytes, SecretStr, field_validator

from micropatch import (
    ContractTypeError,
    Gate,
    Issue,
    Loop,
    ModelRequest,
    Outcome,
    ScriptedModel,
    Tools,
)
from support.operating import call, lines
from support.types import ORDER_SCHEMA, order

ANYTHING = {"allow": [""], "guards": []}
TEXT, SECRET = {"type": "string"}, {"type": "string", "writeOnly": True}


def record(**properties):
    return {"type": "object", "properties": properties}


def ticket(**properties):
    return record(priority={"enum": ["low", "high"]}, notes=TEXT, **properties)


def primary(change):
    """A tier 3 that gives back the contract as it was shown, after `change` has edited it."""

    def reply(request):
        shown = json.loads(re.search("^Contract:\n(.*)$", request.prompt, re.MULTILINE)[1])
        shown["priority"] = "high"
        change(shown)
        return json.dumps(shown)

    return ScriptedModel(reply, keep_requests=True)


def reconsidered(schema, contract, change=lambda shown: None, request="", **keys):
    """The outcome of tier 3 with the widest authority there is, and the first prompt."""
    model, widest = primary(change), ANYTHING | {"remove": [""], "failing_only": False}
    gate = Gate.define(schema, repair={"reconsider": widest}, primary_model=model, **keys)
    outcome = gate.repair({"priority": "urgent", **contract}, context={"request": request})
    return outcome, model.requests[0].prompt if model.requests else None


@pytest.mark.parametrize(
    ("value", "spelling", "rest"),
    [
        ("123-45-6789", "123 45 6789", ""),
        ("123-45-6789", "x123456789x", "xx"),
        ("123-45-6789", "١٢٣٤٥٦٧٨٩", ""),
        ("+1 (555) 123-4567", "555.123.4567", ""),
        (85000.0, "85,000", ""),
        ("Zoë Straße", "ZOE_STRASSE", ""),
        ("Zoë\nLi", "Zo\\\\u00eb\\\\nLi", ""),
        ("a b&c/d😀é", "a%20b%26c%2Fd\\ud83d\\ude00%C3%A9", ""),
        ("newton", "C:\\newton", "C:\\"),
        ("张伟", "请给张伟打电话", "请给打电话"),
        ("김민수", "김민수에게", "에게"),
        *(("1971-03-09", day, "") for day in ("9 March 1971", "March 9th, 1971", "9. März 1971")),
        *(("1971-03-09", day, "") for day in ("09.03.1971", "3/9/71", "9 de marzo de 1971")),
        ("1971-03-09T08:00:00Z", "1971年3月9日", "日"),
        ("1971-03-09", "9 March 1971, 10 March 1972", ", 10 March 1972"),
        ("HIV", "hiv, archive", ", archive"),
        (1234, "1234 of 51234", " of 51234"),
        ("hunter2!!", "hunter2!!", ""),
        ("!@#$%", "a!@#$%b", "ab"),
        ("correct horse battery", "correct ho...", "..."),
        ("She has had migraines since 2019. No allergies.", "had migraines since 2019", ""),
        (12, "pin=12, 12 items", ", 12 items"),
    ],
)
def test_a_recurrence_is_masked_however_it_is_spelled(value, spelling, rest):
    contract = {"pin": value, "notes": spelling}
    outcome, prompt = reconsidered(ticket(pin={}), contract, request=spelling, private=["/pin"])
    said = re.sub("<redacted-zz[a-z]+>", "", prompt)
    assert f"Request:\n{json.dumps(rest, ensure_ascii=False)}\n" in said
    assert f'"pin":"","notes":{json.dumps(rest, ensure_ascii=False)}' in said
    assert outcome.contract == {"priority": "high", **contract}


@pytest.mark.parametrize("value", [True, 1, "a", "", None, "string", "priority", "true"])
def test_a_short_or_common_value_is_hidden_at_its_path_and_spoils_nothing_else(value):
    schema, contract = ticket(flag={}, count={}), {"flag": value, "notes": "take a 1 h nap"}
    contract["count"] = 1
    _, plain = reconsidered(schema, contract)
    outcome, prompt = reconsidered(schema, contract, private=["/flag"])
    assert prompt == plain.replace(f'"flag":{json.dumps(value)},', '"flag":"<redacted-zza>",')
    assert prompt != plain and outcome.contract["flag"] == value


def test_a_short_value_is_in_no_message_about_itself_or_its_holder():
    def rule(contract):
        yield Issue("easy", "/card/pin", "77 is too easy", evidence={"it": 77})
        yield Issue("other", "", "see the card", evidence={"card": contract["card"]})

    card = record(pin={"type": "integer", "maximum": 50}, brand=TEXT)
    contract = {"card": {"pin": 77, "brand": "visa"}}
    for schema, rules in [
        (card, []),
        (card | {"maxProperties": 1}, []),
        ({"anyOf": [card, card | {"required": ["cvc"], "properties": {"pin": TEXT}}]}, []),
        (record(pin={}), [rule]),
    ]:
        outcome = Gate.define(record(card=schema), private=["/card/pin"], rules=rules).repair(
            contract
        )
        assert (
            outcome.issues and "77" not in f"{outcome.issues} {outcome.detail} {outcome.feedback}"
        )
    told = Gate.define(record(card=card), private=["/card/pin"]).repair(contract).issues[0].message
    assert told == 'expected at most 50, got "<redacted>"'


def test_the_options_of_a_private_value_do_not_give_it_away_by_a_gap():
    schema = record(illness={"enum": ["influenza", "measles"]})
    gate = Gate.define(schema, private=["/illness"])
    assert gate.repair({"illness": "Influenza"}).feedback.endswith(
        'expected one of "influenza", "measles", got "<redacted>"'
    )


class Account(BaseModel):
    priority: int
    password: SecretStr | None = None
    keys: list[SecretBytes] = []
    by_name: dict[str, SecretStr] = {}
    members: list["Account"] = []

    @field_validator("password")
    @classmethod
    def long_enough(cls, value):
        if value and len(value.get_secret_value()) < 6:
            raise ValueError(f"{value.get_secret_value()} is too short")
        return value


def test_pydantic_secrets_are_private_without_being_listed():
    secrets = {"password": "first-one", "keys": ["second-one"], "by_name": {"db": "third-one"}}
    contract = {"members": [{"priority": 1, "members": [{"priority": 2, **secrets}]}]}
    outcome, prompt = reconsidered(Account, contract, lambda shown: shown.update(priority=3))
    assert "-one" not in prompt and '"db"' in prompt
    assert outcome.unwrap().members[0].members[0].password.get_secret_value() == "first-one"
    failed = Gate.define(Account).repair({"priority": 1, "password": "pw"})
    assert failed.issues[0].message == "<redacted> is too short"


@pytest.mark.parametrize(
    "schema",
    [
        ticket(a={"allOf": [record(b=SECRET)]}),
        ticket(a={"oneOf": [record(b={"type": "integer"}), record(b=SECRET)]}),
        ticket(a={"if": {"required": ["b"]}, "then": record(b={"format": "password"})}),
        ticket(a={"patternProperties": {"^b": SECRET}}),
        ticket(a={"unevaluatedProperties": SECRET}),
        ticket(a=record(b={"$ref": "#/definitions/text", "writeOnly": True}))
        | {"$schema": "http://json-schema.org/draft-07/schema#", "definitions": {"text": TEXT}},
    ],
)
def test_a_mark_counts_wherever_the_schema_has_it(schema):
    outcome, prompt = reconsidered(schema, {"a": {"b": "hunter2"}})
    assert "hunter2" not in prompt and outcome.contract["a"] == {"b": "hunter2"}


PEOPLE = ticket(people={"type": "array", "items": record(name=TEXT, ssn=SECRET)})
TWO = {
    "notes": "Ann is 111-22-3333",
    "people": [{"name": "Ann", "ssn": "111-22-3333"}, {"name": "Bo", "ssn": "444-55-6666"}],
}


@pytest.mark.parametrize(
    "change",
    [
        lambda c: c["people"][0].update(ssn="000-00-0000"),
        lambda c: c["people"][0].pop("ssn"),
        lambda c: c["people"].reverse(),
        lambda c: c["people"].pop(0),
        lambda c: c["people"].append({"name": "Cy", "ssn": "777-88-9999"}),
        lambda c: c["people"][1].update(name=c["people"][1]["ssn"]),
        lambda c: c["people"][1].update(name=c["notes"]),
        lambda c: c.update({c["people"][1]["ssn"]: 1}),
        lambda c: c.update(notes="Ann is <redacted>"),
        lambda c: c.update(notes="Ann is ***"),
    ],
)
def test_no_model_changes_moves_or_copies_a_private_value_whatever_it_is_allowed(change):
    outcome, _ = reconsidered(PEOPLE, TWO, change)
    assert not outcome.accepted and outcome.attempts[0].result in ("refused", "abstained")


def test_a_model_may_reword_a_text_around_a_mask_and_may_guess_a_value_right():
    def change(shown):
        shown["people"][0]["ssn"] = shown["notes"].split()[-1]  # another mask of the same value
        shown["notes"] += ", confirmed"
        shown["people"][1]["ssn"] = "444-55-6666"

    outcome, _ = reconsidered(PEOPLE, TWO, change)
    assert outcome.contract == TWO | {"priority": "high", "notes": "Ann is 111-22-3333, confirmed"}


@pytest.mark.parametrize(
    "operation",
    [
        {"op": "replace", "path": "/people/0/ssn", "value": "0"},
        {"op": "copy", "from": "/people/0/ssn", "path": "/notes"},
        {"op": "copy", "from": "/people", "path": "/others"},
        {"op": "test", "path": "/people/0/ssn", "value": "111-22-3333"},
    ],
)
def test_a_patch_from_outside_is_held_to_the_same(operation):
    gate = Gate.define(PEOPLE, repair={"micro_patch": {"allow": [""]}})
    assert [issue.code for issue in gate.apply(TWO, [operation]).issues] == ["private"]


def test_code_repairs_a_private_value_and_its_old_spelling_stays_private():
    model = ScriptedModel(['{"priority": "high"}'])
    repair = {"convert": {"/born": lambda text: "1980-02-04"}, "micro_patch": ANYTHING}
    schema = ticket(born={"type": "string", "format": "date"})
    gate = Gate.define(schema, private=["/born"], repair=repair, patch_model=model)
    contract = {"priority": "urgent", "born": "4 February 1980"}
    outcome = gate.repair(contract, context={"request": "Born 4 February 1980, high priority"})
    assert outcome.contract == {"priority": "high", "born": "1980-02-04"}
    assert "high priority" in model.requests[0].prompt and "1980" not in model.requests[0].prompt


def test_what_code_works_out_or_looks_up_for_a_private_value_is_private():
    schema = record(name=TEXT, total={"type": "integer"})
    repair = {"resolvers": {"/name": lambda name: ["smith_ann", "smith_al"]}}
    repair["derived"] = {"/total": lambda holder: 90210}
    outcome = Gate.define(schema, private=["/name", "/total"], repair=repair).repair(
        {"name": "A. Smith", "total": 5}
    )
    assert outcome.reason == "needs_clarification" and outcome.issues[0].question
    assert not re.search("smith|90210", repr(outcome), re.IGNORECASE)
    failed = Gate.define(schema, private=["/total"], repair=repair | {"enabled": False})
    assert "90210" not in repr(failed.repair({"total": 5}))


def test_a_patcher_of_ones_own_is_given_masks_and_what_it_looks_up_is_searched():
    def patcher(round, targets):
        yield ModelRequest(system="on file: 444-55-6666", prompt=json.dumps(round.contract))
        return [{"op": "replace", "path": "/priority", "value": "high"}]

    model = ScriptedModel(["{}"])
    options = {"loop": Loop(patcher=patcher), "patch_model": model}
    gate = Gate.define(PEOPLE, repair={"micro_patch": ANYTHING}, **options)
    assert gate.repair(TWO | {"priority": "urgent"}).contract == TWO | {"priority": "high"}
    assert not re.search("3333|6666", repr(model.requests))


def test_a_mask_is_no_evidence_for_a_number():
    schema = record(count={"type": "integer"}, a=SECRET, b=SECRET)
    repair = {"micro_patch": {"allow": ["/count"], "guards": ["evidence"]}}
    gate = Gate.define(schema, repair=repair, patch_model=ScriptedModel(['{"count": 1}']))
    outcome = gate.repair({"count": "some", "a": "abcdef", "b": "1"}, context={"request": "abcdef"})
    assert "evidence" in outcome.detail


def test_an_unknown_key_is_shown_to_a_model_only_if_it_cannot_hold_a_private_value():
    def asked(contract):
        model = ScriptedModel(lambda request: "{}", keep_requests=True)
        schema = ticket(ssn=SECRET) | {"additionalProperties": False}
        Gate.define(schema, repair={"micro_patch": ANYTHING}, patch_model=model).repair(contract)
        return "abcdef" in repr(model.requests)

    assert asked({"ssn": "1", "remark": "abcdef"}) and asked({"notse": "abcdef"})
    assert not asked({"remark": "abcdef"}) and not asked({"ssn": "1", "old_ssn": "abcdef"})


def test_a_person_answers_under_a_masked_key_and_each_record_is_asked_apart(tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(record(m={"additionalProperties": TEXT})))
    spec = {"name": "t", "schema": "s.json", "private": ["/m"], "repair": {"micro_patch": ANYTHING}}
    (tmp_path / "t.yaml").write_text(json.dumps(spec))
    file, model = tmp_path / "outcomes", ScriptedModel([])
    gate = Gate.load(tmp_path / "t.yaml", keep=file, patch_model=model)
    for id in "ab":
        outcome = gate.repair({"m": {"x": "", "ann": 5}}, id=id)
    assert (outcome.reason, outcome.issues[0].path) == ("needs_clarification", "/m/<redacted#2>")
    assert len(lines(call("inbox", "--file", file).stdout)) == 2 and not model.requests
    answered = call("answer", "--file", file, "--type", tmp_path / "t.yaml", "a", "five")
    assert Outcome.from_json(answered.stdout).contract == {"m": {"x": "", "ann": "five"}}


def test_the_key_is_checked_shown_hashed_and_compared(tmp_path):
    with pytest.raises(ContractTypeError, match=r"private: /note matches nothing.*/notes"):
        Gate.define(PEOPLE, private=["/note"])
    hashes = [Gate.define(PEOPLE, **keys).repair(TWO).policy_hash for keys in ({}, {"private": []})]
    assert hashes[0] == hashes[1] != Gate.define(PEOPLE, private=["/notes"]).repair(TWO).policy_hash

    def written(name, schema, private):
        (tmp_path / f"{name}.json").write_text(json.dumps(schema))
        spec = {"name": "t", "schema": f"{name}.json", "private": private}
        (tmp_path / f"{name}.yaml").write_text(
            json.dumps(spec | {"repair": {"micro_patch": ANYTHING}})
        )
        return tmp_path / f"{name}.yaml"

    both, marked = written("both", PEOPLE, ["/notes"]), written("marked", PEOPLE, [])
    table = call("check", both).output
    assert re.search(r"/people/\*/ssn +- +private", table) and re.search("private +/notes", table)
    neither = written("neither", json.loads(json.dumps(PEOPLE).replace("writeOnly", "x")), [])
    pairs = [(both, marked), (marked, neither), (marked, both)]
    assert [call("diff", *pair).exit_code for pair in pairs] == [1, 1, 0]


@pytest.mark.parametrize("given", [{}, {"ssn": "536-90"}])
def test_a_request_is_not_listed_while_its_private_value_is_wrong_or_missing(tmp_path, given):
    schema = record(ssn=SECRET | {"minLength": 11}) | {"required": ["ssn"]}
    gate = Gate.define(schema, repair={"micro_patch": ANYTHING}, keep=tmp_path / "kept")
    gate.repair(given, context={"request": "My number is 536-90-4399"})
    (group,) = lines(call("inbox", "--file", tmp_path / "kept").stdout)
    (member,) = lines(call("inbox", "--file", tmp_path / "kept", "--group", group["group"]).stdout)
    assert member["request"] == "<redacted>"


class Salary(Secret[int]):
    pass


def test_pydantic_s_generic_secret_is_private_and_leaves_the_hash_as_it_was():
    class Staff(BaseModel):
        priority: Literal["low", "high"]
        salary: Salary
        codes: Secret[list[str]] | None

    class Plain(Staff, title="Staff"):
        salary: int
        codes: list[str] | None

    contract = {"salary": 91827, "codes": ["lemur"]}
    for keys in ({}, {"closed": [""]}):
        outcome, prompt = reconsidered(Staff, contract, **keys)
        assert outcome.contract == {"priority": "high", **contract}
        assert "91827" not in prompt and "lemur" not in prompt
        assert outcome.schema_hash == reconsidered(Plain, contract, **keys)[0].schema_hash


@pytest.mark.parametrize(
    ("line", "private"),
    [
        ({"note": "plain"}, ()),
        ({"note": "plain", "Passcode": 1}, ("/lines/*/Passcode",)),
        ({"note": '{"passcode": 1}'}, ("/lines/*/note",)),
        ({"note": [{"passcode": 1}]}, ("/lines/*/note/*/*",)),
    ],
)
def test_a_private_value_is_found_in_a_list_that_should_have_none(line, private):
    schema = record(passcode=SECRET, lines={"type": "array", "items": record(note={})})
    outcome = Gate.define(schema).repair({"passcode": "x", "lines": [{"note": "a"}, line]})
    assert outcome.accepted and outcome.private == ("/passcode", *private)


def test_in_a_tool_set_shared_and_own_patterns_add_up():
    number = {"type": "integer"}
    tools = {"a": record(pin=number, code=number), "b": record(other=number)}
    gate = Tools.define(tools, private=["/pin"], each={"a": {"private": ["/code"]}})
    assert "abc" not in gate.repair("a", {"pin": "abc1", "code": "abc2"}).feedback
    assert "abc" in gate.repair("b", {"other": "abc"}).feedback
    assert "abc" not in repr(gate.repair("misspelt", {"pin": "abc"}, id="1"))


def test_a_report_stars_the_keys_that_are_data_also_in_older_outcomes(tmp_path):
    schema = record(ages={"additionalProperties": {"type": "integer"}})
    gate = Gate.define(schema | {"additionalProperties": False})
    new = json.loads(gate.repair({"ages": {"ann": "x"}, "bo": 1}).to_json())
    old = json.loads(gate.repair({"ages": {"ann@example.com": "x"}, "bo": 1}).to_json())
    del old["known_keys"]
    (tmp_path / "outcomes").write_text(f"{json.dumps(new)}\n{json.dumps(old)}\n")
    figures = json.loads(call("report", tmp_path / "outcomes", "--json").stdout)
    assert {(row["path"], row["contracts"]) for row in figures["paths"]} == {
        ("/ages/*", 2),
        ("/*", 2),
    }


@pytest.mark.parametrize("private", [[], ["/customer"]])
def test_masking_leaves_public_candidates_as_they_were(private):
    def never(contract):
        return Issue("odd", "/status", "wrong", kind="identity", candidates=["OPEN", "DONE"])

    checked = Gate.define(ORDER_SCHEMA, name="order", rules=[never], private=private)
    assert checked.repair(order()).issues[0].candidates == ["OPEN", "DONE"]
