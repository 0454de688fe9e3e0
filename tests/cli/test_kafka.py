"""`worker` and `publish` as a user runs them, on an open cluster and on a secured one."""

import asyncio
import json
import signal
import subprocess
from functools import partial

import psutil
import pytest
from click.testing import CliRunner
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)
from prometheus_client.parser import text_string_to_metric_families

from micropatch.cli.main import main
from micropatch.streams.kafka.client.cluster import Cluster
from micropatch.streams.kafka.client.records import read
from support import kafka_workload as workload
from support.broker import HOST, free_port
from support.kafka_backend import flow_of, local_worker
from support.kafka_client import Topics, wait_until
from support.kafka_process import MICROPATCH, SCRIPTED_MODELS, WorkerProcess, environment
from support.kafka_security import ADMIN, KEY_PASSWORD, LIMITED, PASSWORD
from support.model_server import KEY, ModelServer, Response
from support.types import write_type

TRIP = b'{"destination": "Porto", "nights": 3, "travellers": 2, "activities": ["tram"]}'
SECRETS = {"MICROPATCH_SASL_PASSWORD": PASSWORD, "MICROPATCH_TLS_KEY_PASSWORD": KEY_PASSWORD}
ONE = ("--partitions", 1)


def run(topics, *args, address=None, stdin=None, **env):
    where = ["--broker", address or topics.address, "--prefix", topics.prefix]
    return CliRunner().invoke(main, [*map(str, args), *where], input=stdin, env=SECRETS | env)


def scram(certificates, user=ADMIN):
    return ["--tls-ca", certificates / "ca.pem", "--sasl", "scram-sha-512", "--sasl-user", user]


def allow(topics, kind, name, *operations, pattern=ResourcePatternType.PREFIXED):
    rules = [
        AclBinding(kind, name, pattern, f"User:{LIMITED}", "*", *rule)
        for rule in [(AclOperation[each], AclPermissionType.ALLOW) for each in operations]
    ]
    for done in topics.admin.create_acls(rules).values():
        done.result(30)


def test_publish_sends_each_text_as_it_is_and_reports_a_bad_line(topics, tmp_path):
    (tmp_path / "reply.txt").write_bytes(b"\xff not text\n")
    lines = [{"raw": "{}", "id": "a", "type": "other", "context": {"n": 1.5}}, {"raw": "[]"}, {}]
    flags = ["--type", "trip", "--key", "k", "--finish-reason", "stop"]
    assert run(topics, "publish", *flags, tmp_path / "reply.txt").exit_code == 0
    batch = run(topics, "publish", "--submissions", "-", stdin="\n".join(map(json.dumps, lines)))

    assert batch.exit_code == 1
    assert "stdin:3" in batch.stderr and "published 2" in batch.stderr
    found = {r.value: (r.key, r.headers) for r in topics.read("generated")["generated"]}
    own = {"micropatch-id": b"a", "micropatch-context": b'{"n":1.5}'}
    assert found == {
        b"\xff not text\n": (
            b"k",
            {"micropatch-type": b"trip", "micropatch-finish-reason": b"stop"},
        ),
        b"{}": (None, {"micropatch-type": b"other", **own}),
        b"[]": (None, {}),
    }


def test_publish_takes_the_folder_that_a_worker_is_given(topics, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("types", "notes"):
        (tmp_path / folder).mkdir()
    write_type(tmp_path / "types")
    for given in ("types", "notes"):
        assert run(topics, "publish", "--type", given, "-", stdin="{}").exit_code == 0
    sent = (dict(each.header_list) for each in topics.read("generated")["generated"])
    assert sorted(headers["micropatch-type"] for headers in sent) == [b"notes", b"order"]


def test_publish_sends_what_a_quiet_pipe_has_given_so_far(topics):
    topics.create("generated")
    command = [*MICROPATCH, "publish", "--lines", "-", "--broker", topics.address]
    env = environment(MICROPATCH_PREFIX=topics.prefix)
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=env) as publish:
        publish.stdin.write(TRIP + b"\n")
        publish.stdin.flush()
        wait_until(lambda: topics.read("generated")["generated"], "the first line", 30)
    assert publish.returncode == 0


def test_publish_names_the_input_that_is_too_large(topics):
    topics.create("generated", 1, {"max.message.bytes": "5000"})
    result = run(topics, "publish", "-", stdin="x" * 6000)
    assert result.exit_code == 2
    assert "stdin is too large" in result.stderr


