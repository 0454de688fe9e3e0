"""OAUTHBEARER on the real broker, which ends a session when its token expires."""

import json
import time

import pytest

from support import kafka_workload as workload
from support.kafka_client import Topics, wait_until
from support.kafka_process import WorkerProcess, environment
from support.kafka_security import token
from support.operating import call

LIFE = 4
ISSUER = f"""
import itertools, pathlib
from support.kafka_security import ADMIN, token

# As with MSK's IAM, a new token may be under another name. Both of these are super users.
users = itertools.cycle([ADMIN, ADMIN, "ANONYMOUS"])

def short_lived():
    if pathlib.Path("outage").exists():
        raise ConnectionError("client_secret=hunter2")
    return token({LIFE}, next(users))
"""


@pytest.fixture
def login(certificates, tmp_path, monkeypatch):
    """The options for a function in `auth.py`, in the working folder."""
    monkeypatch.chdir(tmp_path)
    flags = ["--tls-ca", certificates / "ca.pem", "--sasl", "oauthbearer", "--sasl-token-from"]

    def options(code, name="get"):
        (tmp_path / "auth.py").write_text(code)
        return [*flags, f"auth:{name}"]

    return options


def test_tokens_that_expire_in_mid_stream_cost_no_verdict(broker, topics, login, tmp_path, request):
    secured = Topics(topics.address, topics.prefix)
    secured.address = broker.address_for("SASL_SSL")
    flags, kinds = login(ISSUER, "short_lived"), []
    env = environment(PYTHONPATH=str(request.config.rootpath / "tests"))
    producer = topics.producer()

    def stream_until(done):
        def send():
            worker.check()
            kinds.append(["none", "deterministic", "unreadable"][len(kinds) % 3])
            record = workload.record(len(kinds) - 1, kinds[-1])
            producer.produce(topics.full("generated"), **record)
            return done()

        wait_until(send, "the stream to end", pause=0.02)
        assert producer.flush(30) == 0

    with WorkerProcess(secured, "--partitions", 1, *flags, env=env, http=False) as worker:
        worker.await_ready()
        end = time.monotonic() + 2 * LIFE
        stream_until(lambda: time.monotonic() > end)
        topics.await_verdicts(len(kinds), check=worker.check)
        # Without renewal every busy partition restarts. A starved process may be late for a few.
        assert len(worker.events("partition_restarting")) < 3, worker.log

        (tmp_path / "outage").touch()
        stream_until(lambda: worker.events("login_failed"))
        end = time.monotonic() + LIFE
        stream_until(lambda: time.monotonic() > end)
        (tmp_path / "outage").unlink()
        topics.await_verdicts(len(kinds), check=worker.check)
        assert worker.events("login_restored") and "hunter2" not in worker.log
    assert workload.audit(topics, kinds).clean

    where = ["--broker", secured.address, "--prefix", topics.prefix, *flags]
    assert call("redrive", "--id", 2, *where).stderr.startswith("1 resubmitted")
    assert (
        json.loads(call("tail", "failed", "--no-follow", "--count", 1, *where).stdout)["id"] == "2"
    )


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (f"return {token(-30)!r}", "it refused the token from auth:get"),
        ("return 'hunter2'", "it refused the token from auth:get"),
        ("raise KeyError('hunter2')", "auth:get raised KeyError (auth.py, line 1)"),
        ("return {'access_token': 'hunter2'}", "auth:get returned dict; expected a token"),
    ],
    ids=["expired", "foreign", "raises", "no text"],
)
def test_a_token_that_does_not_serve_gives_one_clear_line(broker, login, body, said):
    flags = ["--broker", broker.address_for("SASL_SSL"), *login(f"def get(): {body}")]
    done = call("publish", "-", *flags, input="{}")
    (line,) = done.stderr.splitlines()
    assert (done.exit_code, said in line, "hunter2" in line) == (2, True, False), line
