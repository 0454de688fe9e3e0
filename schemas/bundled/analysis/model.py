"""The shape of an analysis contract."""

from datetime import date
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Scope = Literal[
    "TODAY",
    "YESTERDAY",
    "CURRENT_WEEK_TO_DATE",
    "CURRENT_MONTH_TO_DATE",
    "CURRENT_QUARTER_TO_DATE",
    "CURRENT_YEAR_TO_DATE",
    "LAST_WEEK",
    "LAST_MONTH",
    "LAST_QUARTER",
    "LAST_YEAR",
    "LAST_7_DAYS",
    "LAST_30_DAYS",
]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Time(Part):
    """The user's words for a period, and either a canonical scope or two explicit dates."""

    current_phrase: str
    canonical_scope: Scope | None = None
    start_date: date | None = None
    end_date: date | None = None


class Filter(Part):
    dimension: str
    values: list[str]


class Bindings(Part):
    metric: str
    dimensions: list[str] = []
    filters: list[Filter] = []
    time: Time


class Clause(Part):
    route: Literal["ANALYTICS", "LOOKUP", "FORECAST"]
    intent: Literal["DIAGNOSE", "DESCRIBE", "COMPARE", "PREDICT"]
    execution_state: Literal["READY", "NEEDS_CLARIFICATION"]
    bindings: Bindings
    unresolved_inputs: list[str] = []


class Output(Part):
    kind: Literal["ROOT_CAUSE_ANALYSIS", "BREAKDOWN", "TREND", "VALUE", "PROJECTION"]
    metric: str


class Check(Part):
    metric: str
    comparison: Literal["current_period_vs_baseline", "segment_vs_rest", "trend_over_period"]
    success_condition: str


class Hypothesis(Part):
    statement: str
    validation_check: Check | None = None


class Plan(Part):
    steps: list[str] = Field(min_length=1)
    hypotheses: list[Hypothesis] = []


class Analysis(Part):
    current_clause: Clause
    requested_outputs: list[Output] = Field(min_length=1)
    analysis_plan: Plan
