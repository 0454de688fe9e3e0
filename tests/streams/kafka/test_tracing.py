"""Traces through a real broker, real workers and the real SDK's exporter. The model is scripted."""

import json
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from micropatch.streams.kafka.worker import monitor
from support.kafka_process import WorkerProcess, environment
from support.model_server import ModelServer
from support.types import order, write_type

pytest.importorskip("opentelemetry.exporter.otlp.proto.http")

SECRET = "hunter2"
REPAIR = {"micro_patch": {"allow": ["/currency"], "guards": []}}


@pytest.fixture
def collector():
    """Takes OTLP over HTTP. `spans` has each span with the name of its service."""
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(body := self.rfile.read(int(self.headers["content-length"])))
            for each in ExportTraceServiceRequest.FromString(body).resource_spans:
                service = attributes(each.resource)["service.name"]
                server.spans += [(service, s) for scope in each.scope_spans for s in scope.spans]
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.spans, server.bodies = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def attributes(of):
    return {each.key: each.value.string_value or each.value.int_value for each in of.attributes}


def test_one_trace_runs_from_the_producer_through_two_workers_to_the_model(
    topics, collector, tmp_path
):
    from opentelemetry import propagate
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    producer, sent = TracerProvider(shutdown_on_exit=False), {}
    producer.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{collector.url}/v1/traces")))
    with producer.get_tracer("app").start_as_current_span("send"):
        propagate.inject(sent)
    wrong = order(customer=SECRET, currency="?")
    inputs = {
        "traced": (wrong, sent),
        "untraced": (wrong, {}),
        "unsampled": (wrong, {"traceparent": f"00-{'a' * 32}-{'b' * 16}-00"}),
        "valid": (order(), {"traceparent": "junk", "micropatch-trace": f"{'c' * 32}-{'d' * 16}-1"}),
        "failed": (order(status=SECRET), {}),
    }
    context = {"micropatch-context": json.dumps({"request": f"Bill {SECRET} in EUR."})}
    type = write_type(tmp_path, repair=REPAIR)
    with ModelServer(lambda call: '{"currency": "EUR"}') as model:
        env = environment(model.environ(), OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)

        def start(stages, **more):
            options = ["--stages", stages.replace(" ", ",")]
            options += ["--patch-model", "openai:small", "--partitions", "1"]
            return WorkerProcess(topics, *options, type=type, env=env | more).await_ready()

        with (
            start("validator router deterministic") as first,
            start("micro-patch escalation applier", OTEL_SERVICE_NAME="second") as second,
        ):
            topics.send(
                {"value": json.dumps(value), "headers": {"micropatch-id": id, **context, **more}}
                for id, (value, more) in inputs.items()
            )
            topics.await_verdicts(len(inputs), check=second.check)
            for worker in (first, second):
                worker.signal(signal.SIGTERM)  # the last spans are sent on the way out
                assert worker.process.wait(60) == 0, worker.log

    spans = sorted(collector.spans, key=lambda each: each[1].start_time_unix_nano)
    repairs = {attributes(s)["micropatch.id"]: s for _, s in spans if s.name == "micropatch.repair"}
    children = {
        id: [
            (by, s) for by, s in spans if (s.trace_id, s.parent_span_id) == (r.trace_id, r.span_id)
        ]
        for id, r in repairs.items()
    }
    assert repairs.keys() == inputs.keys() - {"unsampled"}
    assert len(spans) == 1 + len(repairs) + sum(map(len, children.values()))
    send, traced = spans[0][1], repairs["traced"]
    assert (traced.trace_id, traced.parent_span_id) == (send.trace_id, send.span_id)
    for id in ("traced", "untraced"):
        assert [(service, span.name) for service, span in children[id]] == [
            ("micropatch", "micropatch.validator"),
            ("micropatch", "micropatch.router"),
            ("second", "micropatch.micro-patch"),
            ("second", "chat small"),
            ("second", "micropatch.applier"),
        ]
        assert repairs[id].start_time_unix_nano == children[id][0][1].start_time_unix_nano
        assert repairs[id].end_time_unix_nano == children[id][-1][1].end_time_unix_nano
    assert attributes(children["traced"][3][1])["gen_ai.usage.output_tokens"] == 5
    assert [span.name for _, span in children["valid"]] == ["micropatch.validator"]
    assert repairs["valid"].trace_id.hex() != "c" * 32 and not repairs["valid"].parent_span_id
    assert attributes(repairs["failed"])["error.type"] and repairs["failed"].status.code == 2
    assert not any(SECRET.encode() in body for body in collector.bodies)

    verdicts = topics.read("accepted", "failed", "receipts")
    assert not any("micropatch-trace" in r.headers for rs in verdicts.values() for r in rs)
    (accepted,) = (record for record in verdicts["accepted"] if record.id == "traced")
    assert accepted.headers["traceparent"].decode() == sent["traceparent"]


@pytest.mark.parametrize(
    ("variables", "events"),
    [
        ({}, []),
        ({"OTEL_TRACES_EXPORTER": "console", "OTEL_SDK_DISABLED": "TRUE"}, []),
        ({"OTEL_TRACES_EXPORTER": "pigeon"}, ["tracing_off"]),
        ({"OTEL_TRACES_EXPORTER": "otlp", "OTEL_EXPORTER_OTLP_PROTOCOL": "smoke"}, ["tracing_off"]),
    ],
)
def test_a_worker_goes_on_untraced_without_a_usable_exporter(monkeypatch, variables, events):
    logged = []
    monkeypatch.setattr(monitor, "log", lambda level, event, **fields: logged.append(event))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monitor.export_by_environment()
    assert (monitor.tracing.is_on(), logged) == (False, events)
