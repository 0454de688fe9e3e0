"""Outcomes in, one at a time; the report's figures out."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime

from ...schemas.issue import Issue
from ...schemas.json.pointer import parent, split
from ...schemas.json.values import Context, Json, show
from ...schemas.model import Price
from ...schemas.outcome import Outcome
from ...schemas.patch import Attempt, Check, Result, Tier, Usage
from ...schemas.private.mask import starred_keys
from .counters import Durations, Groups, Periods, rate

VERSION = 1
BYTES_PER_TOKEN = 4
TOP_PATHS = 20
_LIKE_A_FIELD = re.compile("[A-Za-z_]+[0-9]?")
_REPAIRING = (Tier.DETERMINISTIC, Tier.MICRO_PATCH, Tier.RECONSIDERATION)


@dataclass(slots=True)
class ModelUse:
    usage: Usage = field(default_factory=Usage)
    results: Counter[Result] = field(default_factory=Counter)


class Tally:
    def __init__(self) -> None:
        self.damaged = 0
        self._counts: Counter[str] = Counter()
        self._accepted: Counter[Tier] = Counter()
        self._reasons: Counter[str] = Counter()
        self._latency: defaultdict[Tier, Durations] = defaultdict(Durations)
        self._classes: Groups[Counter[Tier]] = Groups(Counter)
        self._models = Groups(ModelUse)
        self._agents: Groups[Counter[str]] = Groups(Counter)
        self._paths: Groups[Counter[str]] = Groups(Counter)
        self._failures: Groups[Counter[str]] = Groups(Counter)
        self._periods = Periods()

    def add_valid(self, context: Context, time: datetime | None) -> None:
        """A contract that passed as it came. On Kafka it has no receipt, and so no latency."""
        self._accepted[Tier.NONE] += 1
        self._counts["inputs"] += 1
        self._agent(context)["runs"] += 1
        if time:
            self._periods.add(time, "valid")

    def add(self, outcome: Outcome) -> None:
        if outcome.seconds:
            self._latency[outcome.tier].add(sum(outcome.seconds.values()))
        self.add_readings(outcome)
        if outcome.accepted and not outcome.repairs:
            self.add_valid(outcome.input.context, outcome.time)
            return
        paths = [_place(issue, outcome.known_keys) for issue in outcome.issues]
        asked = any(attempt.usage.calls for attempt in outcome.attempts)
        marks = {
            "runs": True,
            "invalid": True,
            "requested": asked,
            "recovered": asked and outcome.accepted,
        }
        self._agent(outcome.input.context).update(marks)
        self._counts.update(marks, inputs=1, escalated=outcome.escalated is not None)
        if outcome.reason is None:
            self._accepted[outcome.tier] += 1
            self._counts["input_bytes"] += len(outcome.input.raw or b"")
            self._counts["contract_bytes"] += len(outcome.text or b"")
        else:
            self._reasons[outcome.reason] += 1
            codes = (issue.code for issue in outcome.issues)
            for cause in set(zip(codes, paths, strict=True)) or [("", "")]:
                self._failures.of(outcome.type or "", outcome.reason, *cause)["contracts"] += 1
        if outcome.time:
            self._periods.add(outcome.time, "repaired" if outcome.accepted else "failed")
        for path in set(paths):
            self._paths.of(outcome.type or "", path).update(
                contracts=1, failed=not outcome.accepted
            )
        self._add_attempts(outcome.attempts)

    def add_readings(self, outcome: Outcome) -> None:
        for reading in outcome.readings:
            self._models.of(reading.check, reading.by).usage += reading.usage

    def _add_attempts(self, attempts: Iterable[Attempt]) -> None:
        for attempt in attempts:
            self._counts["attempts"] += 1
            for code in attempt.codes:
                self._classes.of(code)[attempt.tier] += 1
            if attempt.usage.calls:
                use = self._models.of(attempt.tier, attempt.by)
                use.usage += attempt.usage
                use.results[attempt.result] += 1

    def _agent(self, context: Context) -> Counter[str]:
        names = (context.get(key, "") for key in ("agent", "prompt_version"))
        return self._agents.of(*(name if isinstance(name, str) else show(name) for name in names))

    def figures(self, regeneration: Price | None = None, prompt_tokens: int = 0) -> Json:
        counts, uses = self._counts, self._models.by_name
        # Confirming is no cost of repair, and regeneration would not spare it.
        repairing = (use.usage for (part, _), use in uses.items() if part != Check.CONFIRM)
        spent = sum(repairing, Usage())
        results = sum((use.results for use in uses.values()), Counter[Result]())
        answers = results[Result.APPLIED] + results[Result.REFUSED] + results[Result.STILL_INVALID]
        by_model = counts["recovered"]
        return {
            "version": VERSION,
            "inputs": counts["inputs"],
            "damaged": self.damaged,
            "accepted": {tier.value: self._accepted[tier] for tier in Tier},
            "failed": {str(reason): count for reason, count in self._reasons.most_common()},
            "failures": _ranked("contracts", self._failure_rows()),
            "rates": {
                "deterministic": rate(self._accepted[Tier.DETERMINISTIC], counts["invalid"]),
                "patch_acceptance": rate(results[Result.APPLIED], answers),
                "revalidation_failure": rate(results[Result.STILL_INVALID], answers),
                "escalation": rate(counts["escalated"], counts["invalid"]),
                "fail_closed": rate(self._reasons.total(), counts["inputs"]),
            },
            "per_model_repair": {
                "repairs": by_model,
                "input_tokens": _per(spent.input_tokens, by_model),
                "output_tokens": _per(spent.output_tokens, by_model),
                "cost_usd": _per(spent.cost_usd, by_model),
            },
            "period_seconds": int(self._periods.length.total_seconds()),
            "periods": list(self._period_rows()),
            "attempts": counts["attempts"],
            "attempts_by_class": _ranked("attempts", self._class_rows()),
            "models": _ranked("calls", self._model_rows()),
            "latency": list(self._latency_rows()),
            "agents": _ranked("runs", self._agent_rows()),
            "paths": _ranked("contracts", self._path_rows())[:TOP_PATHS],
            "saving_estimate": self._saving(spent, regeneration, prompt_tokens),
        }

    def _failure_rows(self) -> Iterable[Json]:
        for (type, reason, code, path), counts in self._failures.by_name.items():
            names = {"type": type or None, "reason": reason, "code": code or None, "path": path}
            yield names | {"contracts": counts["contracts"]}

    def _period_rows(self) -> Iterable[Json]:
        for start, counts in self._periods:
            inputs = counts.total()
            rates = {name: rate(counts[name], inputs) for name in ("valid", "repaired", "failed")}
            yield {"start": start.isoformat(), "inputs": inputs, **rates}

    def _class_rows(self) -> Iterable[Json]:
        for (code,), tiers in self._classes.by_name.items():
            split = {tier.value: tiers[tier] for tier in _REPAIRING}
            yield {"class": code, "attempts": tiers.total(), **split}

    def _model_rows(self) -> Iterable[Json]:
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

    def _latency_rows(self) -> Iterable[Json]:
        for tier in Tier:
            if times := self._latency.get(tier):
                ranks = {f"p{rank}_seconds": times.percentile(rank) for rank in (50, 99)}
                yield {"tier": tier.value, "contracts": len(times), **ranks}

    def _agent_rows(self) -> Iterable[Json]:
        for (agent, version), counts in self._agents.by_name.items():
            yield {
                "agent": agent or None,
                "prompt_version": version or None,
                "runs": counts["runs"],
                "invalid": rate(counts["invalid"], counts["runs"]),
                "repair": rate(counts["requested"], counts["runs"]),
                "recovery": rate(counts["recovered"], counts["requested"]),
            }

    def _path_rows(self) -> Iterable[Json]:
        for (type, path), counts in self._paths.by_name.items():
            yield {
                "type": type or None,
                "path": path,
                "contracts": counts["contracts"],
                "failed": counts["failed"],
            }

    def _saving(self, spent: Usage, price: Price | None, prompt_tokens: int) -> Json:
        """One regeneration of each repaired contract, against all that the gate spent."""
        repaired = sum(self._accepted[tier] for tier in _REPAIRING)
        tokens_in = repaired * prompt_tokens + self._counts["input_bytes"] // BYTES_PER_TOKEN
        tokens_out = self._counts["contract_bytes"] // BYTES_PER_TOKEN
        cost = price.of(tokens_in, tokens_out) if price else None
        used = spent.input_tokens + spent.output_tokens
        return {
            "repaired": repaired,
            "regeneration_tokens": tokens_in + tokens_out,
            "spent_tokens": used,
            "saved_tokens": tokens_in + tokens_out - used,
            "regeneration_usd": cost,
            "spent_usd": spent.cost_usd,
            "saved_usd": None if cost is None or spent.cost_usd is None else cost - spent.cost_usd,
        }


def _place(issue: Issue, known_keys: Collection[str] | None) -> str:
    """The issue's path with `*` for each key that may be data.

    An outcome of 0.1.0 does not say which keys the schema names, so we go by how they look.
    """
    if known_keys is None:
        keys = split(parent(issue.path) if issue.unknown_key else issue.path)
        known_keys = list(filter(_LIKE_A_FIELD.fullmatch, keys))
    return starred_keys(issue.path, known_keys)


def _per(total: float | None, count: int) -> float | None:
    return total / count if count and total is not None else None


def _ranked(key: str, rows: Iterable[Json]) -> list[Json]:
    """Most first, and ties in an order that does not depend on the order of the input."""
    return sorted(rows, key=lambda row: (-row[key], repr(row)))
