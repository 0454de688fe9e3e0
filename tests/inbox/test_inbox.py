"""`inbox`, `answer --group` and `dismiss` on a file of outcomes."""

import json

import pytest

from micropatch import Outcome
from micropatch.demo import METRIC, analysis
from support.operating import (
    AMBIGUOUS,
    SETTLED,
    accepted_in,
    asking,
    call,
    lines,
    on_a_terminal,
    repaired,
    start,
    submission,
    trips,
)
from support.types import gate, order, replying, write_type

OUTPUT = "/requested_outputs/0/metric"


def groups(file, *words):
    return lines(call("inbox", "--file", file, *words).stdout)


def counts(file):
    return [group["count"] for group in groups(file)]


def largest(file):
    return groups(file)[0]["group"]


def answer_unread(file, group, *words, type="analysis"):
    return call("answer", "--file", file, "--type", type, "--by", "me", "--group", group, *words)


def answer(file, group, *words, type="analysis"):
    return answer_unread(file, group, "--all", *words, type=type)


def dismiss(file, *words):
    return call("dismiss", "--file", file, "--by", "me", *words)


def add(file, *submissions):
    folder = file.parent / "later"
    folder.mkdir(exist_ok=True)
    with file.open("ab") as stream:
        stream.write(repaired(folder, *submissions).read_bytes())


def test_like_questions_are_one_group_and_the_largest_comes_first(tmp_path):
    fenced = submission(f"```json\n{json.dumps(AMBIGUOUS, indent=1)}\n```", "fenced")
    elsewhere = submission(analysis({OUTPUT: "margin"}), "elsewhere")
    others = [submission(analysis(), "fine"), submission("prose", "prose"), elsewhere]
    file = repaired(tmp_path, *others, *asking(2, "profit", "p"), *asking(3), fenced)
    first, second, *rest = groups(file)
    assert (first["count"], first["path"], first["found"]) == (4, METRIC, {METRIC: "margin"})
    assert first["candidates"] == ["gross_margin", "net_margin"]
    assert (second["count"], second["ids"]) == (2, ["p0", "p1"])
    assert [(each["reason"], each["path"]) for each in rest] == [
        ("unreadable", ""),
        ("needs_clarification", "/requested_outputs/*/metric"),
    ]
    assert [each["ids"] for each in groups(file, "--reason", "unreadable")] == [["prose"]]
    assert groups(file, "--type", "graph") == []
    shown = on_a_terminal("inbox", "--file", file)
    assert f'found     "margin" at {METRIC}' in shown
    assert first["group"] in shown


def test_a_group_is_answered_once_and_leaves_the_queue(tmp_path):
    file = repaired(tmp_path, *asking(5), *asking(2, "profit", "p"))
    group = largest(file)
    done = answer(file, group, "net_margin")
    assert (done.exit_code, done.stderr) == (0, "5 accepted\n")
    assert lines(done.stdout) == accepted_in(file)
    assert [each["contract"] for each in accepted_in(file)] == [SETTLED] * 5
    assert call("verify", "--type", "analysis", file).stdout.startswith("5 verified, 0 rejected")
    assert counts(file) == [2]
    before = file.read_bytes()
    again = answer(file, group, "gross_margin")
    assert (again.exit_code, "is stale" in again.stderr, file.read_bytes()) == (2, True, before)


def test_a_group_covers_only_the_members_that_were_shown(tmp_path):
    file = repaired(tmp_path, *asking(3))
    group = largest(file)
    add(file, *asking(2, prefix="late"))
    call("answer", "--file", file, "--type", "analysis", "--by", "you", "q1", "gross_margin")
    members = groups(file, "--group", group)
    assert [each["request"] for each in members] == ["Why is margin 0 low?", "Why is margin 2 low?"]
    assert lines(answer(file, group, "net_margin", "--dry-run").stdout) == members
    done = answer(file, group, "net_margin")
    assert done.stderr == "2 accepted, 1 already settled by someone else\n"
    assert groups(file)[0]["ids"] == ["late0", "late1"]


def test_members_that_mean_something_else_can_be_left_out(tmp_path):
    file = repaired(tmp_path, *asking(4))
    group = largest(file)
    assert answer(file, group, "net_margin", "--except", "q9").exit_code == 2
    assert answer(file, group, "gross_margin", "--only", "q0").stderr == "1 accepted\n"
    assert answer(file, largest(file), "net_margin", "--except", "q2").stderr == "2 accepted\n"
    assert groups(file)[0]["ids"] == ["q2"]


