"""What is sent to each provider, and how its reply is read and priced."""

import asyncio

import pytest
from genai_prices import Usage, calc_price

from micropatch.schemas.errors import ModelUnavailable
from micropatch.schemas.json.values import parse_exact
from micropatch.schemas.model import ModelReply, ModelRequest, Price
from micropatch.streams.models import openai as _openai
from micropatch.streams.models import provider as _provider
from support.model_server import Response, anthropic_body, openai_body

BODIES = {"openai": openai_body, "anthropic": anthropic_body}
UNIT = {
    "type": "object",
    "properties": {"unit": {"enum": ["kg", "g"]}},
    "required": ["unit"],
    "additionalProperties": False,
}


def ask(model, **options):
    return asyncio.run(model.complete(ModelRequest(system="Be brief.", prompt="Unit?", **options)))


def turned_down(message, status=400):
    return Response(status, {"error": {"message": message}})


@pytest.fixture
def hosted(monkeypatch):
    """Have the scripted server treated as OpenAI's own."""
    monkeypatch.setattr(_openai, "_HOST", "127.0.0.1")


@pytest.fixture
def remote(monkeypatch):
    """Have the scripted server priced as a gateway on the internet."""
    monkeypatch.setattr(_provider, "is_local", lambda url: False)


@pytest.mark.parametrize("finish", ["stop", "length", "refusal"])
def test_every_ending_is_reported_and_billed(serve, provider, finish):
    model, _ = serve(f"{provider}:m", [ModelReply("x", finish, 1000, 100)], price=Price(2, 10))
    assert ask(model) == ModelReply("x", finish, 1000, 100, 0.003)


@pytest.mark.parametrize(
    ("provider", "reason", "finish"),
    [
        ("openai", "content_filter", "refusal"),
        ("openai", None, "length"),
        ("anthropic", "model_context_window_exceeded", "length"),
        ("anthropic", "schema_enforcement_failed", "refusal"),
        ("anthropic", "a_reason_yet_to_come", "length"),
    ],
)
def test_only_a_model_that_finished_counts_as_stopped(serve, provider, reason, finish):
    body = BODIES[provider](ModelReply("{}")) | {"stop_reason": reason}
    body.get("choices", [{}])[0]["finish_reason"] = reason
    assert ask(serve(f"{provider}:m", [Response(200, body)])[0]).finish == finish


def test_thinking_is_not_part_of_the_text(serve):
    body = anthropic_body(ModelReply("kg"))
    body["content"].insert(0, {"type": "thinking", "thinking": "g?", "signature": ""})
    assert ask(serve("anthropic:m", [Response(200, body)])[0]).text == "kg"


def test_an_unknown_price_is_none(serve, provider, remote):
    model, _ = serve(f"{provider}:nobody-lists-this", ["kg"])
    assert (model.price, ask(model).cost_usd) == (None, None)


def test_the_users_price_beats_the_listed_one_even_at_zero(serve, remote):
    model, _ = serve("openai:gpt-4.1-mini", ["kg"], price=Price(0, 0))
    assert (model.price, ask(model).cost_usd) == (Price(0, 0), 0)


def rates(model):
    listed = calc_price(Usage(input_tokens=1), model).model_price
    return {key.removesuffix("_mtok"): float(rate) / 1e6 for key, rate in vars(listed).items()}


def test_openai_counts_cached_tokens_within_the_prompt(serve, remote):
    body = openai_body(ModelReply("kg", "stop", 1000, 10))
    body["usage"]["prompt_tokens_details"] = {"cached_tokens": 800}
    reply = ask(serve("openai:gpt-4.1-mini", [Response(200, body)])[0])
    rate = rates("gpt-4.1-mini")
    assert reply.input_tokens == 1000
    assert reply.cost_usd == pytest.approx(
        200 * rate["input"] + 800 * rate["cache_read"] + 10 * rate["output"]
    )


