"""The graph benchmark's harness. Its models are scripted, and say nothing about real ones."""

import copy
import importlib
import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from micropatch.streams.models.scripted import ScriptedModel
from support.types import replying


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    names = ("graph", "graph_cases", "graph_conditions")
    main, cases, conditions = map(importlib.import_module, names)
    kind = conditions.graph_type(60.0)
    return SimpleNamespace(
        main=main.main,
        case=cases.make_case,
        measure=lambda way, case, source=True, model=None: main.measure(
            way, kind, case, source, model
        ),
    )


def knowing(case):
    """Gives the true predicate of whichever edge it is asked about."""
    truth = {f"predicate_of_{edge['id']}": edge["predicate"] for edge in case.truth["edges"]}
    return ScriptedModel(
        lambda request: json.dumps({name: truth[name] for name in request.schema["properties"]})
    )


@pytest.mark.parametrize(("size", "seed"), [*((100, seed) for seed in range(1, 6)), (1000, 1)])
def test_given_true_answers_the_gate_ends_at_the_truth_whatever_the_size(bench, size, seed):
    case = bench.case(size, seed)
    assert (len(case.truth["edges"]), len(case.defects)) == (size * 183 // 100, 8)
    score = bench.measure("O2N", case, model=knowing(case))
    assert (score.verdict, score.fixed, score.drift) == ("right", 8, 0)
    assert all((who == "model") == (kind == "relation_swap") for kind, who in score.fixers)
    assert max(score.meter.sizes) < 2048


@pytest.mark.parametrize("seed", range(1, 6))
def test_without_a_source_the_run_fails_closed_and_the_oracle_does_not(bench, seed):
    case = bench.case(100, seed)
    assert case == bench.case(100, seed)
    score = bench.measure("O2N", case, source=False, model=knowing(case))
    assert (score.end, score.drift, score.meter.answered) == ("needs_clarification", 0, 0)
    assert bench.measure("oracle", case, source=False).verdict == "right"


def test_a_deleted_edge_quiets_the_critic_and_is_no_fix(bench):
    case = bench.case(16, 1, ["relation_swap"])
    index = [edge["id"] for edge in case.broken["edges"]].index(case.defects[0].item)
    model = replying([{"op": "remove", "path": f"/edges/{index}"}])
    score = bench.measure("B1", case, model=model)
    assert (score.end, score.verdict, score.fixed, score.drift) == ("accepted", "wrong", 0, 1)


def test_a_regenerated_graph_is_charged_for_its_drift(bench):
    case = bench.case(16, 1, ["entity_drop"])
    drifted = copy.deepcopy(case.truth)
    other = next(key for key in drifted["entities"] if key != case.defects[0].item)
    drifted["entities"][other]["label"] += "!"
    drifted["edges"].reverse()
    score = bench.measure("B0", case, source=False, model=replying("{cut", drifted))
    assert (score.verdict, score.fixed, score.drift, score.meter.answered) == ("wrong", 1, 2, 2)


def test_a_defect_that_nothing_can_see_is_reported(bench):
    score = bench.measure("O2N", bench.case(16, 1, ["entity_paraphrase"]), source=False)
    assert (score.verdict, score.fixed) == ("unseen", 0)


def test_what_needs_a_model_is_not_run_without_one_but_its_request_is_measured(bench):
    arguments = ["--size", "16", "--seeds", "1", "--source", "given"]
    lines = CliRunner().invoke(bench.main, arguments, catch_exceptions=False).output.splitlines()
    rows = {cells[1]: cells for cells in (line.replace(" ", "").split("|") for line in lines[4:])}
    assert [name for name, cells in rows.items() if cells[6] != "notrun"] == ["oracle"]
    assert int(rows["O2"][-3]) > 3 * int(rows["O2N"][-3]) > 0
