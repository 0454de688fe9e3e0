"""Scripted models make the repairs here; what is tested is what `suggest` learns from them."""

import json

import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

from micropatch import Gate
from micropatch.cli.main import main
from support.operating import call, repaired, submission
from support.types import ORDER_SCHEMA, gate, order, replying, write_type

POLICY = {"framing": True, "reconsider": {"allow": ["/status", "/lines/*/unit"]}}


def with_unit(unit, index=0):
    contract = order()
    contract["lines"][index]["unit"] = unit
    return contract


def suggest(tmp_path, pairs, *flags):
    primary = replying(*(after for _, after in pairs))
    orders = gate(tmp_path, repair=POLICY, primary_model=primary)
    outcomes = [
        orders.repair(f"```json\n{json.dumps(before)}\n```", id=f"o{n}")
        for n, (before, _) in enumerate(pairs)
    ]
    lines = b"\n".join(outcome.to_json() for outcome in outcomes)
    result = CliRunner().invoke(main, ["suggest", "-", *flags], input=lines)
    assert result.exit_code == 0
    return outcomes, result.stdout


def test_adding_what_it_prints_makes_the_same_repairs_free(tmp_path):
    odd = 'no: #"\x1b[2J\u2028\n- 😀'
    pairs = [
        (with_unit("kilos"), with_unit("kg")),
        (with_unit("Kilos", 1), with_unit("kg", 1)),
        *[(order(status=odd), order(status="DONE"))] * 3,
    ]
    outcomes, printed = suggest(tmp_path, pairs)
    assert "# 3 model repairs" in printed
    assert "\x1b" not in printed

    primary = replying()
    rest = "".join(f"  {key}: {json.dumps(value)}\n" for key, value in POLICY.items())
    edited = tmp_path / "order.yaml"
    edited.write_text(f"name: order\nschema: order.schema.json\n{printed}{rest}", "utf-8")
    free = Gate.load(edited, primary_model=primary)
    again = [free.repair(outcome.input.raw) for outcome in outcomes]
    assert [(o.tier, o.text) for o in again] == [("deterministic", o.text) for o in outcomes]
    assert primary.requests == []


def test_a_counter_example_keeps_a_value_out(tmp_path):
    pairs = [
        *[(order(status="ok"), order(status="DONE"))] * 2,
        (order(status="OK"), order(status="OPEN")),
        *[(with_unit("box"), with_unit("each"))] * 2,
        (with_unit("box"), {"question_for_a_person": "By weight?"}),
    ]
    _, printed = suggest(tmp_path, pairs)
    assert YAML(typ="safe").load(printed) is None
    assert '1 x became "OPEN", as in "o2"' in printed
    assert '1 x the model could not tell, as in "o5"' in printed


@pytest.mark.parametrize(("answer", "rest"), [("OPEN", {"total": "many"}), ("null", {})])
def test_an_answer_that_could_be_no_alias_still_counts_against_one(tmp_path, answer, rest):
    statuses = {"status": {"enum": ["OPEN", "DONE", None]}}
    schema = ORDER_SCHEMA | {"properties": ORDER_SCHEMA["properties"] | statuses}
    may_empty = {"micro_patch": {"allow": ["/status"], "remove": ["/status"]}}
    path = write_type(tmp_path, schema, repair=may_empty)
    contracts = [order(status="ok"), order(status="ok"), order(status="ok", **rest)]
    file = tmp_path / "outcomes.jsonl"
    outcomes = (Gate.load(path).repair(json.dumps(c), id=f"o{n}") for n, c in enumerate(contracts))
    file.write_bytes(b"".join(outcome.to_json() + b"\n" for outcome in outcomes))
    for id in ("o0", "o1"):
        call("answer", "--file", file, "--type", path, id, "DONE")
    assert '"ok": "DONE"' in CliRunner().invoke(main, ["suggest", str(file)]).stdout
    call("answer", "--file", file, "--type", path, "o2", f"/status={answer}")
    printed = CliRunner().invoke(main, ["suggest", str(file)]).stdout
    assert YAML(typ="safe").load(printed) is None
    assert "also became" in printed
    assert 'as in "o2"' in printed


@pytest.mark.parametrize("word", ["はこ", "ק״ג\u200f", "a\ufffe\uffff\ufeffb", "<<", "\x01" * 200])
def test_any_word_loads_again_as_it_was_written(tmp_path, word):
    _, printed = suggest(tmp_path, [(order(status=word), order(status="DONE"))] * 2)
    edited = tmp_path / "order.yaml"
    edited.write_text(f"name: order\nschema: order.schema.json\n{printed}", "utf-8")
    assert Gate.load(edited).repair(json.dumps(order(status=word))).contract["status"] == "DONE"


def test_one_repair_is_no_habit_and_a_blank_is_no_alias(tmp_path):
    pairs = [(order(status="shut"), order(status="DONE")), (with_unit(" "), with_unit("kg"))]
    assert YAML(typ="safe").load(suggest(tmp_path, pairs)[1]) is None
    printed = suggest(tmp_path, pairs, "--min-count", "1")[1]
    assert YAML(typ="safe").load(printed) == {"repair": {"aliases": {"/status": {"shut": "DONE"}}}}


def test_a_placeholder_is_never_offered_as_an_alias(tmp_path):
    pairs = [(with_unit(said), with_unit("kg")) for said in ("N/A", "N/A", "kilo", "kilo")]
    _, printed = suggest(tmp_path, pairs)
    assert "kilo" in printed and "N/A" not in printed