def test_a_refused_answer_leaves_the_question_open_under_a_new_name(tmp_path):
    file = repaired(tmp_path, *asking(3))
    group = largest(file)
    done = answer(file, group, "no such metric")
    assert (done.exit_code, done.stderr) == (1, "0 accepted, 3 failed closed again\n")
    assert counts(file) == [3]
    assert answer(file, group, "net_margin").exit_code == 2
    assert answer(file, largest(file), "net_margin").stderr == "3 accepted\n"


def test_a_record_with_two_questions_is_in_two_groups(tmp_path):
    file = repaired(tmp_path, submission(analysis({METRIC: "margin", OUTPUT: "profit"})))
    first, second = groups(file)
    half = answer(file, first["group"], "net_margin")
    assert (half.exit_code, half.stderr) == (1, "0 accepted, 1 saved, with another question left\n")
    assert answer(file, second["group"], "revenue").exit_code == 2
    assert answer(file, largest(file), "revenue").exit_code == 0
    assert [each["contract"] for each in accepted_in(file)] == [SETTLED]


def test_one_correction_is_only_for_members_with_the_same_wrong_value(tmp_path):
    def line(unit, at):
        contract = order()
        contract["lines"][at]["unit"] = unit
        return submission(contract, f"{unit}{at}")

    type = write_type(tmp_path)
    file = repaired(tmp_path, line("kilo", 0), line("kilo", 1), line("piece", 0), type=type)
    (group,) = groups(file)
    assert (group["count"], group["reason"], group["path"]) == (3, "invalid", "/lines/*/unit")
    mixed = answer(file, group["group"], "kg", type=type)
    assert (mixed.exit_code, "different faulty values" in mixed.stderr) == (2, True)
    assert answer(file, group["group"], "kg", "--except", "piece0", type=type).exit_code == 0
    units = [[each["unit"] for each in o["contract"]["lines"]] for o in accepted_in(file)]
    assert units == [["kg", "each"], ["kg", "kg"]]


def test_one_word_in_different_requests_is_answered_only_for_members_that_were_chosen(tmp_path):
    file = repaired(tmp_path, *asking(3))
    group, before = largest(file), file.read_bytes()
    words = ["answer", "--file", file, "--type", "analysis", "--group", group, "net_margin"]
    for env in ({}, {"MICROPATCH_ALL": "1"}):
        unread = call(*words, "--by", "me", env=env)
        assert (unread.exit_code, "--only, --except or --all" in unread.stderr) == (2, True)
    assert "if you add --all" in answer_unread(file, group, "net_margin", "--dry-run").stderr
    assert file.read_bytes() == before
    assert answer_unread(file, group, "net_margin", "--except", "q1").stderr == "2 accepted\n"


@pytest.mark.parametrize("choice", [["--all"], ["--only=t0", "--only=t1"], ["--dry-run"]])
@pytest.mark.parametrize("nights", [0, "some", None])
def test_the_same_wrong_value_is_not_enough_for_one_answer(tmp_path, choice, nights):
    file = repaired(tmp_path, *trips(3, nights), type="trip")
    before = file.read_bytes()
    refused = answer_unread(file, largest(file), "13", *choice, type="trip")
    assert (refused.exit_code, "one by one" in refused.stderr) == (2, True)
    assert file.read_bytes() == before


def test_identical_records_share_an_answer_but_not_under_another_request(tmp_path):
    (trip,) = trips(1)
    other = trip | {"id": "other", "context": {"request": "A weekend in Rome"}}
    file = repaired(tmp_path, trip, trip | {"id": "retry"}, other, type="trip")
    assert answer(file, largest(file), "13", type="trip").exit_code == 2
    done = answer_unread(file, largest(file), "13", "--except=other", type="trip")
    assert done.stderr == "2 accepted\n"


def test_equal_contracts_with_no_request_do_not_share_an_answer(tmp_path):
    file = repaired(tmp_path, *(trip | {"context": {}} for trip in trips(2)), type="trip")
    refused = answer(file, largest(file), "13", type="trip")
    assert (refused.exit_code, "one by one" in refused.stderr, accepted_in(file)) == (2, True, [])


def test_one_value_does_not_go_to_two_places_of_one_record_unawares(tmp_path):
    contract = order()
    contract["lines"][1]["qty"] = 1
    file, type = tmp_path / "outcomes.jsonl", tmp_path / "order.yaml"
    asks = gate(tmp_path, confirm=["/lines/*/qty"], second_model=replying())
    file.write_bytes(asks.repair(contract).to_json())  # with no request, no model is called
    refused = answer(file, largest(file), "13", type=type)
    assert (refused.exit_code, "in several places" in refused.stderr) == (2, True)
    assert accepted_in(file) == []


