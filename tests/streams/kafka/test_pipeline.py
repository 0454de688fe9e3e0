"""The gate between a producer and a consumer that know nothing of it, on the real broker."""

import json
import time

from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from micropatch.demo import CONTEXT, METRIC, analysis
from micropatch.streams.topology import TOPICS
from support.kafka_client import wait_until
from support.kafka_process import WorkerProcess
from support.operating import AMBIGUOUS, SETTLED, call, lines
from support.types import order, write_type

CLOUD_EVENT = {
    "title": "Reply",
    "type": "object",
    "properties": {
        "specversion": {"const": "1.0"},
        "data": {"properties": {"reply": {"type": "string"}}, "required": ["reply"]},
    },
    "required": ["specversion", "id", "source", "type", "data"],
}
STOCK_RULE = """
from pathlib import Path

def in_stock(order):
    if order["customer"] == "unlucky" and Path(__file__).with_name("outage").exists():
        raise ConnectionError
    return []
"""
AN_HOUR_AGO = round(time.time() - 3600) * 1000


class Confluent:
    """Their two ends. Each form of the schema id is by its name: `value` or `header`."""

    def __init__(self, topics):
        self._topics = topics
        registry = SchemaRegistryClient.new_client({"url": "mock://"})
        schema, in_header = json.dumps(CLOUD_EVENT), header_schema_id_serializer
        self._writers = {
            "value": JSONSerializer(schema, registry),
            "header": JSONSerializer(schema, registry, conf={"schema.id.serializer": in_header}),
        }
        self._reader = JSONDeserializer(None, schema_registry_client=registry)

    def _context(self, name, headers):
        return SerializationContext(self._topics.full(name), MessageField.VALUE, headers)

    def record(self, form, event):
        headers = [("content-type", b"application/cloudevents+json"), ("trace", b"t-1")]
        value = self._writers[form](event, self._context("generated", headers))
        return {"key": event["id"], "value": value, "headers": headers, "timestamp": AN_HOUR_AGO}

    def event(self, record):
        return self._reader(record.value, self._context("accepted", record.header_list))


def cloud_event(id, type, reply):
    head = {"specversion": "1.0", "id": id, "source": "/planner", "type": type}
    return {**head, "data": {"model": "模型", "reply": reply, "facts": CONTEXT}}


def own_names(topics):
    """Their topics exist already. Returns the options that name them."""
    topics.names = {"generated": f"llm.raw.{topics.prefix}", "accepted": f"orders.{topics.prefix}"}
    for role in topics.names:
        topics.create(role)
    return [f"--topic={role}={name}" for role, name in topics.names.items()]


def on(topics, *words, **settings):
    return call(*words, "--broker", topics.address, "--prefix", topics.prefix, **settings)


def theirs(headers):
    return [header for header in headers if not header[0].startswith("micropatch-")]


def compact(contract):
    return json.dumps(contract, separators=(",", ":"))


def test_confluents_own_serializers_work_on_either_side_of_the_gate(topics, tmp_path):
    flags = [*own_names(topics), "--wire", "confluent", "--keep-time", "--type-from", "/type"]
    flags += ["--contract-at", "/data/reply", "--context-at", "/data/facts"]
    orders = write_type(tmp_path, code=STOCK_RULE, rules=["checks:in_stock"])
    (tmp_path / "outage").touch()
    spaced, unlucky = json.dumps(analysis(), indent=1), json.dumps(order(customer="unlucky"))
    fenced = f"```json\n{json.dumps(analysis({METRIC: 'sales'}))}\n```"
    replies = {
        "valid": ("analysis", spaced, spaced),
        "repaired": ("analysis", fenced, compact(analysis())),
        "answered": ("analysis", json.dumps(AMBIGUOUS), compact(SETTLED)),
        "redriven": ("order", unlucky, unlucky),
    }
    ends, sent, expected = Confluent(topics), {}, {}
    for form in ("value", "header"):
        for fate, (type, reply, outcome) in replies.items():
            id = f"{fate}-{form}"
            sent[id] = ends.record(form, cloud_event(id, type, reply))
            expected[id] = cloud_event(id, type, outcome)

    with WorkerProcess(topics, "--type", orders, "--partitions", 1, *flags, http=False) as worker:
        topics.send(sent.values())
        worker.await_ready()
        topics.await_verdicts(len(sent), check=worker.check)
        (tmp_path / "outage").unlink()
        assert on(topics, "redrive", "--reason", "rule_error", *flags).stderr.startswith("2 resub")
        asked = on(topics, "tail", "failed", "--no-follow", "--type", "analysis", *flags)
        for failed in lines(asked.stdout):
            assert on(topics, "answer", failed["id"], "net_margin", *flags).exit_code == 0
        wait_until(lambda: len(topics.read("accepted")["accepted"]) >= len(sent), "the verdicts")

    written = topics.read(*TOPICS)
    assert sorted(record.key.decode() for record in written["accepted"]) == sorted(sent)
    for record in written.pop("accepted"):
        id = record.key.decode()
        assert ends.event(record) == expected[id]
        assert (theirs(record.header_list), record.timestamp) == (sent[id]["headers"], AN_HOUR_AGO)
        framing = 5 * id.endswith("value")
        assert record.value[: framing + 1] == sent[id]["value"][: framing + 1]
        assert (record.value == sent[id]["value"]) == id.startswith(("valid", "redriven"))
    assert (len(written.pop("generated")), len(written.pop("resubmissions"))) == (len(sent), 4)
    assert (len(written["failed"]), len(written["receipts"])) == (4, 4)
    for record in (record for ours in written.values() for record in ours):
        assert json.loads(record.value)["version"]
        assert not {"__value_schema_id", "content-type"} & set(record.headers)

    shown = lines(on(topics, "tail", "accepted", "--no-follow", *flags).stdout)
    assert {event["id"]: event for event in shown} == expected
    receipts = on(topics, "tail", "receipts", "--no-follow", *flags).stdout
    assert "4 verified, 0 rejected" in call("verify", "--type=analysis", "-", input=receipts).stdout


