"""Audits, through the commands. The model is scripted: it repeats the number in the request."""

import json
import os
import pty
import random
import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from micropatch import Gate
from micropatch.streams.models.scripted import ScriptedModel
from support import private
from support.auditing import audit, drawn_ids, figures, mark, orders_file, sent_orders
from support.kafka_backend import flow_of, local_worker
from support.operating import asking, call, lines, repaired, start, submission
from support.types import ORDER_SCHEMA, order, write_type


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """200 repairs by the model (m0...), 50 by code (c0...), 10 valid inputs and 10 failures."""
    return orders_file(tmp_path_factory.mktemp("orders"), by_model=200, by_code=50)


@pytest.fixture
def file(original, tmp_path):
    copy = tmp_path / "outcomes.jsonl"
    copy.write_bytes(original.read_bytes())
    return copy


def limit(file, share):
    ran = call("report", file, "--max-wrong", share)
    return ran.exit_code, ran.stdout.splitlines()[-1]


def test_a_draw_is_repeatable_in_any_order_and_a_larger_one_extends_it(file, tmp_path):
    records = file.read_text().splitlines(keepends=True)
    random.Random(1).shuffle(records)
    (tmp_path / "other").write_text("".join(records * 2))
    first = drawn_ids(file, "--sample", 20)
    size = file.stat().st_size
    assert len(set(first)) == 20
    assert drawn_ids(file, "--sample", 20) == drawn_ids(file) == first
    assert file.stat().st_size == size
    assert drawn_ids("--file", tmp_path / "other", "--sample", 40)[:20] == first
    assert drawn_ids(file, "--sample", 20, "--seed", 1) != first
    assert Counter(id[0] for id in drawn_ids(file, "--sample", 1000)) == {"m": 200, "c": 50}


def test_every_repair_is_as_likely_to_be_drawn(tmp_path):
    file, counts = orders_file(tmp_path, by_model=5, by_code=5), Counter()
    for seed in range(100):
        counts.update(drawn_ids(file, "--sample", 3, "--seed", seed))
    chi_squared = sum((count - 30) ** 2 / 30 for count in counts.values())
    assert len(counts) == 10 and chi_squared < 16.9  # the 95th percentile, for 9 degrees of freedom


def test_filters(file):
    everything, later = ("--sample", 1000), (datetime.now(UTC) + timedelta(1)).isoformat()
    assert {id[0] for id in drawn_ids(file, *everything, "--tier", "deterministic")} == {"c"}
    assert len(drawn_ids(file, *everything, "--type", "order", "--since", "1h")) == 250
    assert len(drawn_ids(file, *everything, "--until", later)) == 250
    for nothing in (("--type", "other"), ("--since", later), ("--until", "1h")):
        assert drawn_ids(file, *everything, *nothing) == []


def test_a_line_has_the_request_and_the_change(file):
    line = next(each for each in lines(audit(file, "--sample", 250).stdout) if each["id"] == "m7")
    change = {"path": "/total", "before": "many", "after": 7, "by": "scripted"}
    assert (line["request"], line["changes"], line["mark"]) == ("Make it 7", [change], None)


def test_a_persons_answer_is_not_audited(tmp_path):
    file = repaired(tmp_path, *asking(1))
    call("answer", "--file", file, "--type", "analysis", "--by", "me", "q0", "net_margin")
    assert drawn_ids(file, "--sample", 5) == []
    assert "no accepted repair" in audit(file, "--right", "q0").stderr


def test_the_wrong_share_by_type_and_author_and_a_corrected_mark(file):
    ids = drawn_ids(file, "--sample", 64)
    by_model = [id for id in ids if id[0] == "m"]
    mark(file, right=ids)
    mark(file, wrong=by_model[:3])
    mark(file, right=by_model[2:3])
    found = figures(file)
    overall = found["overall"]
    assert (overall["wrong"], overall["marked"], overall["share"]) == (2, 64, 2 / 64)
    assert overall["upper_bound"] == pytest.approx(0.0951, abs=1e-4)  # Beta(3, 62) at 0.95
    assert found["by_type"] == [overall | {"type": "order"}]
    authors = {row["author"]: (row["wrong"], row["marked"]) for row in found["by_author"]}
    assert authors == {"scripted": (2, len(by_model)), "enum_case": (0, 64 - len(by_model))}
    assert re.search(r"All repairs +64 +64 +2 +3.1% +9.52%", call("report", file).stdout)


