"""Keys at the wrong level, and objects in large unions. The model is scripted."""

import json

import pytest

from support.types import answering, gate, replying

TEXT = {"type": "string"}


def closed(properties, **more):
    return {"type": "object", "properties": properties, "additionalProperties": False, **more}


TUNING = {f"option_{n}": closed({"level": {"type": "integer"}, "note": TEXT}) for n in range(40)}
STEP = closed(
    {"name": TEXT, "run": TEXT, "uses": TEXT, "tuning": closed(TUNING)},
    oneOf=[{"required": ["run"]}, {"required": ["uses"]}],
)
JOB = closed(
    {
        "timeout": {"type": "integer"},
        "limits": closed({"cpus": {"type": "integer"}, "memory": {"type": "integer"}}),
        "env": {"type": "object", "additionalProperties": {"type": ["string", "integer"]}},
        "steps": {"type": "array", "items": STEP},
        "shell": {"anyOf": [{"enum": ["bash", "zsh"]}, closed(TUNING)]},
        "label": TEXT,
    }
)
JOBS = {"type": "object", "additionalProperties": JOB}
ALLOW = {"allow": [""]}
REMOVE = ALLOW | {"remove": [""]}


def repair(folder, job, model, small=ALLOW, request=None, names="a", **keys):
    made = gate(folder, JOBS, patch_model=model, repair={"micro_patch": small}, **keys)
    text = json.dumps(dict.fromkeys(names, job))
    return made.repair(text, context={"request": request} if request else None)


@pytest.mark.parametrize("names", ["a", "abcdefghi"])
@pytest.mark.parametrize(
    ("job", "key", "answer", "mended"),
    [
        (
            {"cpus": 2, "limits": {"memory": 4}},
            "cpus",
            "limits.cpus",
            {"limits": {"memory": 4, "cpus": 2}},
        ),
        ({"cpus": 2}, "cpus", "limits.cpus", {"limits": {"cpus": 2}}),
        (
            {"limits": {"timeout": 9}},
            "timeout",
            "timeout, one level up",
            {"limits": {}, "timeout": 9},
        ),
        (
            {"steps": [{"run": "make", "timeout": 9}]},
            "timeout",
            "timeout, one level up",
            {"steps": [{"run": "make"}], "timeout": 9},
        ),
        ({"steps": [{"script": "make"}]}, "script", "run", {"steps": [{"run": "make"}]}),
    ],
)
def test_a_key_moves_to_where_it_belongs_without_remove(tmp_path, job, key, answer, mended, names):
    outcome = repair(tmp_path, job, answering({f"field_for_{key}": answer}), names=names)
    assert outcome.contract == dict.fromkeys(names, mended)
    assert len(outcome.attempts) == 1


def test_two_keys_move_into_one_new_object(tmp_path):
    model = answering({"cpus": "limits.cpus", "memory": "limits.memory"})
    outcome = repair(tmp_path, {"cpus": 2, "memory": 4}, model, ALLOW | {"max_operations": 2})
    assert outcome.contract == {"a": {"limits": {"cpus": 2, "memory": 4}}}


@pytest.mark.parametrize(
    ("job", "keys"),
    [
        ({"timeout": 1, "cpus": 2, "limits": {"cpus": 3}}, {}),
        ({"timeout": 1, "cpus": 2}, {"locked": ["/*/limits"]}),
        ({"timeout": 1, "cpus": 2, "limits": {}}, {"private": ["/*/limits/cpus"]}),
        ({"timeout": 1, "cache": 2, "env": {}}, {}),
    ],
)
def test_no_call_is_made_for_a_place_that_is_taken_locked_private_or_a_mere_map(
    tmp_path, job, keys
):
    outcome = repair(tmp_path, job, replying(), **keys)
    assert (outcome.accepted, outcome.usage.calls) == (False, 0)


@pytest.mark.parametrize("to", ["/a/limits/memory", "/b/limits/cpus"])
def test_a_move_to_another_key_on_another_level_still_needs_remove(tmp_path, to):
    text = json.dumps({"a": {"cpus": 2, "limits": {}}, "b": {"limits": {}}})
    patch = [{"op": "move", "from": "/a/cpus", "path": to}]
    outcome = gate(tmp_path, JOBS, repair={"micro_patch": ALLOW}).apply(text, patch)
    assert [issue.code for issue in outcome.issues] == ["removal"]


@pytest.mark.parametrize(
    ("answer", "accepted"),
    [
        ({"run": "make docs"}, True),
        ({"name": "Docs", "run": "make docs"}, True),
        ({"name": "Build", "run": "make docs"}, False),
        ({"run": "rm -rf build"}, False),
        ({}, False),
    ],
)
def test_an_object_that_fits_no_form_only_gains_a_key(tmp_path, answer, accepted):
    model = answering({"steps": answer})
    outcome = repair(tmp_path, {"steps": [{"name": "Docs"}]}, model, request="Build: make docs")
    mended = {"a": {"steps": [{"name": "Docs", "run": "make docs"}]}}
    assert outcome.usage.calls
    assert outcome.contract == (mended if accepted else None)


@pytest.mark.parametrize(
    ("small", "answer", "accepted"),
    [(REMOVE, "uses", True), (REMOVE, "name", False), (ALLOW, "uses", False)],
)
def test_an_object_that_fits_two_forms_loses_a_key_under_remove(tmp_path, small, answer, accepted):
    kept = {"name": "Docs", "run": "make docs\n" * 500}
    outcome = repair(
        tmp_path, {"steps": [kept | {"uses": "x"}]}, answering({"steps": answer}), small
    )
    assert outcome.contract == ({"a": {"steps": [kept]}} if accepted else None)
    assert bool(outcome.usage.calls) == (small is REMOVE)


def test_the_options_beside_a_large_branch_are_shown(tmp_path):
    model = replying({"shell": None})
    repair(tmp_path, {"shell": "Bourne again"}, model)
    assert '"bash" | "zsh" | object' in model.requests[0].prompt


def test_a_large_schema_is_shown_by_its_own_keys(tmp_path):
    model = replying({"steps": None})
    repair(tmp_path, {"steps": ["make"]}, model)
    assert '"run": string, "uses": string, "tuning": object}' in model.requests[0].prompt


def test_a_rejected_false_is_shown(tmp_path):
    model = replying({"label": None})
    repair(tmp_path, {"label": False}, model)
    assert "label, rejected: false" in model.requests[0].prompt


def test_a_tuple_is_shown_by_its_members_and_they_go_by_their_titles(tmp_path):
    pair = {"type": "array", "prefixItems": [TEXT | {"title": "node id"}, TEXT | {"title": "port"}]}
    model = replying({"edge": None}, {"port": None})
    made = gate(tmp_path, closed({"edge": pair}), patch_model=model, repair={"micro_patch": ALLOW})
    for edge in ("a", ["a", 1]):
        made.repair(json.dumps({"edge": edge}))
    assert '{"edge": [string, string] | null}' in model.requests[0].prompt
    assert 'node_id: "a"\nport, rejected: 1\nWhat is the port?' in model.requests[1].prompt
