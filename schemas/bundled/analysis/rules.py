"""The rules that an analysis contract must pass, once it fits its model.

Metrics and dimensions are checked against `ontology.yaml`, by the resolvers that the type declares.
"""

from collections.abc import Iterator

from ...issue import Issue
from ...json.values import Context, Json

TIME = "/current_clause/bindings/time"
ROUTES_FOR = {
    "ROOT_CAUSE_ANALYSIS": {"ANALYTICS"},
    "BREAKDOWN": {"ANALYTICS"},
    "TREND": {"ANALYTICS", "FORECAST"},
    "VALUE": {"ANALYTICS", "LOOKUP", "FORECAST"},
    "PROJECTION": {"FORECAST"},
}


def time_window_is_resolved(contract: Json, context: Context) -> Iterator[Issue]:
    time = contract["current_clause"]["bindings"]["time"]
    missing = [key for key in ("start_date", "end_date") if not time.get(key)]
    phrase = {"phrase": time["current_phrase"]}
    if not missing:
        return
    if not time.get("canonical_scope") and len(missing) == 1:
        yield Issue(
            "incomplete_time_window",
            f"{TIME}/{missing[0]}",
            "the window has one date and no scope",
            kind="identity",
            evidence=phrase,
            question=f"What is the {missing[0].replace('_', ' ')}?",
        )
    elif not (context.get("today") or context.get("now")):
        message = "the window has no dates, and the context has no `today` or `now` to give them"
        yield Issue("missing_organization_date", TIME, message)
    elif not time.get("canonical_scope"):
        yield Issue(
            "unresolved_time_window",
            TIME,
            "the time phrase has no canonical scope",
            cause=f"{TIME}/canonical_scope",
            evidence=phrase,
            question="Which time scope does the phrase mean?",
        )


def start_is_not_after_end(contract: Json, context: Context) -> Iterator[Issue]:
    time = contract["current_clause"]["bindings"]["time"]
    start, end = time.get("start_date"), time.get("end_date")
    if start and end and start > end:
        yield Issue(
            "start_after_end",
            f"{TIME}/start_date",
            f"the window starts on {start}, after its end on {end}",
            # With a scope such as LAST_WEEK, code can recompute both dates. Without a scope, only a
            # person can say which date is wrong.
            kind="local" if time.get("canonical_scope") else "identity",
            evidence={"phrase": time["current_phrase"]},
            question="On which day does the window start?",
        )


def hypotheses_are_testable(contract: Json, context: Context) -> Iterator[Issue]:
    for index, hypothesis in enumerate(contract["analysis_plan"].get("hypotheses", ())):
        path = f"/analysis_plan/hypotheses/{index}/validation_check"
        check = hypothesis.get("validation_check")
        if check is None:
            fault, question = "has no validation check", "Which check would test the hypothesis?"
        elif not check["success_condition"].strip():
            path += "/success_condition"
            fault, question = "has a blank success condition", "Which result would confirm it?"
        else:
            continue
        yield Issue(
            "untestable_hypothesis",
            path,
            f"the hypothesis {fault}",
            evidence={"hypothesis": hypothesis["statement"]},
            question=question,
        )


def ready_means_resolved(contract: Json, context: Context) -> Iterator[Issue]:
    clause = contract["current_clause"]
    if clause["execution_state"] == "READY" and clause.get("unresolved_inputs"):
        yield Issue(
            "ready_with_unresolved_inputs",
            "/current_clause/execution_state",
            "the contract is marked READY, but it lists unresolved inputs",
            kind="semantic",
        )


def route_fits_outputs(contract: Json, context: Context) -> Iterator[Issue]:
    route = contract["current_clause"]["route"]
    kinds = dict.fromkeys(output["kind"] for output in contract["requested_outputs"])
    if unfit := [kind for kind in kinds if route not in ROUTES_FOR[kind]]:
        yield Issue(
            "route_does_not_fit",
            "/current_clause/route",
            f"the route {route} cannot produce {', '.join(unfit)}",
            kind="semantic",
        )