def test_a_limit_is_not_known_then_shown_then_broken(file):
    assert limit(file, "2%") == (0, limit(file, "0.02")[1])
    assert "Not yet known" in limit(file, "2%")[1] and "149 more marks" in limit(file, "2%")[1]
    ids = drawn_ids(file, "--sample", 149)
    mark(file, right=ids[:148])
    assert "takes 1 more mark," in limit(file, "2%")[1]
    mark(file, right=ids[148:])
    status, words = limit(file, "2%")
    shown = "Limit shown: at most 2% of accepted repairs are wrong, at 95% confidence."
    until = datetime.fromisoformat(lines(file.read_text())[-150]["time"])  # of the last draw
    period = f"The sample covers only what was accepted until {until:%Y-%m-%d %H:%M} UTC."
    assert (status, words) == (0, f"{shown} {period}")
    # At a true share of 2%, 6 or more of 149 are wrong with a chance of 8.0%, and 7 with 3.1%.
    mark(file, wrong=ids[:6])
    status, words = limit(file, "2%")
    assert status == 0 and "Not yet known" in words and "no number is enough" in words
    mark(file, wrong=ids[6:7])
    status, words = limit(file, "2%")
    assert status == 1 and words.startswith("Limit broken: at least 2.2")
    as_json = call("report", file, "--max-wrong", "2%", "--json")
    assert (as_json.exit_code, as_json.stderr.strip()) == (1, words)


def test_unmarked_repairs_are_shown_and_cannot_help_either_way(file):
    ids = drawn_ids(file, "--sample", 200)
    mark(file, right=ids[:170])  # these alone would show 2%
    found = figures(file, "--max-wrong", "2%")
    assert (found["unmarked"], found["max_wrong"]["state"]) == (sorted(ids[170:]), "not_known")
    assert found["overall"]["upper_bound"] < 0.02
    assert found["overall"]["upper_bound_if_unmarked_wrong"] > 0.15
    assert found["overall"]["more_marks"] == 30
    assert "Drawn but not marked: 30" in call("report", file).stdout


def test_a_few_wrong_ones_picked_from_a_large_draw_break_nothing(file):
    mark(file, wrong=drawn_ids(file, "--sample", 200)[:3])
    assert limit(file, "2%")[0] == 0


@pytest.mark.parametrize("narrower", [("--tier", "deterministic"), ("--since", "1h", "--seed", 1)])
def test_a_second_look_at_a_part_does_not_bend_the_overall_share(file, narrower):
    everywhere = drawn_ids(file, "--sample", 60)
    mark(file, right=everywhere)
    more = [id for id in drawn_ids(file, "--sample", 50, *narrower) if id not in everywhere]
    mark(file, wrong=more)
    found = figures(file)
    assert (found["overall"]["wrong"], found["overall"]["marked"]) == (0, 60)
    assert [(row["wrong"], row["marked"]) for row in found["by_draw"]] == [(0, 60), (len(more), 50)]
    assert limit(file, "5%")[1].startswith("Limit shown")
    assert limit(file, "5%")[1].endswith("is over the limit on its own.")


def test_a_type_is_a_filter_only_if_it_leaves_out_some_repairs(file, tmp_path):
    mark(file, right=drawn_ids(file, "--sample", 1))
    mark(file, wrong=drawn_ids(file, "--sample", 20, "--type", "order")[1:])
    assert (limit(file, "5%")[0], figures(file)["overall"]["wrong"]) == (1, 19)

    (folder := tmp_path / "other").mkdir()
    kind = write_type(folder, name="other", repair={"enums": ["/status"]})
    file.write_text(file.read_text() + repaired(folder, *by_code(1), type=kind).read_text())
    drawn_ids(file, "--sample", 30, "--type", "order")
    rows = [(row["only"], row["drawn"]) for row in figures(file)["by_draw"]]
    assert rows == [(None, 20), ("type order", 30)]


def by_code(count, prefix="c"):
    return [submission(order(status="open"), f"{prefix}{n}") for n in range(count)]


