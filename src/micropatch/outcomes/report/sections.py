"""The figures as titled tables of text, which the terminal and the page both show."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...schemas.json.pointer import label
from ...schemas.json.values import Json

MAX_ROWS = 20
_UNITS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60}
_RATES = {
    "deterministic": ("Repaired by code alone", "invalid inputs"),
    "patch_acceptance": ("Patches accepted", "model answers"),
    "revalidation_failure": ("Patches that failed revalidation", "model answers"),
    "escalation": ("Escalated", "invalid inputs"),
    "fail_closed": ("Failed closed", "inputs"),
}


@dataclass(frozen=True, slots=True)
class Section:
    """The first `names` columns are text and the rest numbers.

    `bars` has a share from 0 to 1 for each row, and `charted` says of what. `failed` is the
    part of each bar that failed closed, on the same scale.
    """

    title: str
    note: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    bars: Sequence[float] = ()
    names: int = 1
    charted: str = ""
    failed: Sequence[float] = ()


def sections(figures: Json) -> list[Section]:
    makers = (
        *(_verdicts, _failures, _rates, _periods, _classes, _models),
        *(_per_repair, _latency, _agents, _paths, _saving),
    )
    return [section for make in makers if (section := make(figures)).rows]


def headline(figures: Json) -> str:
    damaged = f"; {figures['damaged']:,} damaged, and left out" if figures["damaged"] else ""
    accepted, failed = sum(figures["accepted"].values()), sum(figures["failed"].values())
    return f"{figures['inputs']:,} inputs: {accepted:,} accepted, {failed:,} failed closed{damaged}"


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}"


def _money(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{'-' * (value < 0)}${abs(value):,.{2 if abs(value) >= 1 else 6}f}"


def _share(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.1%}"


def _time(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:g} s"


def _shares(rows: Sequence[Json], key: str, whole: int) -> list[float]:
    return [row[key] / whole for row in rows]


def _length(seconds: int) -> str:
    unit, size = next(each for each in _UNITS.items() if seconds % each[1] == 0)
    return unit if seconds == size else f"{seconds // size:,} {unit}s"


def _top(rows: Sequence[Json]) -> tuple[Sequence[Json], str]:
    more = f" The top {MAX_ROWS} of {len(rows):,}; --json has all." if len(rows) > MAX_ROWS else ""
    return rows[:MAX_ROWS], more


def _verdicts(figures: Json) -> Section:
    counts = {
        "valid as it came" if tier == "none" else f"repaired: {tier}": count
        for tier, count in figures["accepted"].items()
        if count
    } | {f"failed: {reason}": count for reason, count in figures["failed"].items()}
    rows = [(name, _number(n), _share(n / figures["inputs"])) for name, n in counts.items()]
    bars = [count / figures["inputs"] for count in counts.values()]
    failed = [bar * name.startswith("failed") for name, bar in zip(counts, bars, strict=True)]
    columns = ("Verdict", "Inputs", "Share")
    return Section("Verdicts", "", columns, rows, bars, 1, "Share of all inputs", failed)


def _failures(figures: Json) -> Section:
    top, more = _top(figures["failures"])
    bars = _shares(top, "contracts", sum(figures["failed"].values()))
    rows = [
        (
            *(row[key] or "-" for key in ("type", "reason", "code")),
            *(label(row["path"]), _number(row["contracts"]), _share(bar)),
        )
        for row, bar in zip(top, bars, strict=True)
    ]
    note = "A contract counts once under each issue that it still had at the end." + more
    columns = ("Type", "Reason", "Code", "Path", "Contracts", "Share")
    return Section("Why contracts failed", note, columns, rows, bars, 4, "Share of failures", bars)


def _periods(figures: Json) -> Section:
    periods, seconds = figures["periods"], figures["period_seconds"]
    shown = len("2026-08-09" if seconds >= _UNITS["day"] else "2026-08-09 07:30")
    rows = [
        (
            *(row["start"][:shown].replace("T", " "), _number(row["inputs"])),
            *(_share(row[key]["rate"]) for key in ("valid", "repaired", "failed")),
        )
        for row in periods
    ]
    return Section(
        "Rates over time",
        f"A row for each {_length(seconds)} in which there were inputs.",
        ("From (UTC)", "Inputs", "Valid", "Repaired", "Failed closed"),
        rows,
        [1 - row["valid"]["rate"] for row in periods],
        charted="Share that was invalid",
        failed=[row["failed"]["rate"] for row in periods],
    )


def _rates(figures: Json) -> Section:
    known = {key: rate for key, rate in figures["rates"].items() if rate["of"]}
    rows = [
        (_RATES[key][0], f"{r['count']:,} of {r['of']:,} {_RATES[key][1]}", _share(r["rate"]))
        for key, r in known.items()
    ]
    bars = [rate["rate"] for rate in known.values()]
    failed = [rate["rate"] * (key == "fail_closed") for key, rate in known.items()]
    return Section("Rates", "", ("Measure", "Count", "Rate"), rows, bars, 2, "Rate", failed)


def _classes(figures: Json) -> Section:
    top, more = _top(figures["attempts_by_class"])
    keys = ("attempts", "deterministic", "micro_patch", "reconsideration")
    return Section(
        "Attempts by failure class",
        "An attempt counts once under each class that it took on." + more,
        ("Class", "Attempts", "Tier 1", "Tier 2", "Tier 3"),
        [(row["class"], *(_number(row[key]) for key in keys)) for row in top],
        [min(1, bar) for bar in _shares(top, "attempts", figures["attempts"])],
        charted="Share of all attempts",
    )


def _models(figures: Json) -> Section:
    top, more = _top(figures["models"])
    keys = ("calls", "input_tokens", "output_tokens")
    rows = [
        (row["model"], row["tier"], *(_number(row[key]) for key in keys), _money(row["cost_usd"]))
        for row in top
    ]
    columns = ("Model", "Tier", "Calls", "Tokens in", "Tokens out", "Cost")
    return Section("Models and cost", more.strip(), columns, rows, names=2)


def _per_repair(figures: Json) -> Section:
    per = figures["per_model_repair"]
    counts = (_number(per[key]) for key in ("repairs", "input_tokens", "output_tokens"))
    return Section(
        "Each model repair",
        "All that models consumed, failures too, over the contracts that they repaired.",
        ("Repairs", "Tokens in", "Tokens out", "Cost"),
        [(*counts, _money(per["cost_usd"]))] if per["repairs"] else [],
        names=0,
    )


def _latency(figures: Json) -> Section:
    rows = [
        (r["tier"], _number(r["contracts"]), _time(r["p50_seconds"]), _time(r["p99_seconds"]))
        for r in figures["latency"]
    ]
    note = "Working time, by the highest tier used. Waiting on a topic is not in it."
    return Section("Latency by tier", note, ("Tier", "Contracts", "p50", "p99"), rows)


def _agents(figures: Json) -> Section:
    top, more = _top(figures["agents"])
    rows = [
        (
            row["agent"] or "(not given)",
            row["prompt_version"] or "(not given)",
            _number(row["runs"]),
            *(_share(row[key]["rate"]) for key in ("invalid", "repair", "recovery")),
        )
        for row in top
    ]
    return Section(
        "Agents and prompt versions",
        "Repair: runs for which a model was asked. Recovery: those of them accepted." + more,
        ("Agent", "Prompt", "Runs", "Invalid", "Repair", "Recovery"),
        rows,
        [row["invalid"]["rate"] for row in top],
        names=2,
        charted="Share that was invalid",
    )


def _paths(figures: Json) -> Section:
    paths = figures["paths"]
    rows = [
        (row["type"] or "-", label(row["path"]), _number(row["contracts"]), _number(row["failed"]))
        for row in paths
    ]
    columns = ("Type", "Path", "Contracts", "Failed closed")
    bars, failed = (_shares(paths, key, figures["inputs"]) for key in ("contracts", "failed"))
    title = "Paths that fail most"
    return Section(title, "", columns, rows, bars, 2, "Share of all inputs", failed)


def _saving(figures: Json) -> Section:
    saving = figures["saving_estimate"]
    names = {
        "regeneration": "Regenerating each repaired contract once",
        "spent": "What the gate spent",
        "saved": "Saving",
    }
    rows = [
        (name, _number(saving[f"{key}_tokens"]), _money(saving[f"{key}_usd"]))
        for key, name in names.items()
    ]
    return Section(
        "Saving against regeneration (an estimate)",
        "At four bytes a token, with --prompt-tokens and --regeneration-price where given.",
        ("", "Tokens", "Cost"),
        rows if saving["repaired"] else [],
    )
