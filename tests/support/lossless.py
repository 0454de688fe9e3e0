"""Gates over small schemas, for the tests of tier 1. Each accepted outcome must also verify."""

import json

from micropatch import Gate, Outcome
from micropatch.router.replay import replay
from support.make_type import make_type

LOSSLESS = {"framing": True, "lossless": [""]}
TEXT, WHOLE, NUMBER, FLAG = ({"type": name} for name in ("string", "integer", "number", "boolean"))


def closed(optional=(), **properties):
    required = [key for key in properties if key not in optional]
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def listed(items):
    return {"type": "array", "items": items}


def options(*values):
    return {"enum": list(values)}


def nullable(schema):
    return {"anyOf": [schema, {"type": "null"}]}


def repaired(schema, sent, *, context=None, finish_reason=None, functions=None, **keys):
    """`sent` is the model's text if it is bytes, and otherwise the value that the text spells."""
    contract_type = make_type({"repair": LOSSLESS} | keys, schema, functions=functions)
    raw = sent if isinstance(sent, bytes) else json.dumps(sent)
    outcome = Gate(contract_type).repair(raw, context=context, finish_reason=finish_reason)
    assert outcome.reason != "internal_error", outcome.detail
    if outcome.accepted:
        assert replay(contract_type, Outcome.from_json(outcome.to_json())) is None
    return outcome