def test_the_reader_sees_only_what_is_committed_and_joins_no_group(topics):
    topics.create("failed", 2)
    producer = topics.producer(**{"transactional.id": topics.prefix})
    producer.init_transactions(30)
    for value, end in [(b"kept", producer.commit_transaction), (b"no", producer.abort_transaction)]:
        producer.begin_transaction()
        for partition in (0, 1):
            producer.produce(topics.full("failed"), value, partition=partition)
        producer.flush(30)
        end(30)
    topics.read("failed")

    def groups():
        return {group.group_id for group in topics.admin.list_consumer_groups().result(30).valid}

    async def values(start):
        cluster = Cluster(topics.address, topics.prefix)
        return [record.value async for record in read(cluster, "failed", start=start)]

    before = groups()
    assert asyncio.run(values("beginning")) == [b"kept", b"kept"]
    assert asyncio.run(values("end")) == []
    assert groups() == before


def test_a_worker_shows_its_health_and_figures_and_logs_no_content(topics):
    kinds = ["none", "none", "deterministic", "micro_patch", "needs_clarification"]
    limited = [Response(429, headers={"retry-after": "1"})]
    with ModelServer(lambda c: limited.pop() if limited else workload.scripted_reply(c)) as models:
        flags = (*ONE, *SCRIPTED_MODELS, "--patch-price", "1,2", "--retention", 3)
        with WorkerProcess(topics, *flags, env=environment(models.environ())) as worker:
            worker.await_ready()
            assert [worker.get(path)[0] for path in ("/livez", "/readyz")] == [200, 200]
            sockets = psutil.Process(worker.pid).net_connections()
            assert [s.laddr for s in sockets if s.status == "LISTEN"] == [(HOST, worker.port)]
            topics.send(workload.record(number, kind) for number, kind in enumerate(kinds))
            topics.await_verdicts(len(kinds), check=worker.check)

            def total(name, **labels):
                families = text_string_to_metric_families(worker.get("/metrics")[1])
                samples = [s for family in families for s in family.samples if s.name == name]
                return sum(s.value for s in samples if labels.items() <= s.labels.items())

            wait_until(lambda: total("micropatch_verdicts_total") == len(kinds), "the counts")
            (receipt,) = [r for r in topics.read("receipts")["receipts"] if r.id == "3"]
            usage = json.loads(receipt.value)["usage"]
            assert total("micropatch_verdicts_total", status="accepted", tier="none") == 2
            assert total("micropatch_verdicts_total", reason="needs_clarification") == 1
            assert total("micropatch_tokens_total", direction="input") == usage["input_tokens"]
            assert total("micropatch_cost_usd_total") == usage["cost_usd"] > 0
            assert total("micropatch_verdict_seconds_sum", tier="micro_patch") >= 1, "Retry-After"
            wait_until(lambda: "micropatch_lag_offsets{" in worker.get("/metrics")[1], "the lag")
            worker.signal(signal.SIGTERM)
            assert worker.process.wait(10) == 0
            assert len(worker.events("stopping")) == 1  # and so every line is JSON
            assert not [word for word in ("revenue", "margin", "key-0", KEY) if word in worker.log]
    assert workload.audit(topics, kinds).clean
    assert topics.setting("failed", "retention.ms") == str(3 * 86_400_000)


def test_the_documented_permissions_suffice_over_tls_with_scram(broker, topics, certificates):
    secured = Topics(topics.address, topics.prefix)
    secured.address = broker.address_for("SASL_SSL")
    topics.names["accepted"] = theirs = f"orders.{topics.prefix}"
    topics.create("accepted")
    flags = [*scram(certificates, LIMITED), f"--topic=accepted={theirs}"]

    def start():
        env = environment(**SECRETS)
        return WorkerProcess(secured, *ONE, *flags, type="trip", env=env, http=False)

    def refused():
        with start() as worker:
            assert worker.process.wait(60) == 2
            (line,) = [line for line in worker.log.splitlines() if not line.startswith("{")]
            return line

    grant = partial(allow, topics)
    ours = f"micropatch.{topics.prefix}."
    grant(ResourceType.TOPIC, theirs, "READ", "WRITE")
    assert f"create the topic {topics.prefix}." in refused()
    grant(ResourceType.TOPIC, f"{topics.prefix}.", "CREATE", "READ", "WRITE")
    assert "read the configuration of the topic" in refused()
    grant(ResourceType.TOPIC, f"{topics.prefix}.", "DESCRIBE_CONFIGS")
    assert f"use the consumer group {ours}" in refused()
    grant(ResourceType.GROUP, ours, "READ")
    assert f"use the transactional id {ours}" in refused()
    grant(ResourceType.TRANSACTIONAL_ID, ours, "WRITE")

    with start() as worker:
        worker.await_ready()
        assert run(secured, "publish", "-", *flags, stdin=b"```\n" + TRIP + b"\n```").exit_code == 0
        topics.await_verdicts(1, check=worker.check)
        tail = run(secured, "tail", "accepted", "--from-beginning", "--count", 1, *flags)
        assert tail.exit_code == 0 and "Porto" in tail.stdout
        assert [*worker.events("settings_hidden")[0]["topics"]] == [theirs]
        assert PASSWORD not in worker.log
        sockets = psutil.Process(worker.pid).net_connections()
        assert not [s for s in sockets if s.status == "LISTEN"], "it opened a port unasked"


