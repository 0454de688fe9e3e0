"""The share of accepted repairs that are wrong, estimated from the marks of audits.

A share is only meaningful for a uniform sample, so three things need care.

Draws with different filters are never pooled. Suppose that someone draws 100 repairs of all types,
and then 100 more of one troublesome type. Together they would overstate the overall share. So the
overall figure uses only the first draw, while the figure for that type uses both.

A draw says nothing about the repairs that came after it, so each figure states its period. When
someone later draws from everything again, the new draw replaces the old one; see `set_aside`.

People may skip the records that are hard to judge, so the marked ones need not be typical. The
limit of `--max-wrong` therefore counts as proven ("shown") only if it holds with every unmarked
record taken as wrong, and as broken only if it fails with every unmarked record taken as right.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from ...schemas.json.values import Json
from ...schemas.review import AuditEntry, Drawn, Mark
from ..evaluation.bound import RISK, Wrong, fewest_more, likely_more

SHOWN, BROKEN, NOT_KNOWN = "shown", "broken", "not_known"


class Population(NamedTuple):
    """The repairs that a sample represents. `periods` is true if it covers only some time spans."""

    types: tuple[str, ...] = ()
    tiers: tuple[str, ...] = ()
    periods: bool = False

    def __str__(self) -> str:
        parts = [f"type {' or '.join(self.types)}"] if self.types else []
        parts += [f"tier {' or '.join(self.tiers)}"] if self.tiers else []
        parts += ["chosen periods"] if self.periods else []
        return ", ".join(parts)


EVERYTHING = Population()
Samples = Mapping[Population, list[Drawn]]


def set_aside(drawn: Drawn) -> Drawn:
    """Return the audit entry that retires a sampled repair when a newer sample replaces its own.

    The entry is a copy whose `until` is the time of the old draw. So the repair and its mark now
    count only for the period before that time.
    """
    return replace(drawn, filters=replace(drawn.filters, until=drawn.time))


def current(entries: Collection[Drawn]) -> list[Drawn]:
    """Return the sampled repairs, without the entries that a newer sample has replaced."""
    stored = set(entries)
    return [each for each in entries if each.filters.by_time or set_aside(each) not in stored]


class Audits:
    """Collects sampled repairs and auditors' marks in any order, and computes their figures."""

    def __init__(self) -> None:
        self._drawn: set[Drawn] = set()
        self._marks: dict[str, Mark] = {}

    def add(self, entry: AuditEntry) -> None:
        if isinstance(entry, Drawn):
            self._drawn.add(entry)
        elif entry.replaces(self._marks.get(entry.of)):
            self._marks[entry.of] = entry

    def figures(self, limit: float | None) -> Json:
        members = self._with_populations()
        samples = _samples(members)
        by_type, by_author = defaultdict(list), defaultdict(list)
        for drawn, population in members:
            # Within one type, a draw that was filtered by type is as uniform as any other.
            by_type[drawn.type or ""].append((drawn, population._replace(types=())))
            for author in drawn.authors:
                by_author[author].append((drawn, population))

        def rows_by(name: str, groups: Mapping[str, list[tuple[Drawn, Population]]]) -> Json:
            return [
                {name: group, **row}
                for group in sorted(groups)
                for row in self._rows(_widest(_samples(groups[group])), limit)
            ]

        ids = {drawn.of: drawn.id for drawn in self._drawn}
        outside = [mark for key, mark in self._marks.items() if key not in ids]
        widest = _widest(samples) or {EVERYTHING: []}
        # Testing several samples gives several chances of a false alarm, so they share the risk.
        judged = self._rows(widest, limit, RISK / len(widest))
        return {
            "drawn": len(ids),
            "marked": len(ids.keys() & self._marks.keys()),
            "unmarked": sorted(id for key, id in ids.items() if key not in self._marks),
            "not_drawn": {"marked": len(outside), "wrong": sum(not m.right for m in outside)},
            "overall": judged[0] if len(judged) == 1 else None,
            "by_draw": self._rows(samples, limit) if len(samples) > 1 else [],
            "by_type": rows_by("type", by_type),
            "by_author": rows_by("author", by_author),
            "max_wrong": limit and self._limit_result(limit, judged, samples),
        }

    def _limit_result(self, limit: float, judged: list[Json], samples: Samples) -> Json:
        """Decide whether the error rate is within `--max-wrong`, over it, or not yet known.

        Drawing a new sample must not silence an alarm. So while the present sample is inconclusive,
        an earlier period that was over the limit still counts.
        """
        if _state(judged) == NOT_KNOWN:
            past = (population._replace(periods=True) for population in _widest(samples))
            earlier = {each: samples[each] for each in past if each in samples}
            judged = judged + [row for row in self._rows(earlier, limit) if row["state"] == BROKEN]
        return {"limit": limit, "state": _state(judged), "samples": judged}

    def _with_populations(self) -> list[tuple[Drawn, Population]]:
        """Pair each drawn repair with the population that its sample represents.

        A daily audit with `--since 1d` covers new traffic each time, so those draws add up to one
        sample. But if a draw with no time filter already covers that day, adding the daily draw
        would give the day too much weight. The daily draw is then reported separately.
        """
        members = [
            (each, Population(each.filters.types, each.filters.tiers))
            for each in current(self._drawn)
        ]
        covered_until: dict[Population, datetime] = {}
        for drawn, population in members:
            if not drawn.filters.by_time:
                covered_until[population] = max(
                    drawn.time, covered_until.get(population, drawn.time)
                )

        def looks_again(drawn: Drawn, population: Population) -> bool:
            until = covered_until.get(population)
            accepted = drawn.accepted_at
            return bool(drawn.filters.by_time and until and accepted and accepted <= until)

        return [(drawn, p._replace(periods=looks_again(drawn, p))) for drawn, p in members]

    def _rows(self, samples: Samples, limit: float | None, risk: float = RISK) -> list[Json]:
        rows = []
        for population, drawn in sorted(samples.items()):
            keys = {each.of for each in drawn}
            marks = [self._marks[key] for key in keys if key in self._marks]
            result = Wrong(sum(not mark.right for mark in marks), len(marks))
            unmarked = len(keys) - len(marks)
            row = {
                "only": str(population) or None,
                **_period(drawn),
                "drawn": len(keys),
                "marked": result.of,
                "unmarked": unmarked,
                "wrong": result.count,
                "share": result.count / result.of if result.of else None,
                "upper_bound": result.upper_bound(),
                "upper_bound_if_unmarked_wrong": _worst(result, unmarked).upper_bound(),
            }
            rows.append(row | (_against(limit, result, unmarked, risk) if limit else {}))
        return rows


