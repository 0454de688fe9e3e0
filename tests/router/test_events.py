import json

import pytest

from support.types import gate, replying

PERSON = {
    "type": "object",
    "properties": {"age": {"type": "integer"}, "tags": {"items": {"type": "string"}}},
    "additionalProperties": False,
}
SCHEMA = {"properties": {"people": {"additionalProperties": PERSON}}}


@pytest.mark.parametrize(
    ("people", "paths"),
    [
        ({"ann@example.com": {"age": "x"}, "bo": {"age": "x"}}, ["/people/*/age"]),
        ({"5551234": {"tags": ["a", 1]}}, ["/people/*/tags/1"]),
        ({"ann": {"ann@example.com": 1}}, ["/people/*/*"]),
    ],
)
def test_a_key_that_the_schema_does_not_name_is_a_star(tmp_path, people, paths):
    events = []
    gate(tmp_path, SCHEMA, sinks=[events.append]).repair(json.dumps({"people": people}))
    assert events[0].data["paths"] == paths


def test_no_event_holds_a_key_that_the_producer_or_a_scripted_model_wrote(tmp_path):
    events = []
    primary = replying(*[{"people": {"ann@example.com": {"age": 1}}, "x@y": {"77": 1}}] * 2)
    policy = {"reconsider": {"allow": ["/people"], "max_attempts": 3}}
    gate(tmp_path, SCHEMA, repair=policy, primary_model=primary, sinks=[events.append]).repair(
        '{"people": {"ann@example.com": {"age": "x"}}}'
    )
    assert {"schema_violation", "repair_requested", "repair_abandoned"} < {e.name for e in events}
    assert [event for event in events if b"@" in event.to_json()] == []
