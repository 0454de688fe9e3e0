"""Both SDKs against a scripted server that fails in each way a provider can."""

import asyncio
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

from micropatch.schemas.errors import ModelUnavailable, RequestRefused
from micropatch.schemas.model import ModelRequest
from micropatch.streams.models import retry as _retry
from support.model_server import KEY, Response

PROMPT = "the patient is Ada"


def request(prompt=PROMPT, timeout=20):
    return ModelRequest(system="", prompt=prompt, timeout=timeout)


def ask(model, **options):
    return asyncio.run(model.complete(request(**options)))


@pytest.mark.parametrize("status", [400, 401, 404, 429, 500])
def test_an_error_never_repeats_the_key_or_the_prompt(serve, provider, status):
    echo = f"{KEY} {PROMPT}"
    body = {"error": {"message": echo, "code": echo, "type": echo}}
    model, server = serve(f"{provider}:m", lambda call: Response(status, body))
    with pytest.raises(ModelUnavailable, match=f"{provider}:m: HTTP {status}") as caught:
        ask(model)
    logged = "".join(traceback.format_exception(caught.value))
    assert KEY not in logged and "Ada" not in logged
    assert caught.value.__context__ is None
    assert isinstance(caught.value, RequestRefused) == (status == 400)
    assert server.calls == {400: 2, 429: 5, 500: 5}.get(status, 1)


def test_a_refused_key_names_its_variable(serve, provider):
    model, _ = serve(f"{provider}:m", [Response(401)])
    with pytest.raises(ModelUnavailable, match=f"{provider.upper()}_API_KEY"):
        ask(model)


@pytest.mark.parametrize(
    ("spec", "status", "error"),
    [
        ("openai:m", 429, {"type": "insufficient_quota"}),
        ("openai:m", 429, {"code": "project_spend_limit_exceeded"}),
        ("openai:m", 429, {"code": "credit_balance_exhausted"}),
        ("anthropic:m", 429, {"details": {"error_code": "enforced_spend_limit_reached"}}),
        ("anthropic:m", 400, {"message": "You have reached your specified API usage limits."}),
        ("anthropic:m", 402, {"type": "billing_error"}),
    ],
)
def test_a_spend_cap_is_not_tried_again(serve, spec, status, error):
    model, server = serve(spec, [Response(status, {"error": error}), "kg"])
    with pytest.raises(ModelUnavailable, match="spend cap"):
        ask(model)
    assert server.calls == 1


def test_passing_failures_are_ridden_out(serve, provider):
    cut_short = Response(200, b"{", {"content-length": "99", "connection": "close"})
    failures = [Response(529), Response(0), Response(502, b"<html>"), cut_short]
    model, server = serve(f"{provider}:m", [*failures, "kg"])
    assert (ask(model).text, server.calls) == ("kg", 5)


@pytest.mark.parametrize("headers", [{"retry-after": "0.2"}, {"retry-after-ms": "200"}])
def test_retry_after_is_waited_out(serve, provider, headers):
    times = []

    def answer(call):
        times.append(time.monotonic())
        return "kg" if len(times) > 1 else Response(429, headers=headers)

    ask(serve(f"{provider}:m", answer)[0])
    assert times[1] - times[0] >= 0.2


@pytest.mark.parametrize("as_date", [False, True])
def test_a_wait_past_the_time_limit_is_not_begun(serve, provider, as_date):
    wait = formatdate(time.time() + 600, usegmt=True) if as_date else "600"
    model, server = serve(f"{provider}:m", [Response(429, headers={"retry-after": wait}), "kg"])
    with pytest.raises(ModelUnavailable, match="would pass the time limit"):
        ask(model)
    assert server.calls == 1


@pytest.mark.parametrize("wait", ["soon", "inf"])
def test_a_senseless_retry_after_is_ignored(serve, wait):
    model, _ = serve("openai:m", [Response(503, headers={"retry-after": wait}), "kg"])
    assert ask(model).text == "kg"


