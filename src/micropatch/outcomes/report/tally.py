"""The report's figures, worked out from stored records that arrive one at a time.

There are two kinds of figure. Verdicts, rates and trends are about inputs: each input counts once,
with the gate's first verdict on it, so answering a failure never rewrites the past. Attempts,
tokens and latency are about work, and count each time that the gate did any.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Generic, TypeVar, get_args

from ...schemas.json.values import Context, Json
from ...schemas.model import Price
from ...schemas.outcome import Outcome, Reason
from ...schemas.patch import Check, Result, Tier, Usage
from ...schemas.review import Dismissal
from ...streams.files import Damaged, Entry
from .audits import Audits
from .inputs import EXPIRED, YEAR_1, Ending, Input, Inputs, Summary, agent_of, summary_of

T = TypeVar("T")

VERSION = 1
BYTES_PER_TOKEN = 4
TOP_PATHS = 20
OTHER = "(other)"
MAX_GROUPS = 10_000
MAX_PERIODS = 31
_MAX_NAME = 200
_DAY = timedelta(days=1)
_REPAIRING = (Tier.DETERMINISTIC, Tier.MICRO_PATCH, Tier.RECONSIDERATION)
# Each length is a multiple of the one before, so short periods can be merged into longer ones.
_PERIOD_LENGTHS = [
    *(timedelta(minutes=minutes) for minutes in (1, 5, 15, 60, 180, 360)),
    *(timedelta(days=days) for days in (1, 7, 28, 364, 3640, 364_000)),
]

# Fixed descriptions of the failures. The report cannot quote an issue's own message, because that
# may hold a value from the contract.
REASONS: dict[str, str] = {
    Reason.BAD_INPUT: "the input is empty or malformed",
    Reason.UNKNOWN_TYPE: "its type is not loaded",
    Reason.TOO_LARGE: "it is over a size limit",
    Reason.UNREADABLE: "it cannot be read as JSON",
    Reason.INVALID: "the type allows no repair for it",
    Reason.RULE_ERROR: "one of the type's rules crashed",
    Reason.PATCH_REFUSED: "the patch was not allowed",
    Reason.NEEDS_CLARIFICATION: "only a person can settle it",
    Reason.REPAIR_ABANDONED: "repair made no progress",
    Reason.ATTEMPTS_EXHAUSTED: "the attempts ran out",
    Reason.BUDGET_EXHAUSTED: "the budget ran out",
    Reason.NO_MODEL: "it needs a model, and none is set",
    Reason.MODEL_UNAVAILABLE: "the model did not answer",
    Reason.TYPE_CHANGED: "its type changed during the repair",
    Reason.BAD_MESSAGE: "an inner topic held a foreign record",
    Reason.INTERNAL_ERROR: "the gate had an internal error",
    EXPIRED: "its first record has expired or was not given",
}

_CODES = {
    "required": "a value is missing",
    "type": "a value has the wrong JSON type",
    "enum const": "a value is not one of those allowed",
    "additional_properties unevaluated_properties property_names": "a key is not allowed",
    "items unevaluated_items false_schema not": "a value is not allowed there",
    "minimum exclusive_minimum": "a number is too small",
    "maximum exclusive_maximum": "a number is too large",
    "multiple_of": "a number is not an allowed multiple",
    "min_length min_items min_properties": "a value is too short",
    "max_length max_items max_properties": "a value is too long",
    "contains min_contains max_contains": "a list has too few or too many items of a kind",
    "unique_items": "a list repeats an item",
    "pattern format": "a text has the wrong format",
    "any_of one_of": "a value does not fit one of the allowed shapes",
    "value_error assertion_error": "a validator refused a value",
    "ambiguous_identity ambiguous_reference": "a name has several matches",
    "unknown_identity unknown_reference": "a name has no match",
    "alias": "a value is written as an alias",
    "unconfirmed": "the second model did not confirm a value",
    "not_json": "the text is not JSON",
    "cut_off": "the text was cut off",
}
_PROBLEMS = {code: words for codes, words in _CODES.items() for code in codes.split()}


class Groups(Generic[T]):
    """A defaultdict of bounded size. Once it is full, all new names share the group `(other)`."""

    def __init__(self, new: Callable[[], T]) -> None:
        self._new = new
        self.by_name: dict[tuple[str, ...], T] = {}

    def of(self, *name: str) -> T:
        key = tuple(part[:_MAX_NAME] for part in name)
        if key not in self.by_name:
            if len(self.by_name) >= MAX_GROUPS:
                key = (OTHER,) * len(key)
            self.by_name.setdefault(key, self._new())
        return self.by_name[key]


class Periods:
    """Counts by period of time. The periods get longer whenever there are more than MAX_PERIODS.

    Times are measured from the start of the year 1. That was a Monday, so weeks start on Mondays.
    """

    def __init__(self) -> None:
        self.length = _PERIOD_LENGTHS[0]
        self._counts: defaultdict[int, Counter[str]] = defaultdict(Counter)

    def add(self, time: timedelta, name: str) -> None:
        counts = self._counts[max(0, time // self.length)]
        counts[name] += 1
        if counts[name] > 1:
            return  # the period is not new
        while len(self._counts) > MAX_PERIODS or self._should_be_days():
            shorter, apart = self.length, self._counts
            self.length = _PERIOD_LENGTHS[_PERIOD_LENGTHS.index(shorter) + 1]
            self._counts = defaultdict(Counter)
            for index, counts in apart.items():
                self._counts[index // (self.length // shorter)] += counts

    def _should_be_days(self) -> bool:
        """Traffic that spans three days or more is easier to read by the day than by the hour."""
        if self.length >= _DAY:
            return False
        return (max(self._counts) - min(self._counts)) * self.length >= 3 * _DAY

    def rows(self) -> Iterator[Json]:
        # A time zone's offset can put a time after the last date that Python has.
        last = (datetime.max.replace(tzinfo=UTC) - YEAR_1) // self.length
        for index, counts in sorted(self._counts.items()):
            start, inputs = YEAR_1 + min(index, last) * self.length, counts.total()
            rates = {name: _rate(counts[name], inputs) for name in ("valid", "repaired", "failed")}
            yield {"start": start.isoformat(), "inputs": inputs, **rates}


class InputCounts:
    """The figures in which each input counts once."""

    def __init__(self) -> None:
        self.totals: Counter[str] = Counter()
        self.accepted: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()
        self.endings: Counter[str] = Counter()
        self.periods = Periods()
        self._agents: Groups[Counter[str]] = Groups(Counter)
        self._paths: Groups[Counter[str]] = Groups(Counter)
        self._failures: Groups[Counter[str]] = Groups(Counter)

    def add(self, input: Input) -> None:
        first = input.first
        agent = self._agents.of(first.agent, first.prompt_version)
        agent["runs"] += 1
        self.totals["inputs"] += 1
        valid = first.reason is None and first.tier == Tier.NONE
        if input.time is not None:
            verdict = "valid" if valid else "failed" if first.reason else "repaired"
            self.periods.add(input.time, verdict)
        if first.reason is None:
            self.accepted[first.tier] += 1
        else:
            self.reasons[first.reason] += 1
            self.endings[input.ending or ""] += 1
            for code, path in first.problems or [("", "")]:
                self._failures.of(first.type, first.reason, code, path)["contracts"] += 1
        if valid:
            return
        self.totals.update(invalid=1, escalated=first.escalated)
        recovered = first.asked_model and first.reason is None
        agent.update(invalid=1, requested=first.asked_model, recovered=recovered)
        for path in {path for _, path in first.problems}:
            self._paths.of(first.type, path).update(contracts=1, failed=first.reason is not None)
        # Count a repair made after a redrive as the gate's work, but never a person's answer.
        if (repair := input.accepted) and repair.tier != Tier.NONE and not repair.by_person:
            self.totals.update(
                repairs=1,
                model_repairs=repair.asked_model,
                input_bytes=repair.input_bytes,
                contract_bytes=repair.contract_bytes,
            )

    def failure_rows(self) -> Iterator[Json]:
        for (type, reason, code, path), counts in self._failures.by_name.items():
            names = {"type": type or None, "reason": reason, "code": code or None, "path": path}
            yield names | {"cause": _cause_of(reason, code), "contracts": counts["contracts"]}

    def agent_rows(self) -> Iterator[Json]:
        for (agent, version), counts in self._agents.by_name.items():
            yield {
                "agent": agent or None,
                "prompt_version": version or None,
                "runs": counts["runs"],
                "invalid": _rate(counts["invalid"], counts["runs"]),
                "repair": _rate(counts["requested"], counts["runs"]),
                "recovery": _rate(counts["recovered"], counts["requested"]),
            }

    def path_rows(self) -> Iterator[Json]:
        for (type, path), counts in self._paths.by_name.items():
            sizes = {"contracts": counts["contracts"], "failed": int(counts["failed"])}
            yield {"type": type or None, "path": path, **sizes}


@dataclass(slots=True)
class ModelUse:
    usage: Usage = field(default_factory=Usage)
    results: Counter[Result] = field(default_factory=Counter)


class Tally:
    """Give every stored record to `add`, in any order, and then call `figures` once."""

    def __init__(self) -> None:
        self.inputs = Inputs()
        self._audits = Audits()
        self._counts = InputCounts()
        self._damaged = self._duplicates = self._attempts = 0
        # Times are rounded to three digits, so that each counter stays small.
        self._latency: defaultdict[Tier, Counter[float]] = defaultdict(Counter)
        self._classes: Groups[Counter[Tier]] = Groups(Counter)
        self._models = Groups(ModelUse)

    def add(self, entry: Entry) -> None:
        if isinstance(entry, Outcome):
            summary = summary_of(entry)
            if self.inputs.add(entry, summary):
                self._add_work(entry, summary.by_person)
            else:
                self._duplicates += 1
        elif isinstance(entry, Dismissal):
            self.inputs.dismissed.add(entry.of)
        elif isinstance(entry, Damaged):
            self._damaged += 1
        else:
            self._audits.add(entry)

    def add_valid(self, context: Context, time: datetime | None) -> None:
        """Count a contract that was valid as it came. On Kafka such a contract has no outcome."""
        summary = Summary(*agent_of(context))
        self._counts.add(Input(summary, time - YEAR_1 if time else None, summary, None))

    def add_readings(self, outcome: Outcome) -> None:
        for reading in outcome.readings:
            self._models.of(reading.check, reading.by).usage += reading.usage

    def _add_work(self, outcome: Outcome, by_person: bool) -> None:
        self.add_readings(outcome)
        if outcome.seconds and not by_person:
            self._latency[outcome.tier][float(f"{sum(outcome.seconds.values()):.3g}")] += 1
        for attempt in outcome.attempts:
            if attempt.usage.calls:
                use = self._models.of(attempt.tier, attempt.by)
                use.usage += attempt.usage
                use.results[attempt.result] += 1
            elif by_person:
                continue
            self._attempts += 1
            for code in attempt.codes:
                self._classes.of(code)[attempt.tier] += 1

    def figures(
        self,
        regeneration: Price | None = None,
        prompt_tokens: int | None = None,
        max_wrong: float | None = None,
    ) -> Json:
        """Return the report as JSON. It estimates a saving only if `prompt_tokens` is given."""
        counts, uses = self._counts, self._models.by_name
        for input in self.inputs:
            counts.add(input)
        totals = counts.totals
        # Leave out the second model's `confirm` check. It would be paid after a regeneration too.
        repairing = (use.usage for (part, _), use in uses.items() if part != Check.CONFIRM)
        spent = sum(repairing, Usage())
        results = sum((use.results for use in uses.values()), Counter[Result]())
        answers = results[Result.APPLIED] + results[Result.REFUSED] + results[Result.STILL_INVALID]
        by_model = int(totals["model_repairs"])
        saving = None
        if prompt_tokens is not None:
            saving = _saving(totals, spent, regeneration, prompt_tokens)
        return {
            "version": VERSION,
            "inputs": totals["inputs"],
            "damaged": self._damaged,
            "duplicates": self._duplicates,
            "accepted": {tier.value: counts.accepted[tier] for tier in Tier},
            "failed": dict(sorted(counts.reasons.items(), key=lambda each: (-each[1], each[0]))),
            "after_failing": {ending: counts.endings[ending] for ending in get_args(Ending)},
            "failures": _ranked("contracts", counts.failure_rows()),
            "audit": self._audits.figures(max_wrong),
            "rates": {
                "deterministic": _rate(counts.accepted[Tier.DETERMINISTIC], totals["invalid"]),
                "patch_acceptance": _rate(results[Result.APPLIED], answers),
                "revalidation_failure": _rate(results[Result.STILL_INVALID], answers),
                "escalation": _rate(totals["escalated"], totals["invalid"]),
                "fail_closed": _rate(counts.reasons.total(), totals["inputs"]),
            },
            "per_model_repair": {
                "repairs": by_model,
                "input_tokens": _per(spent.input_tokens, by_model),
                "output_tokens": _per(spent.output_tokens, by_model),
                "cost_usd": _per(spent.cost_usd, by_model),
            },
            "period_seconds": int(counts.periods.length.total_seconds()),
            "periods": list(counts.periods.rows()),
            "attempts": self._attempts,
            "attempts_by_class": _ranked("attempts", self._class_rows()),
            "models": _ranked("calls", self._model_rows()),
            "latency": list(self._latency_rows()),
            "agents": _ranked("runs", counts.agent_rows()),
            "paths": _ranked("contracts", counts.path_rows())[:TOP_PATHS],
            "saving_estimate": saving,
        }

    def _class_rows(self) -> Iterator[Json]:
        for (code,), tiers in self._classes.by_name.items():
            split = {tier.value: tiers[tier] for tier in _REPAIRING}
            yield {"class": code, "attempts": tiers.total(), **split}

    def _model_rows(self) -> Iterator[Json]:
        for (tier, model), use in self._models.by_name.items():
            yield {
                "model": model,
                "tier": tier,
                "calls": use.usage.calls,
                "input_tokens": use.usage.input_tokens,
                "output_tokens": use.usage.output_tokens,
                "cost_usd": use.usage.cost_usd,
                **{result.value: use.results[result] for result in Result},
            }

    def _latency_rows(self) -> Iterator[Json]:
        for tier in Tier:
            if times := self._latency.get(tier):
                ranks = {f"p{rank}_seconds": _percentile(times, rank) for rank in (50, 99)}
                yield {"tier": tier.value, "contracts": times.total(), **ranks}


def _cause_of(reason: str, code: str) -> str:
    """Return words such as: a name has several matches; only a person can settle it."""
    why = REASONS.get(reason, reason)
    if not code or code == reason:
        return why
    return f"{problem_in_words(code)}; {why}"


def problem_in_words(code: str) -> str:
    """Describe an issue code. An unknown code, as from a user's rule, gets spaces for its `_`."""
    return _PROBLEMS.get(code, code.replace("_", " "))


