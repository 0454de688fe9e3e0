"""The `graph` type: references, restoring, dropping and the default path finder."""

import json

import pytest

from micropatch import Gate, Loop, Outcome
from micropatch.router.flow import Flow
from micropatch.router.model_repair import path_finder
from micropatch.router.replay import replay
from micropatch.router.steps import Ask
from micropatch.schemas.case import Case
from micropatch.schemas.submission import Submission
from micropatch.streams.loader import load_type, load_types
from micropatch.streams.runner import call, in_background
from support.graphs import GONE, PASSAGES, SOURCE, TRUTH, graph, repair
from support.types import answering, replying

FLIPPED = {"/entities/F1/type": "Person"}
LONE_FLIP = {"/entities/F3/type": "Person"}
SWAPPED = {"/edges/0/predicate": "spouse_of"}
LOOSE = {"/edges/2": {"id": "X", "subject": "P1", "predicate": "wrote", "object": "F9"}}
COPIED = {"/entities/P9": TRUTH["entities"]["P1"]}


def changes(outcome):
    return [(r.by, op["op"], op["path"]) for r in outcome.repairs for op in r.patch]


def to_target(value):
    """A patcher that gives one value for every target, with no model."""
    return lambda round, targets: [
        {"op": "replace", "path": target.path, "value": value} for target in targets
    ]


def test_four_symptoms_of_one_wrong_type_make_one_repair_by_code():
    outcome = repair(FLIPPED)
    assert len(outcome.issues) == 4
    assert outcome.contract == TRUTH
    assert changes(outcome) == [("forced", "replace", "/entities/F1/type")]


def test_one_edge_that_no_predicate_fits_does_not_change_a_type():
    lone = {"/entities/P4": {"label": "Di Orr", "type": "Person"}, "/edges/4/object": "P4"}
    assert repair(lone).reason == "needs_clarification"


def test_without_the_path_finder_the_same_symptoms_are_bent_into_a_valid_wrong_graph():
    def bend(round, targets):
        by_id = {"/edges/4/predicate": "wrote"}
        return [
            {"op": "replace", "path": t.path, "value": by_id.get(t.path, "sibling_of")}
            for t in targets
        ]

    flipped = {"/entities/F2/type": "Person"}
    bent = repair(flipped, loop=Loop(path_finder=lambda round: (), patcher=bend))
    assert bent.accepted
    assert bent.contract != TRUTH
    assert repair(flipped, loop=Loop(patcher=bend)).contract == TRUTH


@pytest.mark.parametrize("defect", [LONE_FLIP, SWAPPED])
def test_with_several_cures_and_no_evidence_a_person_is_asked_and_no_model(defect):
    small = replying({"predicate": "spouse_of"})
    outcome = repair(defect, patch_model=small)
    assert (outcome.reason, small.requests) == ("needs_clarification", [])
    assert outcome.issues[0].question


def test_a_swapped_predicate_is_read_from_its_own_passage():
    small = answering({"predicate_of_E0": "starred_in"}, keep_requests=True)
    outcome = repair(SWAPPED, SOURCE, patch_model=small)
    assert outcome.contract == TRUTH
    prompt = small.requests[0].prompt
    assert "Ada Venn starred in Low Tide." in prompt
    assert "Low Tide II" not in prompt


def test_the_model_finds_the_causes_that_code_cannot_in_one_call_for_the_batch():
    # Cy Lome and Salt Road have one edge each, so a wrong predicate would explain either too.
    defects = LONE_FLIP | {"/entities/P3/type": "Film"}
    small = replying({"problem_1": "type", "problem_2": "type"})

    def truthful(round, targets):
        values = {"type_of_P3": "Person", "type_of_F3": "Film"}
        return [{"op": "replace", "path": t.path, "value": values[t.name]} for t in targets]

    outcome = repair(defects, PASSAGES, patch_model=small, loop=Loop(patcher=truthful))
    assert (outcome.contract, outcome.usage.calls) == (TRUTH, 1)
    assert "Bo Karsh wrote Salt Road." in small.requests[0].prompt
    assert replay(load_type("graph"), outcome) is None


@pytest.mark.parametrize(
    ("reply", "reason", "calls"),
    [
        ({"problem_1": None}, "needs_clarification", 1),
        ({"problem_1": "/entities/F3/label"}, "repair_abandoned", 2),
        ({"problem_1": ["type"]}, "repair_abandoned", 2),
        ("banana", "repair_abandoned", 2),
    ],
)
def test_a_path_finder_that_names_no_suspect_leads_to_no_patch(reply, reason, calls):
    outcome = repair(LONE_FLIP, PASSAGES, patch_model=replying(*[reply] * 3))
    assert (outcome.reason, outcome.usage.calls, outcome.repairs) == (reason, calls, ())


