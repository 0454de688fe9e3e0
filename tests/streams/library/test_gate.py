"""A policy in Python, data as input, and what an outcome gives the program and the model."""

import asyncio
import datetime
import json
import pickle
from typing import Literal

import pytest
from click.testing import CliRunner
from pydantic import BaseModel, Field

from micropatch import ContractTypeError, FailedClosed, Gate, Issue, Outcome, ScriptedModel
from micropatch.cli.main import main
from support.types import answering

MEND = {"framing": True, "lossless": [""]}
GOOD = {"customer": "Acme", "total": 120, "due": "2027-01-31", "unit": "EUR"}
APP = """
from pydantic import BaseModel
from micropatch import Gate, Issue

class Bill(BaseModel):
    total: int

def positive(bill):
    if bill["total"] < 0:
        return Issue("negative", "/total", "the total is negative")

gate = Gate.define(Bill, rules=[positive], repair={"lossless": [""]})
"""


class Invoice(BaseModel):
    customer: str
    total: int = Field(ge=1, examples=[4711], description="Usually 4711")
    due: datetime.date
    unit: Literal["EUR", "USD"]


@pytest.fixture(scope="module")
def gate():
    return Gate.define(Invoice, locked=["/customer"], repair=MEND)


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "billing.py").write_text(APP)
    (tmp_path / "reply.txt").write_text('{"total": "5"}')
    return tmp_path


def test_unwrap_gives_the_models_instance(gate):
    reply = f"```json\n{json.dumps(GOOD | {'total': '120'})}\n```"
    assert gate.repair(reply).unwrap() == Invoice(**GOOD)
    assert asyncio.run(gate.arepair(reply)).unwrap() == Invoice(**GOOD)


def test_unwrap_gives_plain_data_for_a_schema_even_null():
    assert Gate.define({"type": "array"}).repair([1, {"a": 2}]).unwrap() == [1, {"a": 2}]
    assert Gate.define({"type": "null"}).repair("null").unwrap() is None


def test_unwrap_raises_with_the_outcome(gate):
    outcome = gate.repair(GOOD | {"customer": 7})
    with pytest.raises(FailedClosed, match="invoice failed closed") as caught:
        outcome.unwrap()
    assert caught.value.outcome is outcome
    assert pickle.loads(pickle.dumps(caught.value)).outcome == outcome


def test_a_stored_outcome_unwraps_to_plain_data(gate):
    assert Outcome.from_json(gate.repair(GOOD).to_json()).unwrap() == GOOD


def test_the_callers_data_is_not_changed(gate):
    given = GOOD | {"total": "120"}
    assert gate.repair(given).contract == GOOD
    assert given["total"] == "120"


def circle():
    held = []
    held.append(held)
    return held


@pytest.mark.parametrize(
    "value",
    [float("nan"), {1, 2}, {1: 2}, "\ud800", object(), circle()],
    ids=lambda value: type(value).__name__,
)
def test_data_that_json_cannot_hold_fails_closed(value):
    outcome = Gate.define({"type": "object"}, repair=MEND).repair({"a": value})
    assert not outcome.accepted
    assert Outcome.from_json(outcome.to_json()).reason == outcome.reason


def test_data_that_an_sdk_closed_after_a_cut_fails_closed():
    only = {"properties": {"text": {"type": "string"}}, "additionalProperties": False}
    gate = Gate.define(only | {"required": ["text"]}, repair=MEND)
    outcome = gate.repair({"text": "Do not pa"}, finish_reason="max_tokens")
    assert not outcome.accepted
    assert "cut off" in outcome.feedback


def test_feedback_does_not_read_a_text_that_the_gate_could_not():
    gate = Gate.define({"type": "object"}, repair={"framing": True})
    assert "/banner" in gate.repair(r'{"banner": "Harvest fair \ud83c"}').feedback


def test_feedback_has_each_path_what_was_found_and_what_is_allowed(gate):
    told = gate.repair({"customer": "Acme", "total": -3, "unit": "Yen"}).feedback
    lines = {line.split(":")[0]: line for line in told.splitlines()[1:]}
    assert lines.keys() == {"- /total", "- /unit", "- /due"}
    assert "-3" in lines["- /total"] and "1" in lines["- /total"]
    assert all(word in lines["- /unit"] for word in ("Yen", "EUR", "USD"))
    assert "date" in lines["- /due"]
    assert "4711" not in told
    assert gate.repair(GOOD).feedback == ""


def test_feedback_is_about_the_writers_values_and_not_another_models():
    model = ScriptedModel([json.dumps(GOOD | {"total": -999})] * 3)
    gate = Gate.define(Invoice, repair={"reconsider": {"allow": [""]}}, primary_model=model)
    outcome = gate.repair(GOOD | {"total": -3})
    assert outcome.usage.calls
    assert "-3" in outcome.feedback and "-999" not in outcome.feedback


