"""The inbox on the real broker."""

import json
from collections import Counter

from micropatch.router.flow import Flow
from micropatch.streams.demo.contracts import METRIC, analysis
from micropatch.streams.loader import load_types
from support.kafka_backend import local_worker
from support.operating import SETTLED, asking, call, lines, start


def where(topics):
    return ["--broker", topics.address, "--prefix", topics.prefix]


def records(submissions):
    for each in submissions:
        context = json.dumps(each["context"])
        headers = {"micropatch-id": each["id"], "micropatch-context": context}
        yield {"value": each["raw"], "key": each["id"], "headers": headers}


def test_two_people_at_once_and_a_dismissal_leave_at_most_one_contract_each(topics):
    def on(*words):
        return call(*words, *where(topics))

    with local_worker(topics, Flow(load_types(["analysis"])), partitions=2) as worker:
        topics.send(records([*asking(6), *asking(2, "profit", "p")]))
        worker.await_verdicts(8)
        margin, profit = (each["group"] for each in lines(on("inbox").stdout))
        topics.send(records(asking(1, prefix="late")))
        worker.await_verdicts(9)

        words = ["answer", "--by", "me", "--group", margin, *where(topics)]
        runs = [start(*words, value) for value in ("net_margin", "gross_margin")]
        told = sorted((run.communicate(timeout=120)[1].decode(), run.returncode) for run in runs)
        assert told[0] == ("6 accepted\n", 0)
        assert ("already been answered" in told[1][0], told[1][1]) == (True, 2)

        before = topics.ends("generated", "failed", "receipts")
        done = on("dismiss", "--by", "me", "--group", profit, "--note", "a test")
        assert done.stderr == "2 dismissed\n"
        assert topics.ends("generated", "failed", "receipts") == before  # as older readers need
        assert on("answer", "--by", "me", "p0", "revenue").exit_code == 2
        assert [each["note"] for each in lines(on("inbox", "--dismissed").stdout)] == ["a test"] * 2

        topics.send([{"value": b"{"}], "failed")
        listed = on("inbox")
        assert [each["ids"] for each in lines(listed.stdout)] == [["late0"]]
        assert (listed.exit_code, f"{topics.prefix}.failed/" in listed.stderr) == (1, True)

    accepted = topics.read("accepted")["accepted"]
    assert Counter(record.id for record in accepted) == {f"q{n}": 1 for n in range(6)}
    (contract,) = {record.value for record in accepted}
    assert json.loads(contract) in (SETTLED, analysis({METRIC: "gross_margin"}))
    assert [case["expected"] for case in lines(on("inbox", "--export").stdout)] == [
        json.loads(contract)
    ] * 6