def test_a_listing_quotes_a_member_that_is_still_open(tmp_path):
    batch = [submission(order(status=word), word) for word in ("wip", "shut")]
    file = repaired(tmp_path, *batch, type=write_type(tmp_path))
    dismiss(file, "wip")
    assert groups(file)[0]["message"].endswith('got "shut"')


def test_a_group_of_tool_calls_in_events_keeps_each_event(tmp_path):
    def event(id, unit):
        return {"id": id, "name": "weather", "input": {"unit": unit}}

    schema = {"type": "object", "properties": {"unit": {"enum": ["celsius"]}}}
    (tmp_path / "tools.json").write_text(json.dumps([{"name": "weather", "input_schema": schema}]))
    (type := tmp_path / "tools.yaml").write_text("tools: tools.json")
    events, layout = "\n".join(json.dumps(event(id, "°C")) for id in "ab"), ["--type-from=/name"]
    layout += ["--contract-at=/input"]
    failed = call("repair", "--type", type, "--lines", "-", *layout, input=events)
    (file := tmp_path / "outcomes.jsonl").write_bytes(failed.stdout_bytes)
    assert answer(file, largest(file), "celsius", *layout, type=type).stderr == "2 accepted\n"
    assert [each["event"] for each in accepted_in(file)] == [event(id, "celsius") for id in "ab"]
    assert groups(file) == []


def test_a_lock_wins_over_a_groups_answer(tmp_path):
    type = write_type(tmp_path, locked=["/currency"])
    file = repaired(tmp_path, *(submission(order(currency="GBP"), id) for id in "ab"), type=type)
    assert answer(file, largest(file), "EUR", type=type).stderr.startswith("0 accepted, 2 failed")
    assert (accepted_in(file), counts(file)) == ([], [2])


def test_of_two_people_at_once_one_is_taken_and_the_other_is_told(tmp_path):
    file = repaired(tmp_path, *asking(20))
    words = ["answer", "--file", file, "--type", "analysis", "--by", "me", "--group", largest(file)]
    runs = [start(*words, "--all", value) for value in ("net_margin", "gross_margin")]
    told = sorted((run.communicate(timeout=60)[1].decode(), run.returncode)[::-1] for run in runs)
    assert [status for status, _ in told] == [0, 2]
    assert "already been answered" in told[1][1]
    assert sorted(each["id"] for each in accepted_in(file)) == sorted(f"q{n}" for n in range(20))


def test_what_is_dismissed_is_closed_for_good_and_keeps_its_note(tmp_path):
    file = repaired(tmp_path, *asking(3), submission("prose", "prose"))

    def reported_failures():
        return json.loads(call("report", file, "--json").stdout)["failures"]

    failures = reported_failures()
    assert dismiss(file, "prose", "--note", "לא הזמנה\n<b>").stderr == "1 dismissed\n"
    assert dismiss(file, "--group", largest(file), "--note", "load test").stderr == "3 dismissed\n"
    assert (groups(file), reported_failures()) == ([], failures)
    notes = [(each["id"], each["by"], each["note"]) for each in groups(file, "--dismissed")]
    assert notes[:2] == [("prose", "me", "לא הזמנה\n<b>"), ("q0", "me", "load test")]
    before, typed = file.read_bytes(), ("--file", file, "--type", "analysis")
    for again in (dismiss(file, "q0"), call("answer", *typed, "--by", "me", "q0", "net_margin")):
        assert (again.exit_code, "dismissed" in again.stderr) == (2, True)
    assert call("redrive", *typed).stderr.startswith("0 resubmitted")
    assert file.read_bytes() == before


def test_to_an_older_reader_a_dismissal_is_an_outcome_that_takes_the_record_up(tmp_path):
    file = repaired(tmp_path, *asking(1))
    (member,) = groups(file, "--group", largest(file))
    dismiss(file, "q0", "--note", "test")
    failed, closing = lines(file.read_bytes())
    assert closing.keys() - failed.keys() == {"dismissal"}
    read = Outcome.from_json(json.dumps(closing))
    assert (read.reason, read.input.raw, len(read.issues)) == ("bad_input", None, 1)
    assert read.input.resubmission.of == f"sha256:{member['fingerprint']}"