def test_when_the_trials_run_out_nothing_is_guessed(monkeypatch):
    monkeypatch.setattr(path_finder, "MAX_TRIALS", 0)
    outcome = repair(FLIPPED, PASSAGES, loop=Loop(patcher=to_target("sibling_of")))
    assert (outcome.reason, outcome.repairs) == ("needs_clarification", ())


def test_a_dropped_entity_comes_back_from_the_source_once():
    outcome = repair({"/entities/F1": GONE}, SOURCE)
    assert outcome.contract == TRUTH
    assert changes(outcome) == [("restore:/source/entities", "add", "/entities/F1")]


@pytest.mark.parametrize("source", [None, PASSAGES])
def test_without_its_record_a_dropped_entity_fails_closed_and_keeps_its_edges(source):
    outcome = repair({"/entities/F3": GONE}, source, patch_model=replying())
    assert (outcome.reason, outcome.repairs, outcome.usage.calls) == ("needs_clarification", (), 0)
    assert outcome.issues[0].target == "/entities/F3"


def test_an_altered_label_is_seen_only_against_a_source():
    altered = {"/entities/P1/label": "A. Venn"}
    assert repair(altered, SOURCE).contract == TRUTH
    assert repair(altered).contract == graph(altered)


def test_a_made_up_edge_and_an_unused_copy_are_dropped():
    outcome = repair(LOOSE | COPIED, SOURCE)
    assert outcome.contract == TRUTH
    assert {by for by, *_ in changes(outcome)} == {"drop"}


@pytest.mark.parametrize(
    ("defect", "source"),
    [
        pytest.param(LOOSE, None, id="no source"),
        pytest.param(LOOSE, SOURCE | {"complete": False}, id="a partial catalogue"),
        pytest.param({"/edges/0/object": "F9"}, SOURCE, id="a real edge with a garbled end"),
        pytest.param(
            LOOSE,
            SOURCE | {"passages": [*PASSAGES["passages"], "Ada Venn wrote the next one too."]},
            id="a passage left over",
        ),
        pytest.param(COPIED | {"/edges/0/subject": "P9"}, None, id="a copy that is in use"),
        pytest.param({"/entities/P9": {"label": "Di", "type": "Person"}}, SOURCE, id="a stranger"),
    ],
)
def test_an_item_that_may_be_real_is_never_dropped(defect, source):
    outcome = repair(defect, source)
    assert (outcome.reason, outcome.repairs) == ("needs_clarification", ())


def test_two_of_one_name_are_valid_where_the_source_has_both():
    assert repair(COPIED, SOURCE | {"entities": graph(COPIED)["entities"]}).tier == "none"


@pytest.mark.parametrize("source", [["text"], {"entitys": {}}, {"entities": {"P1": "Ada"}}])
def test_a_source_of_the_wrong_form_fails_closed_and_says_so(source):
    outcome = repair({}, source)
    assert outcome.reason == "rule_error"
    assert "source" in outcome.detail


def test_every_step_survives_the_wire_and_the_receipt_replays():
    broken = graph(FLIPPED | SWAPPED | COPIED | {"/entities/P2": GONE} | LOOSE)
    flow = Flow(load_types(["graph"]), answering({"predicate_of_E0": "starred_in"}))
    step = flow.admit(Submission(json.dumps(broken).encode(), "1", None, {"source": SOURCE}))
    while isinstance(step.result, Case):
        step = flow.step(Case.from_json(step.result.to_json()))
        while isinstance(step, Ask):
            step = step.resume(in_background(call(step.model, step.request)).result())
    receipt = Outcome.from_json(step.result.to_json())
    assert receipt.contract == TRUTH
    assert replay(flow.types["graph"], receipt) is None
    assert replay(flow.types["graph"], repair(FLIPPED)) is None


def test_a_patch_from_outside_may_cure_the_cause_but_not_bend_the_symptoms():
    graphs, text = Gate.load("graph"), json.dumps(graph({"/entities/F2/type": "Person"}))
    bend = [
        {"op": "replace", "path": "/edges/4/predicate", "value": "wrote"},
        {"op": "replace", "path": "/edges/5/predicate", "value": "sibling_of"},
    ]
    assert {fault.code for fault in graphs.apply(text, bend).issues} == {"symptom"}
    cure = [{"op": "replace", "path": "/entities/F2/type", "value": "Film"}]
    assert graphs.apply(text, cure).contract == TRUTH