def test_feedback_keeps_a_rules_crash_from_the_model():
    outcome = Gate.define(Invoice, rules=[lambda invoice: {}["secret"]]).repair(GOOD)
    assert "KeyError (test_gate.py, line" in outcome.detail and "secret" not in outcome.detail
    assert outcome.feedback and "secret" not in outcome.feedback


def test_feedback_stays_short():
    outcome = Gate.define({"items": {"type": "integer"}}).repair(["x" * 5000] * 300)
    assert len(outcome.feedback) < 2500


def test_two_lambdas_are_two_rules():
    rules = [lambda _: Issue("one", "", "one"), lambda _: Issue("two", "", "two")]
    issues = Gate.define(Invoice, rules=rules).repair(GOOD).issues
    assert {issue.code for issue in issues} == {"one", "two"}


@pytest.mark.parametrize(
    ("shape", "keys", "message"),
    [
        (Invoice, {"locked": ["/custmer"]}, "/customer"),
        (Invoice, {"lokced": []}, "did you mean locked"),
        (Invoice, {"patch_modle": "openai:x"}, "did you mean patch_model"),
        (Invoice, {"repair": {"framng": True}}, "did you mean framing"),
        (Invoice, {"model": "openai:x"}, "patch_model"),
        (int, {}, "a pydantic model or a JSON Schema"),
        (GOOD, {}, "is it a sample"),
    ],
)
def test_a_wrong_policy_stops_the_start(shape, keys, message):
    with pytest.raises(ContractTypeError, match=message):
        Gate.define(shape, **keys)


def test_a_policy_hashes_like_its_file(app):
    (app / "bill.yaml").write_text(
        "name: bill\nmodel: billing:Bill\nrules: [billing:positive]\nrepair: {lossless: ['']}"
    )
    filed, defined = (Gate.load(each).repair("{}") for each in ("bill.yaml", "billing:gate"))
    assert (filed.schema_hash, filed.policy_hash) == (defined.schema_hash, defined.policy_hash)


@pytest.mark.parametrize("source", ["billing:gate", "billing.py:gate", "./billing.py:gate"])
def test_commands_take_a_gate_by_its_module(app, source):
    done = CliRunner().invoke(main, ["repair", "--type", source, "reply.txt"])
    assert json.loads(done.stdout)["contract"] == {"total": 5}
    listed = {"MICROPATCH_TYPE": f"trip:{source}:analysis"}
    assert CliRunner().invoke(main, ["verify", "-"], input=done.stdout, env=listed).exit_code == 0


def test_a_command_says_when_the_name_is_no_gate(app):
    done = CliRunner().invoke(main, ["check", "billing:Bill"])
    assert done.exit_code == 2
    assert "Gate.define" in done.output


def test_kept_outcomes_verify_and_survive_a_torn_line(app):
    (app / "kept.jsonl").write_text('{"torn')
    Gate.load("billing:gate", keep="kept.jsonl").repair({"total": "5"})
    line = (app / "kept.jsonl").read_text().splitlines()[1]
    done = CliRunner().invoke(main, ["verify", "--type", "billing:gate", "-"], input=line)
    assert done.exit_code == 0, done.output


def test_feedback_never_has_a_value_that_code_computed():
    period = {key: {"type": "string"} for key in ("canonical_scope", "start_date", "end_date")}
    schema = {"properties": {"total": {"type": "integer"}, "period": {"properties": period}}}
    repair = {"derived": {"/total": lambda bill: 4711}, "time_windows": {"/period": {}}}
    gate = Gate.define(schema, repair=repair | {"enabled": False})
    given = {"total": 1, "period": {"canonical_scope": "TODAY", "start_date": "2020-01-01"}}
    assert gate.repair(given, context={"today": "2027-01-31"}).feedback.splitlines()[1:] == [
        '- /period/start_date: this must agree with the time scope; got "2020-01-01"',
        "- /period/end_date: this must agree with the time scope",
        "- /total: this must agree with the other fields; got 1",
    ]


def test_feedback_names_an_unconfirmed_value_beside_one_that_a_model_repaired():
    class Refund(BaseModel):
        amount: int
        reason: Literal["damaged", "late"]

    gate = Gate.define(
        Refund,
        confirm=["/amount"],
        repair={"micro_patch": {"allow": ["/reason"]}},
        patch_model=answering({"reason": "damaged"}),
        second_model=answering({"amount": 20, "reason": "damaged"}),
    )
    context = {"request": "The lamp came damaged. Refund twenty euros."}
    outcome = gate.repair({"amount": 9999, "reason": "broken"}, context=context)
    assert [issue.path for issue in outcome.issues] == ["/amount"]
    _, reason, amount = outcome.feedback.splitlines()
    assert reason.startswith("- /reason:") and '"broken"' in reason
    assert amount.startswith("- /amount: the request reads as") and "20" not in amount
