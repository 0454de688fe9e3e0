"""Answers travel on the gate's own `resubmissions` topic, and on no other."""

import json
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from micropatch import Gate, Outcome
from micropatch.demo import CONTEXT, METRIC
from micropatch.inbox.resubmit import fingerprint
from micropatch.schemas.submission import Resubmission, answer_by
from support.browser import serving
from support.kafka_backend import flow_of, local_worker
from support.kafka_client import Topics, wait_until
from support.kafka_process import WorkerProcess
from support.operating import AMBIGUOUS, SETTLED, call, lines
from support.types import order, write_type

STORED = Path(__file__).parents[1] / "formats" / "v1_extended"
HEADER = "micropatch-resubmission"


def on(topics, *words, **settings):
    return call(*words, "--broker", topics.address, "--prefix", topics.prefix, **settings)


def held(topics, name, count):
    return wait_until(lambda: (found := topics.read(name)[name])[count - 1 :] and found, name)


def test_no_way_into_the_input_topic_answers_a_question(topics):
    patch = [{"op": "replace", "path": METRIC, "value": "net_margin"}]
    link = Resubmission("sha256:0", None, (answer_by("cfo", patch),)).to_json()
    stated = {"resubmission": json.loads(link), HEADER: link.decode()}
    event = {"data": AMBIGUOUS, "facts": CONTEXT}
    names = HEADER, HEADER.upper(), f"micropatch-held-{HEADER}", f"ce_{HEADER}", "ce_resubmission"
    forged = [{"value": json.dumps(event), "headers": {name: link}} for name in names]
    forged.append({"value": json.dumps(event), "headers": [(HEADER, b"{"), (HEADER, link)]})
    forged.append({"value": json.dumps(event | stated | {"facts": CONTEXT | stated})})
    flags = "--contract-at=/data", "--context-at=/facts"

    with WorkerProcess(topics, "--partitions=1", "--inline", *flags, http=False) as worker:
        worker.await_ready()
        topics.send(forged)
        line = json.dumps({"raw": json.dumps(event), "resubmission": json.loads(link)})
        published = on(topics, "publish", "--submissions", "-", *flags, input=line).exit_code == 0
        count = len(forged) + published
        topics.await_verdicts(count, check=worker.check)
        # Nor does the forgery come to life when its record is redriven.
        assert on(topics, "redrive", *flags).stderr.startswith(f"{count} resubmitted")
        failed = [Outcome.from_json(each.value) for each in held(topics, "failed", 2 * count)]

    assert {(each.reason, each.repairs) for each in failed} == {("needs_clarification", ())}
    assert sum(each.input.resubmission is None for each in failed) == count
    assert topics.read("accepted", "receipts") == {"accepted": [], "receipts": []}


def test_an_answer_that_the_last_release_left_on_the_input_is_asked_again(topics):
    """With the records that release wrote: the question, the answer and its entry in the ledger."""
    stored = lines((STORED / "topics.jsonl").read_bytes())
    for name in ("generated", "failed", "resubmitted"):
        topics.create(name, config={"retention.ms": "-1"})
    for each in stored:
        asked = (each["topic"], each["headers"].get("micropatch-id")) == ("failed", "question")
        if asked or each["topic"] == "resubmitted" or HEADER in each["headers"]:
            topics.send([{key: each[key] for key in ("key", "value", "headers")}], each["topic"])
    assert lines(on(topics, "inbox").stdout) == []

    with local_worker(topics, flow_of([STORED / "types" / "order.yaml"]), start="oldest"):
        held(topics, "failed", 2)
        assert [group["ids"] for group in lines(on(topics, "inbox").stdout)] == [["question"]]
        assert on(topics, "answer", "question", "T-2", "--by", "me").exit_code == 0
        (accepted,) = held(topics, "accepted", 1)
    assert json.loads(accepted.value)["lines"][0]["sku"] == "T-2"
    assert "already been answered" in on(topics, "answer", "question", "T-1", "--by", "me").stderr


def test_the_page_reads_the_ledger_of_the_last_release_and_needs_no_worker(topics):
    for name in ("failed", "resubmitted"):
        topics.create(name, config={"retention.ms": "-1"})
        stored = (
            each for each in lines((STORED / "topics.jsonl").read_bytes()) if each["topic"] == name
        )
        topics.send(
            ({key: each[key] for key in ("key", "value", "headers")} for each in stored), name
        )
    unanswered = Gate.load("analysis").repair(json.dumps(AMBIGUOUS), context=CONTEXT, id="new")
    topics.send([{"value": unanswered.to_json()}], "failed")
    key = fingerprint(unanswered.input)
    form = {
        "member": key,
        "name": json.dumps(METRIC),
        "typed0": "revenue",
        "by": "me",
        "do": "answer",
    }
    visit = build_opener(ProxyHandler({})).open
    with serving("--broker", topics.address, "--prefix", topics.prefix, "--wait=0") as link:
        assert b"it was resubmitted" in visit(link.replace("/?", "/search?q=question&")).read()
        sent = visit(link.replace("/?", f"/record?key={key}&"), urlencode(form).encode()).read()
    assert (b"No worker has given a verdict yet" in sent, b"me answered" in sent) == (True, True)


def test_a_resubmission_ends_on_its_originals_partition(topics):
    """Though `resubmissions` has fewer partitions, and whether it is valid, repaired or fails."""
    topics.create("resubmissions", 1)
    headers = {"micropatch-context": json.dumps(CONTEXT), "micropatch-type": "analysis"}
    texts = {"valid": json.dumps(SETTLED), "question": json.dumps(AMBIGUOUS)}
    with local_worker(topics, flow_of(["trip"]), partitions=3) as worker:
        topics.send(
            {"key": b"k", "value": text, "partition": 2, "headers": headers | {"micropatch-id": id}}
            for id, text in texts.items()
        )
        worker.await_verdicts(2)
    assert on(topics, "redrive").stderr.startswith("2 resubmitted")
    with local_worker(topics, flow_of(["analysis"]), inline=True):
        held(topics, "failed", 3)
        assert on(topics, "answer", "question", "net_margin", "--by", "me").exit_code == 0
        held(topics, "accepted", 2)
    found = topics.read("accepted", "failed", "receipts").values()
    assert [(each.key, each.partition) for some in found for each in some] == [(b"k", 2)] * 6


def test_a_shadows_answer_stays_in_the_shadow(tmp_path, topics):
    type = write_type(tmp_path)
    shadow, source = Topics(topics.address), f"--topic=generated={topics.full('generated')}"
    with WorkerProcess(shadow, source, "--partitions=1", type=type, http=False) as second:
        second.await_ready()
        topics.send([{"value": json.dumps(order(status="wip")), "headers": {"micropatch-id": "o"}}])
        held(shadow, "failed", 1)
        assert on(shadow, "answer", "o", "OPEN", "--by", "me", source).exit_code == 0
        held(shadow, "accepted", 1)
    with local_worker(topics, flow_of([type])) as first:
        first.await_verdicts(1)
    found = topics.read("generated", "accepted", "failed")
    assert [len(records) for records in found.values()] == [1, 0, 1]
