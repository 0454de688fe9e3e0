"""`micropatch verify`. Every model here is scripted."""

import codecs
import json

import pytest

from micropatch import Gate
from support.operating import call
from support.types import ORDER_SCHEMA, answering, order, replying, write_type

CODE = """
def total(order, context):
    return sum(line["qty"] for line in order["lines"])
"""
POLICY = {
    "framing": True,
    "enums": ["/status"],
    "derived": {"/total": "checks:total"},
    "micro_patch": {
        "allow": ["/lines/*/unit", "/lines/*/qty", "/note"],
        "max_operations": 1,
        "guards": [],
    },
    "reconsider": {"allow": ["/currency"]},
}


def typed(folder, schema=ORDER_SCHEMA, **keys):
    return write_type(
        folder, schema, code=CODE, **{"locked": ["/customer"], "repair": POLICY} | keys
    )


@pytest.fixture
def type_file(tmp_path):
    return typed(tmp_path)


@pytest.fixture
def receipt(type_file):
    """Framing, enum_case, derived, a small model's patch and derived again, in that order."""
    wrong = order(status="open", total=9, lines=[{"sku": "A", "qty": 0, "unit": "kg"}])
    gate = Gate.load(type_file, patch_model=answering({"qty": 3}))
    outcome = gate.repair(f"Here it is:\n```json\n{json.dumps(wrong)}\n```", id="r1")
    derived = "derived:checks:total"
    assert [r.by for r in outcome.repairs] == ["framing", "enum_case", derived, "scripted", derived]
    return json.loads(outcome.to_json())


def verify(type_file, *records, options=()):
    text = b"".join(
        (r if isinstance(r, bytes) else json.dumps(r).encode()) + b"\n" for r in records
    )
    return call("verify", "--type", type_file, *options, "-", input=text)


def rejection(type_file, record, options=()):
    result = verify(type_file, record, options=options)
    assert result.exit_code == 1
    assert result.stdout.startswith("stdin:1: r1: ")
    assert result.stdout.endswith("0 verified, 1 rejected\n")
    return result.stdout


def put(path, value):
    return {"op": "replace", "path": path, "value": value}


def test_outcomes_of_every_tier_verify_and_a_failed_one_is_no_error(type_file, receipt):
    gate = Gate.load(type_file, primary_model=replying(order(total=3)))
    outcomes = [
        gate.repair(json.dumps(order(total=3), indent=2).replace("3", "3.00")),
        gate.repair(json.dumps(order(total=3, currency="euro"))),
        gate.apply(json.dumps(order(total=3)), [put("/lines/0/qty", 5)]),
        gate.repair("no contract"),
    ]
    assert [o.tier for o in outcomes[:3]] == ["none", "reconsideration", "micro_patch"]
    result = verify(type_file, receipt, *(outcome.to_json() for outcome in outcomes))
    assert result.stdout == "4 verified, 0 rejected, 1 failed closed (nothing to replay)\n"
    assert result.exit_code == 0


def test_the_outcomes_of_the_apply_command_and_of_the_demo_verify(type_file, tmp_path):
    (tmp_path / "order.json").write_text(json.dumps(order(total=3)))
    patch = json.dumps([{"op": "add", "path": "/note", "value": "rush"}])
    applied = call("apply", "--type", type_file, tmp_path / "order.json", "-", input=patch)
    assert verify(type_file, applied.stdout_bytes).stdout == "1 verified, 0 rejected\n"

    demo = call("demo", "--json").stdout_bytes
    accepted = demo.count(b'"status":"accepted"')
    bundled = [word for name in bundled_in(demo) for word in ("--type", name)]
    result = call("verify", *bundled, "-", input=demo)
    assert accepted
    assert result.stdout.startswith(f"{accepted} verified, 0 rejected")


def bundled_in(demo):
    return {json.loads(line)["type"] for line in demo.splitlines()}


def test_an_altered_contract_is_rejected_with_the_difference(type_file, receipt):
    receipt["contract"]["currency"] = "USD"
    assert '"USD" at /currency, but the replay gives "EUR"' in rejection(type_file, receipt)


def test_the_order_of_keys_is_no_difference_but_the_kind_of_a_number_is(type_file, receipt):
    assert verify(type_file, json.dumps(receipt, sort_keys=True).encode()).exit_code == 0
    receipt["contract"]["total"] = 3.0
    assert "3.0 at /total" in rejection(type_file, receipt)


def test_an_empty_file_does_not_pass_in_silence(type_file):
    assert "nothing to verify" in verify(type_file).stderr


def test_an_altered_input_is_rejected(type_file, receipt):
    receipt["input"]["raw"] = receipt["input"]["raw"].replace("c1", "c2")
    assert "at /customer" in rejection(type_file, receipt)


def test_an_altered_patch_is_rejected(type_file, receipt):
    receipt["repairs"][3]["patch"] = [put("/lines/0/qty", 4)]
    assert "repair 4 by scripted" in rejection(type_file, receipt)