def test_a_small_pilot_does_not_outweigh_the_traffic_that_came_after_it(tmp_path):
    """All 20 repairs of the pilot are right, and all 180 later ones are wrong."""
    kind = write_type(tmp_path, repair={"enums": ["/status"]})
    file = repaired(tmp_path, *by_code(20, "pilot"), type=kind)
    mark(file, right=drawn_ids(file, "--sample", 20))
    pilot = file.read_text()
    file.write_text(pilot + repaired(tmp_path, *by_code(180, "later"), type=kind).read_text())

    ran = audit(file, "--sample", 20)
    later = [each["id"] for each in lines(ran.stdout) if each["mark"] is None]
    assert f"this draw replaces it: {len(later)} repairs of it" in ran.stderr
    mark(file, wrong=later)
    found = figures(file)
    assert [(row["wrong"], row["marked"]) for row in found["by_draw"]] == [
        (len(later), 20),
        (0, len(later)),
    ]
    assert found["overall"]["upper_bound"] > 0.9

    assert "replaces" not in audit(file, "--sample", 5).stderr  # nothing has come since
    assert figures(file) == found
    drawn_ids(file, "--sample", 200)  # the pilot's marks count again once they are drawn again
    assert figures(file)["overall"]["marked"] == 20 + len(later)


def test_drawing_again_does_not_silence_a_broken_limit(tmp_path):
    kind = write_type(tmp_path, repair={"enums": ["/status"]})
    file = repaired(tmp_path, *by_code(20, "pilot"), type=kind)
    drawn = drawn_ids(file, "--sample", 20)
    mark(file, wrong=drawn[:8], right=drawn[8:])
    assert limit(file, "10%")[0] == 1
    pilot = file.read_text()
    file.write_text(pilot + repaired(tmp_path, *by_code(600, "later"), type=kind).read_text())

    drawn_ids(file, "--sample", 5)
    status, words = limit(file, "10%")
    assert status == 1 and "Limit broken" in words

    unmarked = [each for each in drawn_ids(file, "--sample", 150) if each.startswith("later")]
    mark(file, right=unmarked)
    status, words = limit(file, "10%")
    assert status == 0 and "Limit shown" in words


def test_a_draw_from_one_period_does_not_speak_for_all_time(file):
    mark(file, right=drawn_ids(file, "--sample", 59, "--since", "2020-01-01T01:00+01:00"))
    assert "covers only what was accepted from 2020-01-01 00:00 until" in limit(file, "5%")[1]


def test_filtered_draws_alone_are_judged_apart(file):
    mark(file, wrong=drawn_ids(file, "--sample", 5, "--tier", "deterministic"))
    assert figures(file)["overall"]["only"] == "tier deterministic"
    mark(file, right=drawn_ids(file, "--sample", 200, "--tier", "micro_patch"))
    status, words = limit(file, "5%")
    assert figures(file)["overall"] is None
    assert status == 1 and "(tier deterministic)" in words and "micro_patch" not in words


def test_draws_from_successive_periods_add_up(file):
    middle = lines(file.read_text())[100]["time"]
    early = drawn_ids(file, "--sample", 10, "--until", middle)
    mark(file, right=[*early, *drawn_ids(file, "--sample", 10, "--since", middle)])
    assert (figures(file)["overall"]["marked"], figures(file)["by_draw"]) == (20, [])
    assert "each weighs as much as its size" in limit(file, "5%")[1]


def test_a_mark_outside_every_draw_is_in_no_share(file):
    assert "never drawn" in audit(file, "--wrong", "m1").stderr
    found = figures(file)
    assert (found["not_drawn"], found["overall"]["marked"]) == ({"marked": 1, "wrong": 1}, 0)


