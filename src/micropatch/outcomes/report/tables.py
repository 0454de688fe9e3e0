"""The report for people. The terminal and the HTML page show the same tables, built here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import TypeAlias

from jinja2 import Environment, StrictUndefined
from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from ...display import count, plain
from ...schemas.json.pointer import label
from ...schemas.json.values import Json
from ...schemas.text.spelling import listing
from ..evaluation.bound import percent_down, percent_up
from .audits import BROKEN, SHOWN
from .inputs import EXPIRED
from .tally import REASONS, problem_in_words

MAX_ROWS = 20
_UNITS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60}
_ACCEPTED = {
    "none": "Valid as it came",
    "deterministic": "Repaired by code (tier 1)",
    "micro_patch": "Repaired by a micro-patch (tier 2)",
    "reconsideration": "Repaired by reconsideration (tier 3)",
}
_TIERS = {
    "none": "No repair",
    "deterministic": "Code (tier 1)",
    "micro_patch": "Micro-patch (tier 2)",
    "reconsideration": "Reconsideration (tier 3)",
}
_ENDINGS = {
    "answered": "Answered by a person",
    "redriven": "Accepted when run again",
    "dismissed": "Dismissed",
    "open": "Still open",
    "pending": "Resubmitted, with no verdict yet",
}
_RATES = {
    "deterministic": ("Repaired by code alone", "invalid inputs"),
    "patch_acceptance": ("Patches that passed the checks", "model answers"),
    "revalidation_failure": ("Patches that failed revalidation", "model answers"),
    "escalation": ("Escalated", "invalid inputs"),
    "fail_closed": ("Failed closed", "inputs"),
}


class Figure(str):
    """A cell that holds a number, and so is aligned to the right."""


@dataclass(frozen=True, slots=True)
class Bar:
    """A bar chart's cell, in HTML only. `failed` is the part of `length` that failed closed."""

    length: float
    failed: float = 0


Row: TypeAlias = Mapping[str, str | Bar]
"""A row's cells, by their column headings."""


@dataclass(frozen=True, slots=True)
class ReportTable:
    title: str
    rows: Sequence[Row]
    note: str = ""


def print_tables(figures: Json) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = 160
    console.print(Text(_headline(figures), style="bold"))
    for each in _tables(figures):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for heading, cell in each.rows[0].items():
            if isinstance(cell, str):
                side: JustifyMethod = "right" if isinstance(cell, Figure) else "left"
                table.add_column(heading, justify=side, overflow="fold")
        for row in each.rows:
            # Each cell is a Text, because rich would read markup in a str.
            table.add_row(*(Text(plain(cell)) for cell in row.values() if isinstance(cell, str)))
        console.print(Text(f"\n{each.title}", style="bold"), table)
        if each.note:
            console.print(Text(plain(each.note), style="dim"))
    if conclusion := limit_in_words(figures):
        console.print(Text(f"\n{plain(conclusion)}", style="bold"), soft_wrap=True)


def page(figures: Json) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["plain"] = plain
    environment.filters["kind"] = lambda cell: type(cell).__name__.lower()
    template = files(__package__).joinpath("page.html").read_text("utf-8")
    return environment.from_string(template).render(
        headline=_headline(figures), conclusion=limit_in_words(figures), tables=_tables(figures)
    )


def limit_in_words(figures: Json) -> str:
    """Say whether audits prove the error rate to be within `--max-wrong`. Empty if not given."""
    result = figures["audit"]["max_wrong"]
    if not result:
        return ""
    # Describe only the samples that decided the result, such as those that are over the limit.
    rows = [row for row in result["samples"] if row["state"] == result["state"]]
    sentences: list[str] = []
    for row in rows:
        sentences += _sample_against(f"{result['limit'] * 100:g}%", row), _period_in_words(row)
    if result["state"] != BROKEN:
        for row in figures["audit"]["by_draw"]:
            if row["state"] == BROKEN and row["only"]:
                sentences.append(f"One draw (only {row['only']}) is over the limit on its own.")
    return " ".join(filter(None, sentences))


