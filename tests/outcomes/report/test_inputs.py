"""The report counts each input once, whatever people do afterwards. The model is scripted."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from support.browser import Visitor, chromium
from support.kafka_backend import flow_of, local_worker
from support.kafka_client import Topics, wait_until
from support.operating import asking, call, lines, repaired, submission
from support.types import answering, gate, order, write_type

MIDNIGHT = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
DAYS = [MIDNIGHT - timedelta(days=5 - day) for day in range(5)]
POLICY = {
    "resolvers": {"/customer": "names.csv"},
    "micro_patch": {"allow": ["/status"], "guards": []},
}
NO_ENDINGS = dict.fromkeys(["answered", "redriven", "dismissed", "open", "pending"], 0)


def five_days(folder):
    """200 orders a day. Each day 10 need the model, and 10 more than the day before a person."""
    (folder / "names.csv").write_text("identity,aliases\nc1,acme\nc2,acme\n")
    for day in range(5):
        for n in range(200):
            fault = {"customer": "acme"} if n < 10 * (day + 1) else {}
            yield f"{day}-{n}", json.dumps(order(**fault, status="OPEN" if n < 190 else "begun"))


def small_model():
    return answering({"status": "IN_PROGRESS"})


def time_of(id):
    day, n = map(int, id.split("-"))
    return DAYS[day] + timedelta(hours=n % 24)


def on_its_day(line):
    outcome = json.loads(line)
    return json.dumps(outcome | {"time": time_of(outcome["id"]).isoformat()})


def figures(*where):
    return json.loads(call("report", *where, "--json", "--prompt-tokens", 0).stdout)


def check_only_the_answers_changed(before, after):
    assert (after["inputs"], after["failed"]) == (1000, {"needs_clarification": 150})
    assert list(after["accepted"].values()) == [800, 0, 50, 0]
    trend = [(day["inputs"], day["failed"]["rate"]) for day in after["periods"]]
    assert trend == [(200, 0.05), (200, 0.1), (200, 0.15), (200, 0.2), (200, 0.25)]
    assert after["per_model_repair"]["repairs"] == after["saving_estimate"]["repaired"] == 50
    assert before["after_failing"] == NO_ENDINGS | {"open": 150}
    assert after == before | {"after_failing": NO_ENDINGS | {"answered": 150}}


@pytest.fixture(scope="module")
def answered(tmp_path_factory):
    """The file of the five days once its 150 questions are answered, and the figures before."""
    folder = tmp_path_factory.mktemp("days")
    file, inputs = folder / "outcomes.jsonl", list(five_days(folder))
    orders = gate(folder, repair=POLICY, patch_model=small_model())
    outcomes = (orders.repair(raw, id=id).to_json() for id, raw in inputs)
    file.write_text("".join(on_its_day(line) + "\n" for line in outcomes))
    before, where = figures(file), ("--file", file, "--type", folder / "order.yaml")
    (group,) = lines(call("inbox", *where).stdout)
    assert (
        call("answer", *where, "--by", "me", "--group", group["group"], "--all", "c2").exit_code
        == 0
    )
    return file, before


def test_answers_leave_the_five_days_as_they_were(answered):
    file, before = answered
    check_only_the_answers_changed(before, figures(file))


def test_several_files_in_any_order_and_with_overlap_give_the_same(answered, tmp_path):
    file, _ = answered
    records = file.read_text().splitlines(keepends=True)
    random.Random(0).shuffle(records)
    (tmp_path / "a").write_text("".join(records[:700]))
    (tmp_path / "b").write_text("".join(records[400:]))
    assert figures(tmp_path / "b", tmp_path / "a") == figures(file) | {"duplicates": 300}


def test_an_answer_whose_original_has_expired_counts_once_and_on_no_day(answered, tmp_path):
    file, _ = answered
    (tmp_path / "rest").write_text("".join(file.read_text().splitlines(keepends=True)[200:]))
    found = figures(tmp_path / "rest")
    assert (found["inputs"], found["failed"]) == (810, {"needs_clarification": 140, "expired": 10})
    assert found["periods"] == figures(file)["periods"][1:]
    assert (found["after_failing"]["answered"], found["per_model_repair"]["repairs"]) == (150, 40)
    assert "leaves out 10 inputs whose first record" in call("report", tmp_path / "rest").stdout


def test_there_is_no_saving_without_the_size_of_the_prompt(answered):
    file, _ = answered
    assert json.loads(call("report", file, "--json").stdout)["saving_estimate"] is None
    shown = call("report", file, "--regeneration-price", "3,15")
    assert "saving" not in shown.stdout.lower() and "--prompt-tokens" in shown.stderr
    assert "a name has several matches; only a person can settle it" in shown.stdout


def check_the_five_days_in_a_browser(page, *where):
    in_terminal = " ".join(call("report", *where, "--html", page).stdout.split())
    with chromium() as browser:
        browser.get(page.as_uri())

        def table(title):
            rows = browser.find_elements("xpath", f"//section[h2='{title}']//tr[td]")
            return [row.text.strip() for row in rows]

        assert "1,000 inputs: 850 accepted, 150" in browser.find_element("tag name", "p").text
        assert table("Rates over time") == [
            f"{day:%Y-%m-%d} 200 {95 - failed}.0% 5.0% {failed}.0%"
            for day, failed in zip(DAYS, (5, 10, 15, 20, 25), strict=True)
        ]
        endings = ["Answered by a person 150 100.0%", "Dismissed 0 0.0%", "Still open 0 0.0%"]
        assert table("What became of the failures") == endings
        assert table("Each model repair")[0].startswith("50 ")
        for title in [each.text for each in browser.find_elements("tag name", "h2")]:
            assert "Saving" not in title
            assert table(title) and all(row in in_terminal for row in table(title))
        Visitor(browser).look("report")


@pytest.mark.browser
def test_the_five_days_in_a_browser(answered, tmp_path):
    check_the_five_days_in_a_browser(tmp_path / "report.html", answered[0])


@pytest.mark.browser
def test_the_five_days_on_kafka(topics, tmp_path):
    inputs, today = list(five_days(tmp_path)), Topics(topics.address)
    flow = flow_of([write_type(tmp_path, repair=POLICY)], small_model())
    with local_worker(today, flow) as worker:
        today.send({"value": raw, "headers": {"micropatch-id": id}} for id, raw in inputs)
        worker.await_verdicts(1000)

    def dated(record, name):
        value = record.value if name == "accepted" else on_its_day(record.value)
        timestamp = int(time_of(record.id).timestamp() * 1000)
        return {"value": value, "headers": record.header_list, "timestamp": timestamp}

    where = ("--broker", topics.address, "--prefix", topics.prefix)
    with local_worker(topics, flow):
        for name, records in today.read("accepted", "failed", "receipts").items():
            topics.send((dated(record, name) for record in records), name)
        before = figures(*where)
        (group,) = lines(call("inbox", *where).stdout)
        answer = ("answer", "--by", "me", "--wait", 60, "--group", group["group"], "--all", "c2")
        assert call(*answer, *where).exit_code == 0
    check_only_the_answers_changed(before, figures(*where))
    check_the_five_days_in_a_browser(tmp_path / "report.html", *where)


def test_what_became_of_the_failures_agrees_with_the_inbox(tmp_path):
    file = repaired(tmp_path, *asking(6), submission("prose", "prose"))
    before, where = figures(file), ("--file", file, "--type", "analysis")
    for id, value in [("q0", "nonsense"), ("q1", "nonsense"), ("q2", "nonsense")]:
        assert call("answer", *where, "--by", "me", id, value).exit_code == 1
    assert call("answer", *where, "--by", "me", "q0", "net_margin").exit_code == 0
    for id in ("q1", "q3"):
        assert call("dismiss", *where, "--by", "me", id, "--note", "a test").exit_code == 0
    assert call("redrive", *where).exit_code == 1  # the other four fail once more
    after = figures(file)
    assert after["after_failing"] == NO_ENDINGS | {"answered": 1, "dismissed": 2, "open": 4}
    assert sum(group["count"] for group in lines(call("inbox", *where).stdout)) == 4
    assert len(lines(call("inbox", *where, "--dismissed").stdout)) == 2
    for key in ("inputs", "accepted", "failed", "failures", "periods", "rates", "saving_estimate"):
        assert after[key] == before[key]


def test_an_input_that_is_run_again_counts_once(tmp_path):
    batch, outcomes = submission(order(status="open")), []
    for policy in ({}, {"enums": ["/status"]}):
        kind = write_type(tmp_path, repair=policy)
        outcomes.append(repaired(tmp_path, batch, type=kind).read_text())
    found = json.loads(call("report", "-", "--json", input="".join(outcomes[::-1])).stdout)
    assert (found["inputs"], found["failed"]) == (1, {"invalid": 1})
    assert found["after_failing"] == NO_ENDINGS | {"redriven": 1}


def test_a_redrive_on_kafka_that_needs_no_repair_counts_once(topics, tmp_path):
    where = ("--broker", topics.address, "--prefix", topics.prefix)
    headers = [{"micropatch-id": f"o{n}", "micropatch-type": "late"} for n in range(3)]
    with local_worker(topics, flow_of([write_type(tmp_path)])) as worker:
        topics.send({"value": json.dumps(order()), "headers": each} for each in headers)
        worker.await_verdicts(3)
    assert call("dismiss", *where, "--by", "me", "o0", "--note", "a test").exit_code == 0
    assert call("redrive", *where, "--id", "o1").exit_code == 0
    settled = NO_ENDINGS | {"dismissed": 1, "open": 1}
    assert figures(*where)["after_failing"] == settled | {"pending": 1}
    with local_worker(topics, flow_of([write_type(tmp_path, name="late")])):
        wait_until(lambda: topics.read("accepted")["accepted"], "the redriven record")
    found = figures(*where)
    assert (found["inputs"], found["after_failing"]) == (3, settled | {"redriven": 1})


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_utf16_file_is_named_once(tmp_path, encoding):
    file = repaired(tmp_path, *asking(5))
    file.write_text(file.read_text(), encoding)
    for command in (["report"], ["verify", "--type", "analysis"], ["inbox", "--file"], ["suggest"]):
        ran = call(*command, file)
        assert (ran.exit_code, ran.stdout) == (2, "")
        assert ran.stderr.count("\n") == 1 and "save the file as UTF-8" in ran.stderr