def test_pauses_grow():
    first, _, third = (_retry.CallFailure(503).pause(tries) for tries in (1, 2, 3))
    assert 0 < 2 * first <= third


@pytest.mark.parametrize(
    ("reply", "delay"),
    [("kg", 30), (Response(200, b" " * 1000, drip=0.03), 0), (Response(503), 0)],
    ids=["silent", "dripping", "503"],
)
def test_the_time_limit_covers_the_whole_call(serve, provider, monkeypatch, reply, delay):
    monkeypatch.setattr(_retry, "FIRST_PAUSE", 4)
    model, _ = serve(f"{provider}:m", lambda call: reply, delay=delay)
    started = time.monotonic()
    with pytest.raises(ModelUnavailable, match=r"within the 0\.3 s|time limit"):
        ask(model, timeout=0.3)
    assert time.monotonic() - started < 2


def test_no_time_left_sends_nothing(serve, provider):
    model, server = serve(f"{provider}:m", ["kg"])
    with pytest.raises(ModelUnavailable):
        ask(model, timeout=0)
    assert (ask(model).text, server.calls) == ("kg", 1)


def test_a_server_that_hangs_up_is_named_as_the_cause(serve, provider):
    model, _ = serve(f"{provider}:m", lambda call: Response(0))
    with pytest.raises(ModelUnavailable, match=f"connection failed.*{provider.upper()}_BASE_URL"):
        ask(model)


def test_garbage_is_no_reply_and_is_not_paid_for_twice(serve, provider):
    bodies = [b"", b"<html>Ada</html>", b"\xff\xfe", b'{"choices": [', b"null", [], {}]
    bodies += [{"choices": [], "content": "Ada"}, {"error": {"message": "Ada"}}]
    bodies += [{"choices": [{"message": {"content": 7}}], "content": [{"type": "text", "text": 7}]}]
    model, server = serve(f"{provider}:m", [Response(200, body) for body in bodies])
    for _ in bodies:
        with pytest.raises(ModelUnavailable, match="not a model's reply") as caught:
            ask(model)
        assert "Ada" not in str(caught.value)
    assert server.calls == len(bodies)


def test_a_cancelled_call_stops_trying(serve, provider):
    model, server = serve(f"{provider}:m", lambda c: Response(503, headers={"retry-after": "0.3"}))

    async def cancel():
        call = asyncio.create_task(model.complete(request()))
        while not server.calls:
            await asyncio.sleep(0.005)
        call.cancel()
        await asyncio.sleep(0.5)

    asyncio.run(cancel())
    assert server.calls == 1


def test_one_model_serves_64_calls_at_once_from_several_loops(serve, provider):
    def answer(call):
        give_up = time.monotonic() + 15
        while server.peak < 64 and time.monotonic() < give_up:
            time.sleep(0.02)
        return call.prompt

    model, server = serve(f"{provider}:m", answer)

    async def batch(start):
        calls = [model.complete(request(str(n))) for n in range(start, start + 16)]
        return [reply.text for reply in await asyncio.gather(*calls)]

    with ThreadPoolExecutor(4) as threads:
        batches = list(threads.map(lambda start: asyncio.run(batch(start)), range(0, 64, 16)))
    assert [text for texts in batches for text in texts] == [str(n) for n in range(64)]
    assert server.peak == 64
    assert ask(model, prompt="after those loops closed").text == "after those loops closed"


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "Provider returned error", "code": 429}},
        {"choices": [{"message": {"content": None}}], "error": {"code": "429"}},
        {"choices": [{"message": {"content": "k"}, "error": {"code": 429}}]},
        {"type": "error", "error": {"type": "rate_limit_error"}},
    ],
)
def test_a_429_inside_a_200_is_a_429(serve, provider, body):
    model, server = serve(f"{provider}:m", [Response(200, body), "kg"])
    assert (ask(model).text, server.calls) == ("kg", 2)
    model, _ = serve(f"{provider}:m", [Response(200, body, {"retry-after": "600"})])
    with pytest.raises(ModelUnavailable, match=r"HTTP 429: rate limited.*a wait of 600"):
        ask(model)
