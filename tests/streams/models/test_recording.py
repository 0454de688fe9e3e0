import asyncio
from dataclasses import replace
from pathlib import Path

import pytest

from micropatch.schemas.errors import FormatError, MicropatchError, ModelUnavailable, VersionError
from micropatch.schemas.model import ModelReply, ModelRequest, Price
from micropatch.streams.models import open_model
from micropatch.streams.models.recording import Recorder, Replay
from micropatch.streams.models.scripted import ScriptedModel

V1 = (Path(__file__).parents[2] / "formats/v1/recording.jsonl").read_bytes()
FIELDS = {"unit": {"enum": ["kg", "g"]}, "sure": {"minimum": 0.5}}
REQUEST = ModelRequest(
    system="Be brief.",
    prompt="Unit of «2 kilos»?",
    schema={"properties": FIELDS},
    max_tokens=16,
    logprobs=True,
)
REPLY = ModelReply("kg", "stop", 12, 2, 0.000022, (("k", -0.25), ("g", 0.0)))


def ask(model, **changes):
    return asyncio.run(model.complete(replace(REQUEST, **changes)))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "replies.jsonl"


def test_a_replay_gives_what_was_recorded_and_says_that_it_is_one(path):
    recorder = Recorder(ScriptedModel([REPLY], price=Price(1, 5)), path)
    assert (recorder.name, ask(recorder, prompt="a\u2028b\n")) == ("scripted", REPLY)
    replay = open_model(f"replay:{path}")
    assert (replay.name, replay.price) == ("replay:scripted", Price(1, 5))
    assert ask(replay, prompt="a\u2028b\n", timeout=1) == REPLY


@pytest.mark.parametrize(
    "data",
    [V1, b"\xef\xbb\xbf" + V1, V1.replace(b"\n", b"\r\n"), V1.replace(b"\n", b"\n \n"), V1.strip()],
    ids=["as written", "BOM", "CRLF", "blank lines", "no last newline"],
)
def test_a_version_1_file_opens_and_grows_however_it_was_saved(path, data):
    path.write_bytes(data)
    ask(Recorder(ScriptedModel(["g"]), path), prompt="new")
    replay = Replay(path)
    assert (ask(replay), ask(replay, prompt="new").text) == (REPLY, "g")


@pytest.mark.parametrize(
    "change",
    [
        {"system": ""},
        {"prompt": "Ada"},
        {"max_tokens": 17},
        {"logprobs": False},
        {"schema": {"properties": dict(reversed(FIELDS.items()))}},
        {"schema": {"properties": FIELDS | {"unit": {"enum": ["g", "kg"]}}}},
    ],
)
def test_another_question_gets_no_answer(path, change):
    path.write_bytes(V1)
    with pytest.raises(ModelUnavailable, match="no recorded reply") as caught:
        ask(Replay(path), **change)
    assert "Ada" not in str(caught.value)


def test_the_last_reply_to_a_request_stands(path):
    recorder = Recorder(ScriptedModel(["old", "new"]), path)
    assert [ask(recorder).text for _ in range(2)] == ["old", "new"]
    replay = Replay(path)
    assert [ask(replay).text for _ in range(2)] == ["new", "new"]


def test_two_models_in_one_file_are_kept_apart(path):
    for name in ("scripted:small", "scripted:large"):
        ask(Recorder(ScriptedModel([name], name), path))
    assert ask(Replay(path, "scripted:small")).text == "scripted:small"
    assert ask(open_model(f"replay:{path}#scripted:large")).text == "scripted:large"
    for name in (None, "other"):
        with pytest.raises(MicropatchError, match=r"#scripted:small or .*#scripted:large"):
            Replay(path, name)


def test_the_users_price_replaces_the_recorded_cost(path):
    path.write_bytes(V1)
    replay = open_model(f"replay:{path}", price=Price(7, 7))
    assert (replay.price, ask(replay).cost_usd) == (Price(7, 7), None)


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        (b"null}}", b"nu", FormatError),
        (b'"refusal"', b'"done"', FormatError),
        (b'"finish"', b'"finnish"', FormatError),
        (b'"reply"', b'"answer"', FormatError),
        (b'"input_tokens":3', b'"input_tokens":-3', FormatError),
        (b"And?", b"\\ud800", FormatError),
        (b'"version":1', b'"version":2', VersionError),
    ],
)
def test_a_damaged_or_newer_line_is_named(path, old, new, error):
    first, second = V1.splitlines()
    path.write_bytes(first + b"\n\n" + second.replace(old, new))
    with pytest.raises(error, match=r"replies\.jsonl, line 3: "):
        Replay(path)


@pytest.mark.parametrize(
    ("data", "message"),
    [(None, "cannot read"), (b"\n", "no recorded reply"), (V1.decode().encode("utf-16"), "UTF-8")],
    ids=["missing", "empty", "UTF-16"],
)
def test_a_file_that_is_no_recording_says_why(path, data, message):
    if data is not None:
        path.write_bytes(data)
    with pytest.raises(MicropatchError, match=message):
        Replay(path)


def test_a_wrong_path_is_found_before_any_call_is_paid_for(path):
    with pytest.raises(MicropatchError, match="cannot record to"):
        Recorder(ScriptedModel([]), path / "no folder")
    path.write_text('{"my": "contract"}')
    with pytest.raises(FormatError, match="line 1"):
        Recorder(ScriptedModel([]), path)
    assert path.read_text() == '{"my": "contract"}'