def _saving(totals: Counter[str], spent: Usage, price: Price | None, prompt_tokens: int) -> Json:
    """Compare regenerating each repaired contract once with everything that the gate spent."""
    tokens_in = totals["repairs"] * prompt_tokens + totals["input_bytes"] // BYTES_PER_TOKEN
    tokens_out = totals["contract_bytes"] // BYTES_PER_TOKEN
    cost = price.of(tokens_in, tokens_out) if price else None
    used = spent.input_tokens + spent.output_tokens
    return {
        "repaired": totals["repairs"],
        "regeneration_tokens": tokens_in + tokens_out,
        "spent_tokens": used,
        "saved_tokens": tokens_in + tokens_out - used,
        "regeneration_usd": cost,
        "spent_usd": spent.cost_usd,
        "saved_usd": None if cost is None or spent.cost_usd is None else cost - spent.cost_usd,
    }


def _percentile(times: Counter[float], percent: int) -> float:
    """Return the smallest time that at least `percent` percent of the times do not exceed."""
    rank = math.ceil(times.total() * percent / 100)
    for seconds in sorted(times):
        rank -= times[seconds]
        if rank <= 0:
            break
    return seconds


def _rate(count: int, of: int) -> dict[str, Json]:
    """Return a share together with its two counts. The rate is None if `of` is 0."""
    return {"count": int(count), "of": of, "rate": count / of if of else None}


def _per(total: float | None, count: int) -> float | None:
    return total / count if count and total is not None else None


def _ranked(key: str, rows: Iterable[Json]) -> list[Json]:
    """Sort rows by `key`, largest first. Ties do not depend on the order of the input."""
    return sorted(rows, key=lambda row: (-row[key], repr(row)))