def _period_in_words(sample: Json) -> str:
    """Say which time span the audit's sample covers. Empty if nothing was sampled."""
    if not sample["until"]:
        return ""
    since, until = ((sample[key] or "")[:16].replace("T", " ") for key in ("since", "until"))
    span = f"from {since} until {until} UTC" if since else f"until {until} UTC"
    if sample["several_periods"]:
        return f"The sample adds up draws for periods {span}; each weighs as much as its size."
    return f"The sample covers only what was accepted {span}."


def _sample_against(limit: str, row: Json) -> str:
    repairs = f"accepted repairs ({row['only']})" if row["only"] else "accepted repairs"
    if row["state"] == SHOWN:
        return f"Limit shown: at most {limit} of {repairs} are wrong, at 95% confidence."
    if row["state"] == BROKEN:
        return (
            f"Limit broken: at least {percent_down(row['lower_bound'])} of {repairs} are wrong, "
            f"at 95% confidence, and the limit is {limit}."
        )
    words = f"Not yet known whether at most {limit} of {repairs} are wrong."
    fewest, likely = row["more_marks"], row["more_marks_at_this_rate"]
    if fewest is not None:
        words += f" Showing it takes {count(fewest, 'more mark')}, if none of them is wrong."
    if likely is None:
        words += " At the present share of wrong marks, no number is enough."
    elif likely != fewest:
        words += f" At the present share of wrong marks, it takes about {likely:,}."
    if row["unmarked"]:
        words += f" Start with the {count(row['unmarked'], 'drawn repair')} that nobody marked."
    return words


def _headline(figures: Json) -> str:
    accepted, failed = sum(figures["accepted"].values()), sum(figures["failed"].values())
    words = f"{count(figures['inputs'], 'input')}: {accepted:,} accepted, {failed:,} failed closed"
    if figures["damaged"]:
        words += f"; {figures['damaged']:,} damaged, and left out"
    if figures["duplicates"]:
        words += f"; {count(figures['duplicates'], 'duplicate record')} left out"
    return words


def _tables(figures: Json) -> list[ReportTable]:
    tables = [
        _verdicts(figures),
        _endings(figures),
        _failures(figures),
        _audit(figures["audit"]),
        _periods(figures),
        _rates(figures),
        _classes(figures),
        _models(figures),
        _per_repair(figures["per_model_repair"]),
        _latency(figures),
        _agents(figures),
        _paths(figures),
        *([_saving(figures["saving_estimate"])] if figures["saving_estimate"] else []),
    ]
    return [table for table in tables if table.rows]


def _top(title: str, rows: Sequence[Row], note: str = "") -> ReportTable:
    if len(rows) > MAX_ROWS:
        note = f"{note} The top {MAX_ROWS} of {len(rows):,}; --json has all.".strip()
    return ReportTable(title, rows[:MAX_ROWS], note)


def _part(number: int, total: int, whole: str, failed: bool) -> Row:
    share = number / total
    bar = Bar(share, share if failed else 0)
    return {"Inputs": _number(number), "Share": _share(share), f"Share of {whole}": bar}


def _verdicts(figures: Json) -> ReportTable:
    counts = [(_ACCEPTED[tier], n, False) for tier, n in figures["accepted"].items() if n]
    counts += [(f"Failed: {REASONS[reason]}", n, True) for reason, n in figures["failed"].items()]
    rows = [
        {"Verdict": name, **_part(n, figures["inputs"], "all inputs", failed)}
        for name, n, failed in counts
    ]
    note = "Each input counts once, with the gate's first verdict on it."
    return ReportTable("Verdicts", rows, note)


def _endings(figures: Json) -> ReportTable:
    total = sum(figures["failed"].values())
    rows = [
        {"Now": _ENDINGS[ending], **_part(n, total, "failures", ending == "open")}
        for ending, n in figures["after_failing"].items()
        if n or (total and ending in ("answered", "dismissed", "open"))
    ]
    return ReportTable("What became of the failures", rows)