def test_the_documented_permissions_let_a_person_redrive_and_not_write_to_the_input(
    broker, topics, certificates
):
    def as_person(*words):
        flags, address = scram(certificates, LIMITED), broker.address_for("SASL_SSL")
        return run(topics, *words, *flags, address=address, stdin="{}")

    grant = partial(allow, topics, pattern=ResourcePatternType.LITERAL)
    grant(ResourceType.TOPIC, topics.full("failed"), "READ")
    ledger = "CREATE", "READ", "WRITE", "DESCRIBE_CONFIGS"
    grant(ResourceType.TOPIC, topics.full("resubmitted"), *ledger)
    grant(ResourceType.TRANSACTIONAL_ID, f"micropatch.{topics.prefix}.resubmit", "WRITE")
    with local_worker(topics, flow_of(["trip"]), inline=True) as worker:
        topics.send([{"value": "prose"}])
        worker.await_verdicts(1)
        assert f"the topic {topics.full('resubmissions')}" in as_person("redrive").stderr
        grant(ResourceType.TOPIC, topics.full("resubmissions"), "WRITE", "DESCRIBE_CONFIGS")
        assert as_person("publish", "-").exit_code == 2
        assert as_person("redrive").stderr.startswith("1 resubmitted")
        wait_until(lambda: len(topics.read("failed")["failed"]) == 2, "its verdict")


def test_each_way_of_logging_in_works(broker, topics, certificates, tmp_path):
    (tmp_path / "password").write_text(PASSWORD + "\n")
    ca = ["--tls-ca", certificates / "ca.pem"]
    mutual = ["--tls-cert", certificates / "client.pem", "--tls-key", certificates / "client.key"]
    login = ["--sasl-user", ADMIN, "--sasl-password-file", tmp_path / "password"]
    ways = [
        ("SSL", mutual),
        ("SASL_SSL", ["--sasl", "plain", *login]),
        ("SASL_SSL", ["--sasl", "SCRAM-SHA-256", *login]),
    ]
    for listener, flags in ways:
        address = broker.address_for(listener)
        unused = {"MICROPATCH_SASL_PASSWORD": "the file comes first"}
        result = run(topics, "publish", "-", *ca, *flags, address=address, stdin=TRIP, **unused)
        assert result.exit_code == 0, result.stderr
    assert len(topics.read("generated")["generated"]) == len(ways)


@pytest.mark.parametrize(
    ("listener", "flags", "password", "expected"),
    [
        (None, "", PASSWORD, "nothing is listening there; check --broker"),
        ("SASL_SSL", "--tls-ca other-ca.pem", PASSWORD, "not trusted"),
        ("SASL_SSL", "--tls", PASSWORD, "not trusted"),
        ("SASL_SSL", "--tls-ca ca.pem", PASSWORD, "--sasl"),
        ("SASL_SSL", "", PASSWORD, "--tls"),
        ("SASL_SSL", "--tls-ca ca.pem --sasl scram-sha-512", "wrong-1", "refused the password"),
        ("SASL_SSL", "--tls-ca ca.pem --sasl plain", "wrong-1", "refused the password"),
        ("SASL_SSL", "--tls-ca ca.pem --sasl plain", "", "MICROPATCH_SASL_PASSWORD"),
        ("SSL", "--tls-ca ca.pem", PASSWORD, "--tls-cert"),
        ("SSL", "--tls-cert client.pem --tls-key server.pem", PASSWORD, "that they match"),
        ("SSL", "--tls-ca client.key", PASSWORD, "holds no PEM certificate"),
        ("PLAINTEXT", "--tls-ca ca.pem", PASSWORD, "--tls"),
        ("PLAINTEXT", "--sasl plain", PASSWORD, "does not offer PLAIN"),
    ],
)
def test_a_wrong_way_in_gives_one_clear_line(
    broker, topics, certificates, monkeypatch, listener, flags, password, expected
):
    monkeypatch.chdir(certificates)
    address = broker.address_for(listener) if listener else f"{HOST}:{free_port()}"
    user = ["--sasl-user", ADMIN] if "--sasl" in flags else []
    secret = {"MICROPATCH_SASL_PASSWORD": password}
    result = run(topics, "publish", "-", *flags.split(), *user, address=address, stdin="", **secret)

    assert result.exit_code == 2
    (line,) = result.stderr.splitlines()
    assert expected in line
    assert not password or password not in line


def test_more_copies_than_brokers_is_refused_in_one_line(topics):
    command = [*MICROPATCH, "worker", "--type", "trip", "--replication", "3"]
    env = environment(MICROPATCH_BROKER=topics.address, MICROPATCH_PREFIX=topics.prefix)
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert "--replication" in line
