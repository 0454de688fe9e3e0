"""When the user's function is asked for a token, and what it may answer."""

import asyncio
import threading
import time
from datetime import UTC, datetime

import pytest

from micropatch.streams.kafka.client import cluster as module
from micropatch.streams.kafka.client.cluster import Token, TokenError, TokenProvider
from support.kafka_security import token as web_token
from support.operating import call

LATER = 4_000_000_000


class Clock:
    now = 1000.0

    def time(self):
        return self.now

    monotonic = time


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(module, "time", clock := Clock())
    return clock


def get(tokens):
    return asyncio.run(tokens.token())


async def later():
    return "t"


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda: "t\n", Token("t")),
        (lambda: b"a.b.c", Token("a.b.c")),
        (later, Token("t")),
        (lambda: ("t", LATER), Token("t", LATER)),
        (lambda: ("t", LATER * 1000), Token("t", LATER)),
        (lambda: ("t", datetime.fromtimestamp(LATER, UTC)), Token("t", LATER)),
        (lambda: ("t", LATER, "me", {"pool": "p"}), Token("t", LATER, {"pool": "p"})),
    ],
)
def test_what_a_function_may_return(function, expected):
    assert get(TokenProvider("f", function)) == expected


def test_a_web_token_states_its_own_expiry():
    assert get(TokenProvider("f", lambda: web_token(600))).expires == pytest.approx(
        time.time() + 600, abs=60
    )


@pytest.mark.parametrize(
    "result", [None, "", (), "Bearer t", "é", ("t", "soon"), ("t", 1, "", "x")]
)
def test_any_other_result_is_named(result):
    with pytest.raises(TokenError, match=r"^f returned"):
        get(TokenProvider("f", lambda: result))


def test_many_connections_share_one_call():
    numbers = iter(range(50))
    tokens = TokenProvider("f", lambda: (f"t{next(numbers)}", LATER))

    async def all_at_once():
        return await asyncio.gather(*(tokens.token() for _ in range(50)))

    assert {each.text for each in asyncio.run(all_at_once())} == {"t0"}


def test_a_token_serves_half_its_life_and_the_rest_in_an_outage(clock):
    results, faults = [("new", 1300), None, None, ("old", 1100)], []
    tokens = TokenProvider("f", results.pop)
    tokens.on_fault = faults.append
    for clock.now, unused in [(1000, 3), (1049, 3), (1051, 2), (1051.5, 2)]:
        assert (get(tokens).text, len(results)) == ("old", unused)
    clock.now = 1101
    with pytest.raises(TokenError):
        get(tokens)
    clock.now = 1103
    tokens.record_login(new := get(tokens), accepted=True)
    assert (new.text, [bool(fault) for fault in faults]) == ("new", [True, False])


def test_a_refused_token_is_replaced_before_its_time(clock):
    tokens = TokenProvider("f", [("new", LATER), ("revoked", LATER)].pop)
    tokens.record_login(get(tokens), accepted=False)
    clock.now += 2
    assert get(tokens).text == "new"


def test_a_function_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(module, "CALL_SECONDS", 0.05)
    monkeypatch.setattr(module, "MIN_GAP_SECONDS", 0)
    released = threading.Event()
    with pytest.raises(TokenError, match="gave no token"):
        get(TokenProvider("f", released.wait))
    released.set()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--sasl oauthbearer", "needs --sasl-token-from MODULE:FUNCTION"),
        ("--sasl oauthbearer --sasl-token-from hunter2.e30.", "needs --sasl-token-from MODULE"),
        ("--sasl oauthbearer --sasl-token-from auht:get", "no module auht"),
        ("--sasl oauthbearer --sasl-token-from auth:TOKEN", "a function of no arguments"),
        ("--sasl oauthbearer --sasl-token-from auth:get", "a function of no arguments"),
        ("--sasl oauthbearer --sasl-token-from auth:get --sasl-user me", "takes no user"),
        ("--sasl-token-from auth:get", "needs --sasl oauthbearer"),
    ],
)
def test_a_wrong_option_is_a_wrong_call(tmp_path, monkeypatch, flags, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "auth.py").write_text("TOKEN = 'hunter2'\ndef get(region, role): ...")
    done = call("redrive", "--file", tmp_path / "auth.py", *flags.split())
    assert (done.exit_code, said in done.stderr, "hunter2" in done.stderr) == (2, True, False)