def drafted(tmp_path, replies, *flags, schema=ORDER_SCHEMA, answers=(), **keys):
    """What `suggest` prints, and the outcomes of the same replies once that is pasted in."""
    path = write_type(tmp_path, schema, **keys)
    batch = [submission(reply, f"o{n}") for n, reply in enumerate(replies)]
    outcomes = repaired(tmp_path, *batch, type=path)
    for id, value in answers:
        call("answer", id, value, "--file", outcomes, "--type", path)
    before = path.read_bytes()
    result = call("suggest", "--type", path, outcomes, *flags)
    assert (result.exit_code, path.read_bytes()) == (0, before)
    draft = (YAML(typ="safe").load(result.stdout) or {}).get("repair", {})
    edited = gate(tmp_path, schema, **keys | {"repair": keys.get("repair", {}) | draft})
    return result.stdout, draft, [edited.repair(each["raw"]).accepted for each in batch]


def test_the_narrowest_declarations_for_a_type_that_only_validates(tmp_path):
    line = {"sku": "A", "qty": "2", "unit": "kg"}
    renamed = {key.title() if key == "status" else key: value for key, value in order().items()}
    replies = [
        order(),
        f"```json\n{json.dumps(order(status='open'))}\n```",
        order(status="done", lines=[line, line]),
        renamed,
        order(total=None),
        order(status="done", currency="GBP"),
        with_unit("KG") | {"customer": 7},
    ]
    printed, draft, accepted = drafted(tmp_path, replies, locked=["/customer"])
    assert draft == {
        "framing": True,
        "lossless": ["/total"],
        "key_aliases": {"": {"Status": "status"}},
        "enums": ["/status"],
        "casts": ["/lines/*/qty"],
    }
    assert accepted == [True] * 5 + [False] * 2
    assert "Tried on 6 failures: 4 would have been accepted." in printed
    assert '- "/status"  # 2 failures' in printed
    assert "1 x enum at /currency" in printed


def test_a_count_is_for_what_is_printed(tmp_path):
    replies = [order(status="open"), order(status="open"), order(status="open", total="1")]
    printed, draft, accepted = drafted(tmp_path, replies, "--min-count", 2)
    assert (draft, accepted) == ({"enums": ["/status"]}, [True, True, False])
    assert "2 would have been accepted" in printed


def test_only_a_default_that_the_schema_gives_is_offered(tmp_path):
    properties = {"a": {"enum": ["x", "y"], "default": "x"}, "b": {"enum": ["x", "y"]}}
    schema = {"type": "object", "properties": properties, "required": ["a", "b"]}
    _, draft, accepted = drafted(tmp_path, [{"b": "y"}, {"a": "y"}], schema=schema)
    assert (draft, accepted) == ({"defaults": {"/a": "x"}}, [True, False])


def test_peoples_consistent_answers_become_an_alias(tmp_path):
    replies = [with_unit(said) for said in ("kilos", "Kilos", "kilos", "box", "box")]
    answers = [("o0", "pounds"), ("o0", "kg"), ("o1", "kg"), ("o3", "kg"), ("o4", "each")]
    printed, draft, accepted = drafted(tmp_path, replies, answers=answers)
    assert draft == {"aliases": {"/lines/*/unit": {"kilos": "kg"}}}
    assert accepted == [True, True, True, False, False]
    assert "3 failures, 2 answers by people" in printed
    assert 'Not suggested: "box"' in printed


def test_an_alias_settles_a_name_that_the_resolver_cannot(tmp_path):
    (tmp_path / "names.csv").write_text("identity,aliases\nc1,acme\nc2,acme\n")
    _, draft, accepted = drafted(
        tmp_path,
        [order(customer="acme"), order(customer="acme"), order(customer="other")],
        answers=[("o0", "c2"), ("o1", "c2")],
        repair={"resolvers": {"/customer": "names.csv"}},
    )
    assert draft == {"aliases": {"/customer": {"acme": "c2"}}, "settle_names": True}
    assert accepted == [True, True, False]


def test_an_alias_settles_no_name_unless_the_type_says_so(tmp_path):
    (tmp_path / "names.csv").write_text("identity,aliases\nc1,acme\nc2,acme\n")
    policy = {"resolvers": {"/customer": "names.csv"}, "aliases": {"/customer": {"acme": "c2"}}}
    outcome = gate(tmp_path, repair=policy).repair(order(customer="acme"))
    assert outcome.reason == "needs_clarification"


def test_an_alias_for_a_wider_place_leaves_a_resolvers_question_open(tmp_path):
    (tmp_path / "names.csv").write_text("identity,aliases\nA,flour\nB,flour\n")
    policy = {"resolvers": {"/lines/*/sku": "names.csv"}, "aliases": {"/lines": {"flour": "A"}}}
    policy["settle_names"] = True
    asked = order(lines=[{"sku": "flour", "qty": 1, "unit": "kg"}])
    assert gate(tmp_path, repair=policy).repair(json.dumps(asked)).reason == "needs_clarification"


def test_what_a_rule_keeps_for_a_person_is_named_and_not_suggested(tmp_path):
    code = (
        "def who(order):\n"
        "    if order['customer'] == 'acme':\n"
        "        yield Issue('who', '/customer', 'two of them', kind='identity')"
    )
    printed, draft, _ = drafted(
        tmp_path,
        [order(customer="acme")] * 2,
        answers=[("o0", "c2"), ("o1", "c2")],
        code=code,
        rules=["checks:who"],
        repair={"framing": True},
    )
    assert draft == {}
    assert "a rule keeps it for a person" in printed and '2 x became "c2"' in printed