def test_dismissing_an_id_that_was_used_twice_needs_a_fingerprint(tmp_path):
    file = repaired(tmp_path, submission(AMBIGUOUS), submission("prose"))
    unclear = dismiss(file, "q1")
    assert (unclear.exit_code, unclear.stderr.count("--fingerprint")) == (2, 2)
    which = unclear.stderr.split("--fingerprint ")[2].split()[0]
    assert dismiss(file, "q1", "--fingerprint", which).exit_code == 0
    assert [each["reason"] for each in groups(file)] == ["needs_clarification"]


def test_exported_answers_are_cases_for_eval(tmp_path):
    file = repaired(tmp_path, submission(analysis(), "fine"), *asking(3))
    answer(file, largest(file), "net_margin", "--except", "q1")
    cases = tmp_path / "cases.jsonl"
    cases.write_bytes(call("inbox", "--file", file, "--export").stdout_bytes)
    first, second = lines(cases.read_bytes())
    assert (json.loads(first["raw"]), first["expected"]) == (AMBIGUOUS, SETTLED)
    assert second["context"]["request"] == "Why is margin 2 low?"
    scored = call("eval", "--type", "analysis", cases, "--json")
    (gate,) = json.loads(scored.stdout)["results"]
    assert (scored.exit_code, [case["id"] for case in gate["cases"]]) == (0, ["q0", "q2"])
    before = file.read_bytes()
    assert call("inbox", "--file", file, "--export", file).exit_code == 2
    assert file.read_bytes() == before


def newer(line):
    return line.replace(b'"version":1', b'"version":2', 1)


@pytest.mark.parametrize(
    ("spoil", "status", "words"),
    [(lambda line: line[:-40], 1, "outcomes.jsonl:3"), (newer, 2, "version 2")],
)
def test_a_damaged_or_newer_line_is_named_and_nothing_is_changed(tmp_path, spoil, status, words):
    file = repaired(tmp_path, *asking(2))
    group, clean = largest(file), file.read_bytes()
    file.write_bytes(before := clean + spoil(clean.splitlines()[0]) + b"\n")
    listed = call("inbox", "--file", file)
    assert (listed.exit_code, words in listed.stderr) == (status, True)
    for done in (answer(file, group, "net_margin"), dismiss(file, "--group", group)):
        assert (done.exit_code, words in done.stderr) == (2, True)
    assert file.read_bytes() == before


def test_a_member_that_was_damaged_after_the_listing_is_named(tmp_path):
    file = repaired(tmp_path, *asking(2))
    group = largest(file)
    file.write_bytes(before := file.read_bytes()[:-40])
    for done in (answer(file, group, "net_margin"), dismiss(file, "q1")):
        assert (done.exit_code, "outcomes.jsonl:2" in done.stderr) == (2, True)
    assert file.read_bytes() == before


def test_a_name_that_is_no_groups_changes_nothing(tmp_path):
    file = repaired(tmp_path, *asking(2))
    group, before = largest(file), file.read_bytes()
    for name in ("", "nonsense", group[:-1], group.replace("-2-", "-1-"), "000000" + group[6:]):
        for done in (answer(file, name, "net_margin"), dismiss(file, "--group", name)):
            assert (done.exit_code, "Nothing was done" in done.stderr) == (2, True)
    assert "--type" in answer(file, group, "net_margin", type="graph").stderr
    assert answer(file, group).exit_code == 2
    assert file.read_bytes() == before


def test_a_file_as_windows_saves_it_has_the_same_groups(tmp_path):
    file = repaired(tmp_path, *asking(3))
    clean = groups(file)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip())
    assert groups(file) == clean
    assert answer(file, clean[0]["group"], "net_margin").stderr == "3 accepted\n"
    assert groups(file) == []


def test_a_fingerprint_does_not_pass_for_a_choice_of_members(tmp_path):
    file = repaired(tmp_path, *asking(2))
    group, one = largest(file), ("--fingerprint", "ab")
    for result in (answer(file, group, "net_margin", *one), dismiss(file, "--group", group, *one)):
        assert result.exit_code == 2
        assert "--only" in result.stderr
    assert counts(file) == [2]


def test_a_hand_edited_line_is_no_crash(tmp_path):
    file = repaired(tmp_path, *asking(1))
    answer(file, largest(file), "net_margin")
    answered = lines(file.read_text())[-1]
    answered["repairs"][-1]["patch"][0]["path"] = []
    file.write_text(json.dumps(answered))
    assert len(groups(file, "--export")) == 1
    file.write_text(json.dumps(answered | {"version": "\ud800"}))
    assert "format version" in call("inbox", "--file", file).stderr
