"""Scripted models make the repairs here; what is tested is what `suggest` learns from them."""

import json

from click.testing import CliRunner
from ruamel.yaml import YAML

from micropatch import Gate
from micropatch.streams.cli.main import main
from support.types import gate, order, replying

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


def test_one_repair_is_no_habit_and_a_blank_is_no_alias(tmp_path):
    pairs = [(order(status="shut"), order(status="DONE")), (with_unit(" "), with_unit("kg"))]
    assert YAML(typ="safe").load(suggest(tmp_path, pairs)[1]) is None
    printed = suggest(tmp_path, pairs, "--min-count", "1")[1]
    assert YAML(typ="safe").load(printed) == {"repair": {"aliases": {"/status": {"shut": "DONE"}}}}


def test_a_placeholder_is_never_offered_as_an_alias(tmp_path):
    pairs = [(with_unit(said), with_unit("kg")) for said in ("N/A", "N/A", "kilo", "kilo")]
    _, printed = suggest(tmp_path, pairs)
    assert "kilo" in printed and "N/A" not in printed
