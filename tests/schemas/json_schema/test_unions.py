"""An issue inside a union speaks of one branch or of all."""

import json

import pytest

from support.types import gate

TEXT = {"type": "string"}


def step(op=None, **fields):
    fields |= {"op": {"const": op}} if op else {}
    return {"type": "object", "properties": fields, "additionalProperties": False}


def refused(folder, branches, value):
    schema = {"type": "object", "properties": {"x": {"anyOf": branches}}}
    return gate(folder, schema).repair(json.dumps({"x": value}))


@pytest.mark.parametrize(
    ("branches", "value", "keys"),
    [
        ([step("open", page=TEXT), step("go", to=TEXT)], {"op": "open", "to": "a"}, "page, op"),
        ([step(a=TEXT, b=TEXT), step(to=TEXT, c=TEXT)], {"a": "1", "b": "2", "to": "3"}, "a, b"),
        ([step(a=TEXT), step(b=TEXT)], {"to": "3"}, "a, b"),
    ],
)
def test_the_allowed_keys_are_those_of_the_branch_that_was_meant(tmp_path, branches, value, keys):
    line = refused(tmp_path, branches, value).feedback.splitlines()[-1]
    assert line.startswith("- /x/to: ")
    assert line.endswith(f"the allowed keys are {keys}")


@pytest.mark.parametrize(
    ("branches", "wanted"),
    [
        ([{"type": "number"}, {"const": "full"}, step()], '"full", or number or object'),
        ([{"type": "null"}, {"const": "full"}], '"full"'),
        ([{"type": "number"}, TEXT | {"pattern": "px$"}], 'text that matches "px$", or number'),
        (
            [{"anyOf": [{"type": "number"}, {"const": "full"}]}, {"const": "half"}, step()],
            'one of "full", "half", or number or object',
        ),
    ],
)
def test_a_scalar_is_told_of_every_branch(tmp_path, branches, wanted):
    assert refused(tmp_path, branches, "500").issues[0].message == f'expected {wanted}, got "500"'


def test_no_branch_is_passed_over_in_silence(tmp_path):
    (issue,) = refused(tmp_path, [{"required": [key]} for key in "abcdef"], {}).issues
    assert issue.message.endswith('it needs one of "a", "b", "c", "d", "e", "f"')
    (issue,) = refused(tmp_path, [{"minimum": n} for n in range(1, 7)], 0).issues
    assert issue.message.endswith("; or one of 2 more forms")