def test_a_tool_set_gates_a_topic_of_tool_calls(topics, tmp_path):
    def tool(name, **properties):
        schema = {"type": "object", "properties": properties, "required": [*properties]}
        return {"type": "function", "function": {"name": name, "parameters": schema}}

    def calling(name, arguments):
        function = {"name": name, "arguments": arguments}
        return json.dumps({"id": "call_1", "type": "function", "function": function}).encode()

    tools = [tool("weather", unit={"enum": ["celsius"]}), tool("refund", cents={"type": "integer"})]
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    (tmp_path / "tools.yaml").write_text("tools: tools.json\nrepair: {enums: [/unit]}")
    flags = [*own_names(topics), "--type-from=/function/name", "--contract-at=/function/arguments"]
    calls = {
        b"valid": calling("refund", '{"cents": 5}'),
        b"text": calling("weather", '{"unit": "Celsius"}'),
        b"object": calling("weather", {"unit": "Celsius"}),
        b"other tool's": calling("refund", '{"unit": "celsius"}'),
        b"misnamed": calling("wether", "{}"),
        b"framed": b"\0\0\0\0\7" + calling("refund", '{"cents": 7}'),
    }
    settings = "--partitions", 1, "--inline", *flags
    with WorkerProcess(topics, *settings, type=tmp_path / "tools.yaml", http=False) as worker:
        topics.send({"key": key, "value": value} for key, value in calls.items())
        worker.await_ready()
        topics.await_verdicts(len(calls), check=worker.check)

    written = topics.read("accepted", "failed")
    assert {record.key: record.value for record in written["accepted"]} == {
        b"valid": calls[b"valid"],
        b"text": calling("weather", '{"unit":"celsius"}'),
        b"object": calls[b"object"].replace(b'"unit": "Celsius"', b'"unit":"celsius"'),
    }
    failed = {record.key: json.loads(record.value) for record in written["failed"]}
    assert (failed[b"other tool's"]["type"], failed[b"other tool's"]["reason"]) == (
        "refund",
        "invalid",
    )
    assert "did you mean weather?" in failed[b"misnamed"]["detail"]
    assert "add --wire confluent" in failed[b"framed"]["detail"]
    only = on(topics, "tail", "accepted", "--no-follow", "--type", "refund", *flags)
    assert only.stdout_bytes == calls[b"valid"] + b"\n"


def test_a_mended_tool_name_is_in_the_header_and_a_failure_has_feedback(topics, tmp_path):
    pin = {"type": "string", "maxLength": 4, "writeOnly": True}
    (tmp_path / "tools.json").write_text(json.dumps({"log_in": {"properties": {"pin": pin}}}))
    (tmp_path / "tools.yaml").write_text("tools: tools.json\nrepair: {tool_calls: true}")
    headers = [("micropatch-type", b"functions.LogIn")]
    settings = "--partitions", 1, "--inline", *own_names(topics)
    with WorkerProcess(topics, *settings, type=tmp_path / "tools.yaml", http=False) as worker:
        topics.send({"value": f'{{"pin": "{p}"}}', "headers": headers} for p in ("1", "hunter2"))
        worker.await_ready()
        topics.await_verdicts(2, check=worker.check)

    written = topics.read("accepted", "failed", "receipts")
    [accepted], [failed], [receipt] = (written[t] for t in ("accepted", "failed", "receipts"))
    assert [v for name, v in accepted.header_list if name == "micropatch-type"] == [b"log_in"]
    assert [each["by"] for each in json.loads(receipt.value)["repairs"]] == ["tool_name"]
    feedback = json.loads(failed.value)["feedback"]
    assert "/pin" in feedback and "hunter2" not in feedback
