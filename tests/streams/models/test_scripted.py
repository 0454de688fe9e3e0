import asyncio

import pytest

from micropatch.schemas.errors import ModelUnavailable
from micropatch.schemas.model import ModelReply, ModelRequest
from micropatch.streams.models.scripted import ScriptedModel

REQUEST = ModelRequest(system="four", prompt="and eight")


def ask(model):
    return asyncio.run(model.complete(REQUEST))


def test_a_list_is_played_in_order_until_it_runs_out():
    model = ScriptedModel(["kg", ModelReply("k", "length"), KeyError()])
    assert ask(model) == ModelReply("kg", input_tokens=4, output_tokens=1)
    assert ask(model) == ModelReply("k", "length")
    with pytest.raises(KeyError):
        ask(model)
    with pytest.raises(ModelUnavailable, match="no scripted reply left"):
        ask(model)
    assert model.requests == [REQUEST] * 4


async def echo(request):
    return request.prompt


@pytest.mark.parametrize("function", [echo, lambda request: request.prompt])
@pytest.mark.parametrize("keep", [False, True])
def test_a_function_answers_and_keeps_requests_only_if_asked(function, keep):
    model = ScriptedModel(function, keep_requests=keep)
    assert ask(model).text == "and eight"
    assert model.requests == [REQUEST] * keep


def test_a_bare_text_is_not_taken_for_a_list_of_letters():
    with pytest.raises(TypeError, match="in a list"):
        ScriptedModel("kg")