def test_anthropic_counts_cached_tokens_on_top(serve, remote):
    body = anthropic_body(ModelReply("kg", "stop", 100, 10))
    body["usage"] |= {"cache_read_input_tokens": 800, "cache_creation_input_tokens": 50}
    model, _ = serve("anthropic:claude-haiku-4-5", [Response(200, body)])
    reply, rate = ask(model), rates("claude-haiku-4-5")
    assert reply.input_tokens == 950
    assert reply.cost_usd == pytest.approx(
        100 * rate["input"]
        + 800 * rate["cache_read"]
        + 50 * rate["cache_write"]
        + 10 * rate["output"]
    )
    assert model.price.input == pytest.approx(rate["cache_write"] * 1e6)


def test_the_price_covers_the_dearer_rate_for_long_prompts(serve, remote):
    model, _ = serve("openai:gpt-5.4", [ModelReply("", "stop", n, 50) for n in (100, 500_000)])
    assert ask(model).cost_usd < model.price.of(100, 50)
    assert ask(model).cost_usd == pytest.approx(model.price.of(500_000, 50))


def test_counts_that_contradict_each_other_get_no_discount(serve, remote):
    body = openai_body(ModelReply("kg", "stop", 100, 10))
    body["usage"]["prompt_tokens_details"] = {"cached_tokens": 800}
    model, _ = serve("openai:gpt-4.1-mini", [Response(200, body)])
    assert ask(model).cost_usd == model.price.of(100, 10)


@pytest.mark.parametrize("usage", [None, {}, {"prompt_tokens": 0, "input_tokens": 0}])
def test_a_reply_without_usage_is_not_free(serve, provider, usage):
    body = BODIES[provider](ModelReply("kg")) | {"usage": usage}
    model, _ = serve(f"{provider}:m", [Response(200, body)], price=Price(1, 1))
    reply = ask(model, max_tokens=40)
    assert reply.input_tokens > 0 and reply.output_tokens == 40
    assert reply.cost_usd == model.price.of(reply.input_tokens, 40)


@pytest.mark.parametrize("count", ["completion_tokens", "output_tokens"])
def test_output_that_was_not_counted_is_not_free(serve, provider, count):
    body = BODIES[provider](ModelReply("kg", "stop", 9, 0))
    body["usage"].pop(count, None)
    reply = ask(serve(f"{provider}:m", [Response(200, body)])[0], max_tokens=40)
    assert (reply.input_tokens, reply.output_tokens) == (9, 40)


def test_log_probabilities_come_where_asked_and_stay_finite(serve):
    scripted = ModelReply("kg", logprobs=(("k", -0.5), ("g", float("-inf"))))
    model, server = serve("openai:m", [scripted, "kg"])
    assert ask(model, logprobs=True).logprobs == (("k", -0.5), ("g", -9999))
    assert ask(model).logprobs is None
    assert [call.logprobs for call in server.requests] == [True, False]


def test_a_refusal_of_log_probabilities_is_learnt_once(serve):
    model, server = serve("openai:m", [turned_down("no logprobs here", 403), "kg", "g"])
    assert [ask(model, logprobs=True).text for _ in range(2)] == ["kg", "g"]
    assert [call.logprobs for call in server.requests] == [True, False, False]


def test_a_refusal_of_the_temperature_is_learnt_once(serve, provider):
    model, server = serve(f"{provider}:m", [turned_down("`temperature` is gone"), "kg", "g"])
    assert [ask(model).text for _ in range(2)] == ["kg", "g"]
    assert [call.body.get("temperature") for call in server.requests] == [0, None, None]


def test_an_error_that_only_quotes_an_option_teaches_nothing(serve, provider):
    model, server = serve(f"{provider}:m", [*[turned_down("bad: the temperature")] * 3, "kg"])
    with pytest.raises(ModelUnavailable):
        ask(model)
    ask(model)
    assert server.requests[-1].body["temperature"] == 0