def test_marks_outlive_their_outcomes(file, original):
    mark(file, wrong=drawn_ids(file, "--sample", 5)[:2])
    before = figures(file)
    file.write_bytes(file.read_bytes()[original.stat().st_size :])
    assert figures(file) == before
    assert "expired: 5 drawn repairs" in audit(file).stderr


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (("--right", "m1", "--right", "nobody"), 'no accepted repair with the id "nobody"'),
        (("--right", "v0"), "no accepted repair"),
        (("--right", "f0"), "no accepted repair"),
        (("--right", "m1", "--wrong", "m1"), "both"),
        (("--right", "m1", "5"), "a single --wrong"),
        (("--wrong", "m1", "1"), "already has that value"),
        (("--wrong", "m1", "/nowhere/x=1"), "no place /nowhere/x"),
        (("--wrong", "m1", "[1"), "starts like JSON"),
        (("--wrong", "m1", "2", "3"), "given twice"),
        (("--wrong", "m1", "lots", "--type", "{type}"), "must be a valid `order`"),
        (("--tier", "micro_patch"), "add --sample"),
        ((), "give --sample"),
    ],
)
def test_a_bad_call_stores_nothing(file, original, words, why):
    ran = audit(file, *(word.format(type=original.with_name("order.yaml")) for word in words))
    assert (ran.exit_code, file.read_bytes()) == (2, original.read_bytes())
    assert why in ran.stderr


def test_an_id_that_was_used_twice_needs_a_fingerprint(tmp_path):
    kind = write_type(tmp_path, repair={"enums": ["/status"]})
    inputs = [submission(order(status=status), "same") for status in ("open", "done")]
    file = repaired(tmp_path, *inputs, type=kind)
    one, other = lines(audit(file, "--sample", 2).stdout)
    assert f"--fingerprint {other['fingerprint']}" in audit(file, "--wrong", "same").stderr
    assert audit(file, "--wrong", "same", "--fingerprint", one["fingerprint"]).exit_code == 0
    assert [each["mark"] for each in lines(audit(file).stdout)] == ["wrong", None]


def test_on_a_terminal(file):
    first, second, third, _ = drawn_ids(file, "--sample", 4, "--tier", "micro_patch")
    ours, theirs = pty.openpty()
    with start("audit", file, "--by", "me", stdin=theirs, stdout=theirs) as process:
        os.write(ours, b"r\nwhat\nw\n[\n1000\ns\nq\n")
        assert "1 marked right, 1 marked wrong; 2 drawn" in process.stderr.read().decode()
        shown = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    assert f"\n1 of 4: {first}" in shown
    assert f'"Make it {first[1:]}"' in shown and f'/total: "many" -> {first[1:]}' in shown
    marks = {each["id"]: each["mark"] for each in lines(audit(file).stdout)}
    assert (marks[first], marks[second], marks[third]) == ("right", "wrong", None)
    cases = lines(call("inbox", "--file", file, "--export").stdout)
    assert {each["id"]: each["expected"]["total"] for each in cases}[second] == 1000


def test_eval_reads_the_exported_marks(tmp_path):
    def versions(total):
        code = f"def total(contract, context):\n    return contract['lines'][0]['qty'] * {total}\n"
        return write_type(tmp_path, code=code, repair=policy)

    def verdicts():
        ran = call("eval", "--type", kind, tmp_path / "cases.jsonl")
        return [case["verdict"] for case in json.loads(ran.stdout)["results"][0]["cases"]]

    policy = {"aliases": {"/lines/*/qty": {"a dozen": 10}}, "derived": {"/total": "checks:total"}}
    kind, items = versions(2), [{"sku": "A", "qty": "a dozen", "unit": "kg"}]
    inputs = [submission(order(lines=items, total=20), id) for id in "abcd"]
    file = repaired(tmp_path, *inputs, type=kind)
    mark(file, right=["a"], wrong=["c"])
    assert audit(file, "--type", kind, "--wrong", "b", "12").exit_code == 0
    call("inbox", "--file", file, "--export", tmp_path / "cases.jsonl")
    assert verdicts() == ["right", "wrong_accepted", "wrong_accepted"]
    policy["aliases"]["/lines/*/qty"]["a dozen"] = 12
    kind = versions(2)
    assert verdicts() == ["wrong_accepted", "right", "unjudged"]


def test_other_commands_pass_the_marks_by(file, original):
    kind = original.with_name("order.yaml")

    def outputs():
        calls = [
            ("verify", "--type", kind, file),
            ("suggest", file),
            ("diff", kind, kind, file, "--json"),
            ("redrive", "--file", file, "--type", kind, "--dry-run"),
            ("inbox", "--file", file),
            ("inbox", "--file", file, "--dismissed"),
        ]
        report = json.loads(call("report", file, "--json").stdout) | {"audit": None}
        return report, [
            (ran.exit_code, ran.stdout, ran.stderr) for ran in (call(*each) for each in calls)
        ]

    before, ids = outputs(), drawn_ids(file, "--sample", 5)
    mark(file, right=ids[:2], wrong=ids[2:4])
    assert outputs() == before


