"""Finding the contract in an event, and putting the event together again."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from micropatch.schemas.json.pointer import get, join, members
from micropatch.schemas.json.values import build, dumps, parse_trusted
from micropatch.schemas.submission import MAX_BYTES, UNREAD, StoredSubmission, Submission
from micropatch.streams.files import Rejected
from micropatch.streams.layout import PLAIN, Layout

FRAMING = b"\0\0\0\x01\xff"
AT = Layout(contract_at="/data/text")

_TEXT = st.text(st.sampled_from('aé日😀"\\/~,:[{ \n'), max_size=4)
_VALUES = st.recursive(
    st.booleans() | st.integers(-(10**30), 10**30) | st.floats(-9, 9) | _TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXT, inner, max_size=3),
    max_leaves=8,
)


def stored(submission):
    return build(StoredSubmission, parse_trusted(dumps(submission)), "a submission")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(_VALUES, st.booleans(), st.sampled_from([None, 2, "\t"]), st.data())
def test_only_the_contract_is_replaced_wherever_it_stands(event, escaped, indent, data):
    path, value = [], event
    while (inside := list(members(value))) and data.draw(st.integers(0, 3)):
        key, value = data.draw(st.sampled_from(inside))
        path.append(key)

    def written():
        return FRAMING + json.dumps(event, ensure_ascii=escaped, indent=indent).encode()

    record = written()
    found = stored(Layout(contract_at=join(path), confluent=True).open(Submission(record)))
    is_text = isinstance(value, str)
    assert (found.raw.decode() if is_text else json.loads(found.raw)) == value
    assert found.record(found.raw) == record

    new = "77" if is_text else 77
    if path:
        get(event, join(path[:-1]))[path[-1]] = new
    else:
        event = new
    assert found.record(b"77") == written()


def test_spellings_that_a_parser_would_lose_are_kept():
    before = (
        b'\xef\xbb\xbf { "z":1.10,"n" :\t12345678901234567890123, "e":1E400,"s":"\\u00e9\\/",\r\n'
    )
    before += b'"d\\u0061ta" : {"text":  '
    after = b' , "a":-0} }\n'
    found = AT.open(Submission(before + b'"\\u007b\\/"' + after))
    assert found.raw == b"{/"
    assert found.record(b'{"k":"\xc3\xa9"}') == before + b'"{\\"k\\":\\"\xc3\xa9\\"}"' + after


@pytest.mark.parametrize(
    ("layout", "value", "said"),
    [
        (
            AT,
            b'{"data": {"txt": "{}"}}',
            'nothing at /data/text (--contract-at); /data has the keys "txt"',
        ),
        (AT, b'{"data": "{\\"text\\": 1}"}', "/data is text"),
        (AT, b"[]", "the root is a list"),
        (AT, b'{"data": {"text": null}}', "has null at /data/text"),
        (AT, b'{"data": {"text": "{}", "text": "[]"}}', "duplicate key"),
        (AT, b'{"id": 1, "id": 2, "data": {"text": "{}"}}', "duplicate key"),
        (AT, b'{"data": {"text": "{}"', "not strict JSON"),
        (AT, b'{"data": {"text": "{}"}} {}', "not strict JSON"),
        (AT, b"", "not strict JSON"),
        (AT, "{}".encode("utf-16"), "not UTF-8"),
        (AT, b"[" * 5000, "not strict JSON"),
        (AT, FRAMING + b'{"data": {"text": "{}"}}', "add --wire confluent"),
        (PLAIN, FRAMING + b"```json\n{}\n```", "add --wire confluent"),
        (PLAIN, b"\1" + b"\xfe" * 16 + b"{}", "add --wire confluent"),
        (Layout(confluent=True), FRAMING + b"\x00\x0aAvro", "Avro and Protobuf"),
        (Layout(context_at="/c"), b"{}", "nothing at /c (--context-at)"),
        (Layout(context_at="/c"), b'{"c": "today"}', "expected a JSON object at /c"),
        (Layout(type_at="/t"), b'{"t": 5}', "expected a type's name at /t"),
        (Layout(type_at="/t"), b'{"u": "a"}', "nothing at /t (--type-from)"),
        (Layout(type_header="ce_type"), b"{}", "no header ce_type"),
    ],
)
def test_a_record_that_does_not_fit_is_kept_whole(layout, value, said):
    found = layout.open(Submission(value))
    assert said in found.issue.message
    kept = stored(found.submission)
    assert (found.reason, kept.record(kept.raw), kept.envelope) == ("bad_input", value, UNREAD)


def test_an_event_past_the_limit_is_refused():
    assert AT.open(Submission(b" " * MAX_BYTES + b"{}")).reason == "too_large"


def test_utf_16_is_not_taken_for_framing():
    whole = Submission('{"a": 1}'.encode("utf-16-be"))
    assert PLAIN.open(whole) == whole


@pytest.mark.parametrize("framing", [b"", FRAMING, b"\1" + b"sixteen letters!"])
def test_framing_is_kept_as_it_came(framing):
    found = stored(Layout(confluent=True).open(Submission(framing + b"{,}")))
    assert (found.raw, found.record(b"{}")) == (b"{,}", framing + b"{}")


@pytest.mark.parametrize(
    ("written", "context"),
    [
        (b'{"rate": 0.10000000000000000001}', b'{"rate":0.10000000000000000001,"zone":"UTC"}'),
        (b'"{\\"rate\\": 1.50}"', b'{"rate":1.50,"zone":"UTC"}'),
        (b"null", b'{"rate":0,"zone":"UTC"}'),
    ],
)
def test_an_events_context_is_exact_and_wins(written, context):
    whole = Submission(b'{"c": %s}' % written, context={"rate": 0, "zone": "UTC"})
    assert dumps(Layout(context_at="/c").open(whole).context) == context


def test_the_records_own_type_wins_and_ours_stands_in():
    by_header, by_pointer = Layout(type_header="kind"), Layout(type_at="/t")
    named = Submission(b'{"t": "a"}', type="ours")
    assert by_pointer.open(named).type == "a"
    assert by_pointer.open(Submission(b"{}", type="ours")).type == "ours"
    assert by_header.open(named, [("kind", "заказ".encode()), ("kind", None)]).type == "заказ"
    assert by_header.open(named).type == "ours"
    assert isinstance(by_header.open(named, [("kind", b"a"), ("kind", b"b")]), Rejected)