def _failures(figures: Json) -> ReportTable:
    total = sum(figures["failed"].values())
    rows = [
        {
            "Type": row["type"] or "-",
            "Cause": row["cause"],
            "Path": label(row["path"]),
            **_part(row["contracts"], total, "failures", failed=True),
        }
        for row in figures["failures"]
    ]
    note = "An input counts once under each issue that it still had at the end."
    return _top("Why contracts failed", rows, note)


def _audit(audit: Json) -> ReportTable:
    overall, unmarked, outside = audit["overall"], audit["unmarked"], audit["not_drawn"]
    samples = audit["by_draw"] or ([overall] if audit["drawn"] or outside["marked"] else [])
    named = [("Draw" if row["only"] else "All repairs", row) for row in samples]
    named += [(f"Type {row['type']}", row) for row in audit["by_type"][:MAX_ROWS]]
    named += [(f"By {row['author']}", row) for row in audit["by_author"][:MAX_ROWS]]
    rows = [
        {
            "Repairs": f"{name} (only {row['only']})" if row["only"] else name,
            "Drawn": _number(row["drawn"]),
            "Marked": _number(row["marked"]),
            "Wrong": _number(row["wrong"]),
            "Share": _share(row["share"]),
            "At most": Figure(percent_up(row["upper_bound"])),
            "Worst case": Figure(percent_up(row["upper_bound_if_unmarked_wrong"])),
        }
        for name, row in named
    ]
    note = (
        '"At most" is an exact upper bound at 95% confidence. '
        '"Worst case" is that bound if every unmarked repair is wrong.'
    )
    if overall and overall["drawn"]:
        note += f" {_period_in_words(overall)}"
    if unmarked:
        note += f" Drawn but not marked: {len(unmarked):,} ({listing(unmarked, 10)})."
    if audit["by_draw"]:
        note += " Draws with different filters are not added together."
    if outside["marked"]:
        note += f" Marked but never drawn, and so in no share: {outside['marked']:,}"
        note += f", of which {outside['wrong']:,} wrong."
    if max(len(audit["by_type"]), len(audit["by_author"])) > MAX_ROWS:
        note += f" The first {MAX_ROWS} types and authors; --json has all."
    return ReportTable("Audit of accepted repairs", rows, note)