def test_marks_of_format_version_1_still_find_their_repairs(tmp_path):
    file = tmp_path / "outcomes.jsonl"
    file.write_bytes(Path(__file__).with_name("audit_v1.jsonl").read_bytes())
    assert [each["mark"] for each in lines(audit(file).stdout)] == ["right", "wrong", None]
    assert len(lines(call("inbox", "--file", file, "--export").stdout)) == 2


def test_a_damaged_record_is_named_when_its_id_is_not_found(file):
    file.write_bytes(file.read_bytes()[1:])
    ran = audit(file, "--right", "m0")
    assert ran.exit_code == 2 and f"{file}:1: not an outcome" in ran.stderr


def test_a_mark_of_a_later_format_is_named(file):
    mark(file, right=["m1"])
    file.write_text(file.read_text().replace('"audit":{"version":1', '"audit":{"version":2'))
    for ran in (audit(file, "--sample", 1), call("report", file)):
        assert ran.exit_code and "an audit entry of format version 2" in ran.stderr


@pytest.mark.parametrize("is_private", [True, False], ids=["private", "control"])
def test_private_values_never_show(tmp_path, is_private):
    kind, file = private.write_type(tmp_path, is_private), tmp_path / "outcomes.jsonl"
    model = ScriptedModel(private.answer)
    gate = Gate.load(kind, patch_model=model, primary_model=model, keep=file)
    for each in private.submissions(seed=1, rounds=2):
        gate.repair(each["raw"], id=each["id"], context=each["context"])
    ran = audit(file, "--sample", 100)
    assert len(lines(ran.stdout)) > 15
    for value in (f"/pin={private.DIGITS}x", f"/priority={private.DIGITS}"):
        refusal = audit(file, "--type", kind, "--wrong", "cast 0", value)
        assert refusal.exit_code == 2 and bool(private.leaks(refusal.output)) != is_private
    assert bool(private.leaks(ran.output)) != is_private, private.leaks(ran.output)[:3]


@pytest.mark.parametrize(
    "value",
    ["/card/number=9876", "/card/number=1234", '/card={"number": "9876"}', "/pin=9876", "/note=x"],
)
def test_a_mark_never_stores_a_value_that_may_be_private(tmp_path, value):
    schema = ORDER_SCHEMA | {"properties": ORDER_SCHEMA["properties"] | {"card": {}, "pin": {}}}
    policy = {"private": ["/card/number", "/pin"], "repair": {"enums": ["/status"]}}
    contract = order(status="open", card={"number": "1234"}, note="card 1234")
    file = repaired(tmp_path, submission(contract), type=write_type(tmp_path, schema, **policy))
    before, ran = file.read_bytes(), audit(file, "--wrong", "q1", value)
    assert (ran.exit_code, "may be private" in ran.stderr, file.read_bytes()) == (2, True, before)
    assert audit(file, "--wrong", "q1", "DONE").exit_code == 0


def test_on_kafka(topics, tmp_path):
    where = ("--broker", topics.address, "--prefix", topics.prefix)
    kind, model, records = sent_orders(tmp_path, by_model=20, by_code=5)
    with local_worker(topics, flow_of([kind], model), partitions=2) as worker:
        topics.send(records)
        worker.await_verdicts(len(records))
        groups = call("inbox", *where).stdout
        ids = drawn_ids(*where, "--sample", 10, "--tier", "micro_patch")
        assert drawn_ids(*where, "--sample", 15, "--tier", "micro_patch")[:10] == ids
        mark(*where, right=ids)
        assert audit(*where, "--wrong", ids[0], "1000").exit_code == 0
    overall = figures(*where)["overall"]
    assert [overall[key] for key in ("drawn", "marked", "wrong")] == [15, 10, 1]
    cases = {each["id"]: each for each in lines(call("inbox", *where, "--export").stdout)}
    assert (cases.keys(), cases[ids[0]]["expected"]["total"]) == (set(ids), 1000)
    assert call("inbox", *where).stdout == groups
    assert call("inbox", *where, "--dismissed", "--json").stdout == ""
    assert topics.read("resubmissions") == {"resubmissions": []}
