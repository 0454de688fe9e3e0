"""What `micropatch demo` runs: sample contracts, each with one fault that models really make.

Beside this file are recordings of two real models' replies, which replay only for the exact same
prompt. After a change to a prompt, record them again with `micropatch demo --patch-model ...
--record FILE`. Never edit them by hand.
"""

from dataclasses import dataclass
from pathlib import Path

from ..router.applier.rfc6902 import patched, set_value
from ..schemas.json.values import Json, dumps
from ..schemas.submission import Submission

RECORDING = Path(__file__).with_name("small-model.jsonl")
READING = Path(__file__).with_name("second-model.jsonl")
CONTEXT = {
    "today": "2026-08-09",
    "timezone": "Asia/Jerusalem",
    "request": "Why did revenue fall month to date?",
}
ROUTE = "/current_clause/route"
METRIC = "/current_clause/bindings/metric"
TIME = "/current_clause/bindings/time"
UNRESOLVED = {"canonical_scope": None, "start_date": None, "end_date": None}
TRIP = {"destination": "Porto", "nights": 3, "travellers": 2, "activities": ["tram", "cellars"]}
TRIP_REQUEST = "Plan three nights in Porto for two."


def _hypothesis(statement: str, metric: str) -> Json:
    check = {
        "metric": metric,
        "comparison": "current_period_vs_baseline",
        "success_condition": "a material fall",
    }
    return {"statement": statement, "validation_check": check}


def analysis(changes: dict[str, Json] | None = None) -> Json:
    """A valid analysis contract, after setting each pointer in `changes` to its value."""
    time = {
        "current_phrase": "month to date",
        "canonical_scope": "CURRENT_MONTH_TO_DATE",
        "start_date": "2026-08-01",
        "end_date": "2026-08-09",
    }
    contract = {
        "current_clause": {
            "route": "ANALYTICS",
            "intent": "DIAGNOSE",
            "execution_state": "READY",
            "bindings": {"metric": "revenue", "dimensions": ["channel"], "time": time},
            "unresolved_inputs": [],
        },
        "requested_outputs": [{"kind": "ROOT_CAUSE_ANALYSIS", "metric": "revenue"}],
        "analysis_plan": {
            "steps": ["Size the fall", "Split it by channel", "Test each driver", "Rank them"],
            "hypotheses": [
                _hypothesis("Fewer people visited", "sessions"),
                _hypothesis("Fewer visitors bought", "conversion_rate"),
            ],
        },
    }
    return patched(contract, [set_value(contract, *change) for change in (changes or {}).items()])


def unresolved(phrase: str) -> Json:
    """An analysis contract whose time phrase has no scope or dates yet."""
    return analysis({TIME: {"current_phrase": phrase, **UNRESOLVED}})


@dataclass(frozen=True, slots=True)
class Sample:
    """A submission, with the sentence that the demo prints above its outcome."""

    story: str
    submission: Submission


def _sample(id: str, story: str, contract: Json, type: str = "analysis") -> Sample:
    raw = contract if isinstance(contract, bytes) else dumps(contract)
    context = CONTEXT if type == "analysis" else {"request": TRIP_REQUEST}
    return Sample(story, Submission(raw, id, type, dict(context)))


def samples() -> list[Sample]:
    untidy = dumps(analysis({ROUTE: "analytics", METRIC: "sales"}))
    no_nights = {key: value for key, value in TRIP.items() if key != "nights"}
    return [
        _sample("valid", "A valid contract passes byte for byte.", analysis()),
        _sample(
            "untidy",
            "Code mends a fence, an enum's case and a metric's alias, for nothing.",
            b"Here is the plan:\n```json\n" + untidy + b"\n```",
        ),
        _sample(
            "month-to-date",
            "A small model names the time scope, and code works out the dates.",
            unresolved("month to date"),
        ),
        _sample(
            "wrong-route",
            "A wrong route is no local fault, so the primary model reconsiders.",
            analysis({ROUTE: "LOOKUP"}),
        ),
        _sample(
            "overreach",
            "The primary model adds the nights but also moves the trip. It is told, and retries.",
            no_nights,
            "trip",
        ),
        _sample(
            "which-margin",
            "An ambiguous metric is never a model's guess.",
            analysis({METRIC: "margin"}),
        ),
        _sample(
            "cut-off",
            "Closing the brackets would give a valid trip with content lost.",
            dumps(TRIP).partition(b',"cellars"')[0],
            "trip",
        ),
    ]


def wrong_refund() -> Sample:
    """A valid contract with the wrong amount, for `confirm` to catch."""
    refund = {"amount": 200, "currency": "EUR", "note": "Broken lamp"}
    context = {"request": "Of my 200 euro order, refund only the broken lamp, which cost 20."}
    story = "A valid contract can be wrong. A second model reads the request blind, and differs."
    return Sample(story, Submission(dumps(refund), "wrong-refund", "refund", context))


def primary_replies() -> list[str]:
    """The scripted primary model's answers, in the order that the samples ask for them."""
    answers = (analysis(), TRIP | {"destination": "Lisbon"}, TRIP)
    return [dumps(answer).decode() for answer in answers]