def _periods(figures: Json) -> ReportTable:
    seconds = figures["period_seconds"]
    width = len("2026-08-09" if seconds >= _UNITS["day"] else "2026-08-09 07:30")
    rows: list[Row] = [
        {
            "From (UTC)": row["start"][:width].replace("T", " "),
            "Inputs": _number(row["inputs"]),
            "Valid": _share(row["valid"]["rate"]),
            "Repaired": _share(row["repaired"]["rate"]),
            "Failed closed": _share(row["failed"]["rate"]),
            "Share that was invalid": Bar(1 - row["valid"]["rate"], row["failed"]["rate"]),
        }
        for row in figures["periods"]
    ]
    unit, size = next(each for each in _UNITS.items() if seconds % each[1] == 0)
    length = unit if seconds == size else count(seconds // size, unit)
    note = f"A row for each {length} in which there were inputs."
    if expired := figures["failed"].get(EXPIRED):
        note += f" It leaves out {count(expired, 'input')} whose first record has expired."
    return ReportTable("Rates over time", rows, note)


def _rates(figures: Json) -> ReportTable:
    rows: list[Row] = [
        {
            "Measure": _RATES[key][0],
            "Count": f"{rate['count']:,} of {rate['of']:,} {_RATES[key][1]}",
            "Rate": _share(rate["rate"]),
            "": Bar(rate["rate"], rate["rate"] if key == "fail_closed" else 0),
        }
        for key, rate in figures["rates"].items()
        if rate["of"]
    ]
    note = "A repair that passed the checks can still be wrong; an audit measures that."
    return ReportTable("Rates", rows, note)


def _classes(figures: Json) -> ReportTable:
    rows = [
        {
            "Class": row["class"],
            "Meaning": problem_in_words(row["class"]),
            "Attempts": _number(row["attempts"]),
            "Tier 1": _number(row["deterministic"]),
            "Tier 2": _number(row["micro_patch"]),
            "Tier 3": _number(row["reconsideration"]),
            "Share of all attempts": Bar(min(1, row["attempts"] / figures["attempts"])),
        }
        for row in figures["attempts_by_class"]
    ]
    note = "An attempt counts once under each class that it took on."
    return _top("Attempts by failure class", rows, note)


def _models(figures: Json) -> ReportTable:
    rows = [
        {"Model": row["model"], "Tier": row["tier"], "Calls": _number(row["calls"]), **_cost(row)}
        for row in figures["models"]
    ]
    return _top("Models and cost", rows)


def _per_repair(per: Json) -> ReportTable:
    rows = [{"Repairs": _number(per["repairs"]), **_cost(per)}] if per["repairs"] else []
    note = "All that models consumed, failures included, divided by the contracts they repaired."
    return ReportTable("Each model repair", rows, note)


def _latency(figures: Json) -> ReportTable:
    rows = [
        {
            "Tier": _TIERS[row["tier"]],
            "Runs": _number(row["contracts"]),
            "p50": _time(row["p50_seconds"]),
            "p99": _time(row["p99_seconds"]),
        }
        for row in figures["latency"]
    ]
    note = "Working time, without waiting on a topic, by the highest tier. A redrive counts again."
    return ReportTable("Latency by tier", rows, note)


def _agents(figures: Json) -> ReportTable:
    rows = [
        {
            "Agent": row["agent"] or "(not given)",
            "Prompt": row["prompt_version"] or "(not given)",
            "Runs": _number(row["runs"]),
            "Invalid": _share(row["invalid"]["rate"]),
            "Repair": _share(row["repair"]["rate"]),
            "Recovery": _share(row["recovery"]["rate"]),
            "Share that was invalid": Bar(row["invalid"]["rate"]),
        }
        for row in figures["agents"]
    ]
    note = "Repair: runs for which a model was asked. Recovery: those of them accepted."
    return _top("Agents and prompt versions", rows, note)


def _paths(figures: Json) -> ReportTable:
    inputs = figures["inputs"]
    rows = [
        {
            "Type": row["type"] or "-",
            "Path": label(row["path"]),
            "Contracts": _number(row["contracts"]),
            "Failed closed": _number(row["failed"]),
            "Share of all inputs": Bar(row["contracts"] / inputs, row["failed"] / inputs),
        }
        for row in figures["paths"]
    ]
    return ReportTable("Paths that fail most", rows)


def _saving(saving: Json) -> ReportTable:
    names = {
        "regeneration": "Regenerating each repaired contract once",
        "spent": "What the gate spent",
        "saved": "Saving" if saving["saved_tokens"] >= 0 else "Saving (a loss, in tokens)",
    }
    rows = [
        {"": name, "Tokens": _number(saving[f"{key}_tokens"]), "Cost": _money(saving[f"{key}_usd"])}
        for key, name in names.items()
    ]
    note = "At four bytes a token, plus --prompt-tokens. People's answers save nothing."
    return ReportTable("Saving against regeneration (an estimate)", rows, note)


def _cost(usage: Json) -> dict[str, str]:
    return {
        "Tokens in": _number(usage["input_tokens"]),
        "Tokens out": _number(usage["output_tokens"]),
        "Cost": _money(usage["cost_usd"]),
    }


def _number(value: float) -> Figure:
    return Figure(f"{value:,.0f}")


def _money(value: float | None) -> Figure:
    if value is None:
        return Figure("unknown")
    return Figure(f"{'-' * (value < 0)}${abs(value):,.{2 if abs(value) >= 1 else 6}f}")


def _share(rate: float | None) -> Figure:
    return Figure("-" if rate is None else f"{rate:.1%}")


def _time(seconds: float) -> Figure:
    return Figure(f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:g} s")