@pytest.mark.parametrize(
    ("path", "value", "why"),
    [
        ("/customer", "c2", "/customer is locked"),
        ("/currency", "USD", "/currency is outside micro_patch.allow"),
        ("/total", 7, "/total is set by code"),
    ],
)
def test_a_patch_outside_its_authority_is_rejected_though_it_gives_the_contract(
    type_file, receipt, path, value, why
):
    receipt["repairs"].append(
        {"tier": "micro_patch", "by": "scripted", "patch": [put(path, value)]}
    )
    receipt["contract"][path[1:]] = value
    assert why in rejection(type_file, receipt)


@pytest.mark.parametrize("by", ["enum_case", "derived:checks:total", "framing"])
@pytest.mark.parametrize(("path", "value"), [("/status", "DONE"), ("/total", 7)])
def test_an_edit_in_the_name_of_code_is_rejected_even_where_code_may_write(
    type_file, receipt, by, path, value
):
    receipt["repairs"].append({"tier": "deterministic", "by": by, "patch": [put(path, value)]})
    receipt["contract"][path[1:]] = value
    assert "code has nothing to repair here" in rejection(type_file, receipt)


def test_code_is_run_again_rather_than_believed(type_file, receipt):
    receipt["repairs"][1]["patch"] = [put("/status", "DONE")]
    receipt["contract"]["status"] = "DONE"
    assert "but code gives enum_case" in rejection(type_file, receipt)


@pytest.mark.parametrize(
    ("alter", "why"),
    [
        (lambda r: r["repairs"].pop(), "which is not recorded"),
        (lambda r: r["repairs"].pop(0), "but code gives framing"),
        (lambda r: r.update(repairs=r["repairs"][:3]), "the replay ends invalid: /lines/0/qty"),
        (lambda r: r["repairs"][3].update(tier="deterministic"), "repair 4 by scripted"),
        (lambda r: r["repairs"][3].update(tier="none"), "may change nothing"),
        (lambda r: r["repairs"][3].update(patch=[{"op": "bend"}]), "expected an `op`"),
        (lambda r: r["repairs"][3].update(tier="reconsideration", by="person:x"), "its tier is"),
        (lambda r: r.update(tier="deterministic"), "the highest used is micro_patch"),
        (lambda r: r["input"].update(id="other"), "not that of its input"),
        (lambda r: r["input"].update(raw=None), "its input cannot be accepted"),
        (lambda r: r.update(type="invoice"), 'there is no type "invoice"'),
    ],
)
def test_a_record_that_does_not_hold_together_is_rejected(type_file, receipt, alter, why):
    alter(receipt)
    assert why in rejection(type_file, receipt)


def test_a_change_cannot_be_passed_off_as_an_answer_that_nobody_sent(type_file, receipt):
    receipt["repairs"][3].update(tier="reconsideration", by="person:x")
    receipt["tier"] = "reconsideration"
    assert "not those in its input" in rejection(type_file, receipt)


def test_a_long_patch_cannot_be_split_into_many_short_ones(type_file, receipt):
    for note in "ab":
        patch = [{"op": "add", "path": "/note", "value": note}]
        receipt["repairs"].append({"tier": "micro_patch", "by": "scripted", "patch": patch})
    receipt["contract"]["note"] = "b"
    assert "3 micro_patch repairs, but the type allows 2" in rejection(type_file, receipt)


def test_a_changed_type_is_rejected_unless_the_hashes_are_waived(tmp_path, receipt):
    assert verify(typed(tmp_path, description="Orders."), receipt).exit_code == 0

    wider = typed(tmp_path, ORDER_SCHEMA | {"title": "Order"}, repair=POLICY | {"casts": ["/note"]})
    assert "another schema and policy" in rejection(wider, receipt)
    waived = verify(wider, receipt, options=["--ignore-hashes"])
    assert waived.stdout == "0 verified, 0 rejected, 1 verified under a changed type\n"
    assert waived.exit_code == 0

    stricter = typed(tmp_path, repair=POLICY | {"micro_patch": {"allow": ["/note"]}})
    assert "outside micro_patch.allow" in rejection(stricter, receipt, ["--ignore-hashes"])


def test_a_damaged_line_is_reported_by_number_and_the_rest_is_read(type_file, receipt):
    good = json.dumps(receipt).encode()
    twice = good.replace(b'"contract": {', b'"contract": {"customer": "other", ')
    records = [good[:90], b"", receipt | {"version": 2}, b"\xff", b"[]", twice, good]
    result = verify(type_file, *records)
    reported = result.stdout.splitlines()
    assert [line.split(": ")[0] for line in reported[:-1]] == [
        f"stdin:{n}" for n in (1, 3, 4, 5, 6)
    ]
    assert "format version 2" in reported[1]
    assert "upgrade micropatch" in reported[1]
    assert "duplicate key" in reported[4]
    assert (reported[-1], result.exit_code) == ("1 verified, 0 rejected, 5 unreadable", 1)


def test_a_file_saved_on_windows_is_read(type_file, receipt):
    assert verify(type_file, codecs.BOM_UTF8 + json.dumps(receipt).encode() + b"\r").exit_code == 0


def test_text_from_a_record_cannot_control_the_terminal(type_file, receipt):
    receipt["repairs"][3].update(by="\x1b]0;x\x07\nforged line", patch=[put("/\x9b", 1)])
    shown = rejection(type_file, receipt)
    assert "\\u001b]0;x\\u0007\\u000aforged line" in shown
    assert not {"\x1b", "\x07", "\x9b"} & set(shown)