def _samples(members: Iterable[tuple[Drawn, Population]]) -> Samples:
    samples = defaultdict(list)
    for drawn, population in members:
        samples[population].append(drawn)
    return samples


def _period(sample: Collection[Drawn]) -> dict[str, Json]:
    """The time span that a sample was drawn from. `since` is None if it had no start."""
    starts = {each.filters.since for each in sample}
    ends = [min(each.filters.until or each.time, each.time) for each in sample]
    since = None if None in starts else min(filter(None, starts), default=None)
    return {
        "since": since and since.astimezone(UTC).isoformat(),
        "until": max(ends).astimezone(UTC).isoformat() if ends else None,
        "several_periods": len(starts) > 1,
    }


def _widest(samples: Samples) -> Samples:
    """Return only the unfiltered sample if there is one, and otherwise all of them."""
    return {EVERYTHING: samples[EVERYTHING]} if EVERYTHING in samples else samples


def _worst(result: Wrong, unmarked: int) -> Wrong:
    return Wrong(result.count + unmarked, result.of + unmarked)


def _against(limit: float, result: Wrong, unmarked: int, risk: float) -> dict[str, Json]:
    """Test one sample against `--max-wrong`. If unclear, say how many more marks are needed."""
    best = Wrong(result.count, result.of + unmarked)
    state, fewest, likely = NOT_KNOWN, None, None
    if _worst(result, unmarked).shows(limit, risk):
        state = SHOWN
    elif best.exceeds(limit, risk):
        state = BROKEN
    else:
        fewest = fewest_more(result, limit, risk, unmarked)
        likely = likely_more(result, limit, risk) if result.count else fewest
    return {
        "state": state,
        "lower_bound": best.lower_bound(risk),
        "more_marks": fewest,
        "more_marks_at_this_rate": likely if likely is None else max(likely, fewest or 0),
    }


def _state(rows: Iterable[Json]) -> str:
    states = {row["state"] for row in rows}
    return next(state for state in (BROKEN, NOT_KNOWN, SHOWN) if state in states)
