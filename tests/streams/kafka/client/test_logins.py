"""How often we log in to the real broker, and where a secret may go without TLS."""

import asyncio
import contextlib

import pytest

from micropatch.cli.main import main
from micropatch.streams.kafka.client.cluster import (
    Cluster,
    ClusterError,
    PasswordLogin,
    TokenProvider,
)
from micropatch.streams.kafka.client.connection import connect
from micropatch.streams.kafka.client.internals import connections
from micropatch.streams.kafka.client.internals.connections import BrokerConnection
from micropatch.streams.kafka.client.internals.requests import live_brokers
from support import kafka_workload as workload
from support.kafka_client import Topics
from support.kafka_logins import NOT_PLAINLY_LOOPBACK, LoginProxy
from support.kafka_process import WorkerProcess
from support.kafka_security import ADMIN, PASSWORD, token
from support.operating import call

TOKEN = ("--sasl", "oauthbearer", "--sasl-token-from", "auth:get")
PLAIN = ("--sasl", "plain", "--sasl-user", ADMIN)
SECRET = {"MICROPATCH_SASL_PASSWORD": PASSWORD}


@pytest.fixture
def proxy(broker, certificates, tmp_path, monkeypatch):
    """Starts one. The working folder gets the function that `TOKEN` names."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "auth.py").write_text(f"def get(): return {token(600)!r}")
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(LoginProxy(broker, certificates, **options))


def publish(topics, address, *flags):
    where = "--broker", address, "--prefix", topics.prefix
    return call("publish", "-", *where, *flags, input="{}", env=SECRET)


def work_through(door, topics, *flags):
    """A worker that has given verdicts on each input partition. Returns its events by name."""
    with WorkerProcess(Topics(door.address, topics.prefix), *TOKEN, *flags, http=False) as worker:
        worker.await_ready()
        numbers = topics.partitions("generated")
        topics.send(workload.record(n, "deterministic") | {"partition": n} for n in numbers)
        topics.await_verdicts(len(numbers), check=worker.check)
        names = "logins_throttled", "login_failed", "partition_restarting", "group_rejoining"
        return {name: len(found) for name in names if (found := worker.events(name))}


def test_a_default_worker_logs_in_far_less_often_than_msk_allows(proxy, topics):
    door = proxy(per_second=100)
    assert work_through(door, topics) == {}
    assert not door.refused
    assert door.most_in_a_second() <= 50 and len(door.accepted) < 100


def test_a_worker_that_is_turned_away_slows_down_and_says_why_once(proxy, topics):
    door = proxy(per_second=4)
    assert work_through(door, topics, "--partitions", 2) == {"logins_throttled": 1}
    assert 0 < len(door.refused) < len(door.accepted) / 2


def test_a_token_that_was_just_accepted_is_not_blamed_whatever_the_refusal_says(proxy):
    door, text, faults, told = proxy(per_second=1, refusal="invalid_token"), token(600), [], []
    tokens = TokenProvider("get", lambda: text)
    tokens.on_fault = faults.append

    async def two_at_once():
        async with connect(Cluster(door.address, login=tokens), told.append) as admin:
            while len(door.accepted) < 2:
                await asyncio.gather(*(live_brokers(admin) for _ in range(4)))

    asyncio.run(asyncio.wait_for(two_at_once(), 30))
    assert (faults, {*told}) == ([], {door.address})


def test_a_command_that_is_always_turned_away_names_the_cause(proxy, topics, monkeypatch):
    monkeypatch.setattr(connections, "THROTTLED_SECONDS", 0.5)
    door = proxy(per_second=-1)
    done = publish(topics, door.address, *TOKEN)
    assert (done.exit_code, "more new connections than it takes" in done.stderr) == (2, True)
    assert len(door.refused) == 2


def test_no_command_connects_to_send_a_secret_unencrypted_off_loopback(proxy):
    door = proxy()
    needed = {
        "answer": ["q1", "x", "--by", "me"],
        "diff": ["trip", "trip"],
        "dismiss": ["q1", "--by", "me"],
        "publish": ["-"],
        "suggest": ["--type", "trip"],
        "tail": ["failed"],
        "worker": ["--type", "trip"],
    }
    commands = {name: main.get_command(None, name) for name in main.list_commands(None)}
    on_kafka = [
        name for name, each in commands.items() if "broker" in (p.name for p in each.params)
    ]
    assert len(on_kafka) >= 10
    brokers = f"{door.address},{NOT_PLAINLY_LOOPBACK}:{door.port}"
    for name in on_kafka:
        for login, secret in [(PLAIN, "password"), (TOKEN, "token")]:
            done = call(name, *needed.get(name, []), "--broker", brokers, *login, env=SECRET)
            assert done.exit_code == 2, name
            assert f"{secret} unencrypted to {NOT_PLAINLY_LOOPBACK}; add --tls" in done.stderr, name
    assert door.connections == 0


@pytest.mark.parametrize(
    "login",
    [
        (*PLAIN, "--sasl-without-tls"),
        (*TOKEN, "--sasl-without-tls"),
        ("--sasl", "scram-sha-512", "--sasl-user", ADMIN),
    ],
)
def test_the_flag_or_scram_goes_through(proxy, topics, login):
    door = proxy(advertised=NOT_PLAINLY_LOOPBACK)
    assert publish(topics, f"{NOT_PLAINLY_LOOPBACK}:{door.port}", *login).exit_code == 0


def test_a_broker_that_a_loopback_one_advertises_gets_no_secret(proxy, topics):
    door = proxy(advertised=NOT_PLAINLY_LOOPBACK)
    done = publish(topics, door.address, *PLAIN)
    assert (done.exit_code, door.connections) == (2, 1)
    assert f"{NOT_PLAINLY_LOOPBACK}, a broker that {door.address} advertises" in done.stderr


def test_nor_does_one_that_joins_later(proxy):
    door = proxy()
    cluster = Cluster(door.address, login=PasswordLogin("PLAIN", ADMIN, PASSWORD))

    async def meet_it():
        async with connect(cluster) as admin:
            door.advertised, before = NOT_PLAINLY_LOOPBACK, door.connections
            for step in (
                live_brokers(admin),
                BrokerConnection.open(cluster, door.advertised, door.port),
            ):
                with pytest.raises(ClusterError, match="unencrypted"):
                    await step
            assert door.connections == before

    asyncio.run(meet_it())


@pytest.mark.parametrize(
    ("hosts", "refused"),
    [
        ("localhost LOCALHOST. 127.0.0.1 127.8.9.10 [::1]", False),
        ("localhost.example 127.0.0.1.example kafka 192.0.2.1 0.0.0.0 [2001:db8::1]", True),
    ],
)
def test_what_counts_as_loopback(hosts, refused):
    """A `Cluster` only describes one, so nothing here is looked up or connected to."""
    for host in hosts.split():
        with pytest.raises(ClusterError) if refused else contextlib.nullcontext():
            Cluster(f"{host}:9092", login=PasswordLogin("PLAIN", "me", "secret"))