def test_a_gateway_that_wants_the_newer_limit_gets_it(serve):
    model, server = serve("openai:m", [turned_down("use max_completion_tokens"), "kg"])
    ask(model, max_tokens=7)
    first, second = (call.body for call in server.requests)
    assert first["max_tokens"] == second["max_completion_tokens"] == 7
    assert "max_tokens" not in second


def test_hosted_openai_gets_a_strict_schema(serve, hosted):
    model, server = serve("openai:m", ["{}"])
    ask(model, schema=UNIT, max_tokens=7)
    [call] = server.requests
    assert call.body["response_format"]["json_schema"]["strict"] is True
    assert call.schema["properties"] == {"unit": {"enum": ["kg", "g"], "type": "string"}}
    assert (call.system, call.body["max_completion_tokens"]) == ("Be brief.", 7)


def test_an_optional_field_sends_hosted_openai_to_json_mode(serve, hosted):
    model, server = serve("openai:m", ["{}", "[]"])
    ask(model, schema=UNIT | {"required": []})
    ask(model, schema={"type": "array"})
    optional, array = server.requests
    assert optional.body["response_format"] == {"type": "json_object"}
    assert "JSON" in optional.system and '"required":[]' in optional.system
    assert "response_format" not in array.body


def test_a_refused_schema_goes_in_words_for_that_request_only(serve, provider):
    model, server = serve(f"{provider}:m", [turned_down("bad schema at temperature"), "{}", "{}"])
    ask(model, schema=UNIT)
    ask(model, schema=UNIT)
    assert [call.schema for call in server.requests] == [UNIT, None, UNIT]
    assert '["kg","g"]' in server.requests[1].system
    assert server.requests[1].body["temperature"] == 0


def test_order_survives_to_the_wire(serve, provider):
    schema = parse_exact(
        b'{"type":"object","additionalProperties":false,"required":["z","a"],'
        b'"properties":{"z":{"enum":["y",2.50,null,"b"]},"a":{"type":"string"}}}'
    )
    model, server = serve(f"{provider}:m", ["{}"])
    ask(model, schema=schema)
    assert list(server.requests[0].schema["properties"].items()) == [
        ("z", {"enum": ["y", 2.5, None, "b"]}),
        ("a", {"type": "string"}),
    ]


def test_thinking_that_shows_only_in_the_total_is_billed(serve):
    body = openai_body(ModelReply("kg", "stop", 35, 12))
    body["usage"]["total_tokens"] = 109
    reply = ask(serve("openai:m", [Response(200, body)], price=Price(0, 1000))[0])
    assert (reply.input_tokens, reply.output_tokens, reply.cost_usd) == (35, 74, 0.074)


def test_a_character_split_over_tokens_keeps_all_its_probabilities(serve):
    body = openai_body(ModelReply("箱"))
    parts = [("\\xe7\\xae", [0xE7, 0xAE], -3), ("\\xb1", [0xB1], 0)]
    content = [{"token": token, "bytes": data, "logprob": value} for token, data, value in parts]
    body["choices"][0]["logprobs"] = {"content": content}
    assert ask(serve("openai:m", [Response(200, body)])[0]).logprobs == (("", -3), ("箱", 0))


def test_a_model_on_loopback_gets_no_hosted_price(serve):
    for spec in ("openai:gpt-6-luna", "anthropic:claude-haiku-4-5"):
        model, _ = serve(spec, ["kg"])
        assert (model.price, ask(model).cost_usd) == (None, None)


@pytest.mark.parametrize(
    ("host", "priced"),
    [
        *[(host, False) for host in ("localhost:11434", "[::1]", "0.0.0.0", "192.168.1.9")],
        *[(host, False) for host in ("ollama", "host.docker.internal", "Studio.local.")],
        *[(host, True) for host in ("api.openai.com", "gateway.example.com")],
    ],
)
def test_only_an_address_on_the_internet_has_a_listed_price(host, priced):
    pricing = _provider.Pricing("openai", "gpt-6-luna", f"http://{host}/v1", None)
    assert (pricing.ceiling is not None) == priced
