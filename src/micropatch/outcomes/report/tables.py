"""The report for people. The terminal and the HTML page show the same sections, built here."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ...display import count, plain
from ...schemas.json.pointer import label
from ...schemas.json.values import Json
from ...schemas.text.spelling import listing
from ..evaluation.bound import percent_down, percent_up
from .audits import BROKEN, SHOWN
from .causes import REASONS
from .inputs import EXPIRED

MAX_ROWS = 20
_UNITS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60}
_ACCEPTED = {
    "none": "Valid as it came",
    "deterministic": "Repaired by code (tier 1)",
    "micro_patch": "Repaired by a micro-patch (tier 2)",
    "reconsideration": "Repaired by reconsideration (tier 3)",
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


@dataclass(frozen=True, slots=True)
class ReportTable:
    """A titled table. The first `text_columns` columns hold text, and the others hold numbers.

    The page draws a bar beside each row. `bars` has their lengths, from 0 to 1, and `bar_heading`
    says what they measure. `failed` has the part of each bar to colour as failed closed.
    """

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1
    bar_heading: str = ""
    bars: Sequence[float] = ()
    failed: Sequence[float] = ()


def print_tables(figures: Json) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = 160
    console.print(Text(_headline(figures), style="bold"))
    for section in _sections(figures):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for index, column in enumerate(section.columns):
            is_text = index < section.text_columns
            table.add_column(column, justify="left" if is_text else "right", overflow="fold")
        for row in section.rows:
            table.add_row(*(Text(plain(cell)) for cell in row))  # in a str, rich would read markup
        console.print(Text(f"\n{section.title}", style="bold"), table)
        if section.note:
            console.print(Text(plain(section.note), style="dim"))
    if conclusion := limit_in_words(figures):
        console.print(Text(f"\n{plain(conclusion)}", style="bold"), soft_wrap=True)


def page(figures: Json) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["plain"] = plain
    template = files(__package__).joinpath("page.html").read_text("utf-8")
    return environment.from_string(template).render(
        headline=_headline(figures), conclusion=limit_in_words(figures), sections=_sections(figures)
    )


def limit_in_words(figures: Json) -> str:
    """Say whether the marks show the limit of `--max-wrong`. Empty if no limit was given."""
    result = figures["audit"]["max_wrong"]
    if not result:
        return ""
    # Where one sample breaks the limit, the samples that keep it would only distract.
    rows = [row for row in result["samples"] if row["state"] == result["state"]]
    return " ".join(_sample_against(f"{result['limit'] * 100:g}%", row) for row in rows)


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


def _sections(figures: Json) -> list[ReportTable]:
    sections = [
        _verdicts(figures),
        _endings(figures),
        _failures(figures),
        *_audit(figures["audit"]),
        _periods(figures),
        _rates(figures),
        _classes(figures),
        _models(figures),
        _per_repair(figures),
        _latency(figures),
        _agents(figures),
        _paths(figures),
        *([_saving(figures["saving_estimate"])] if figures["saving_estimate"] else []),
    ]
    return [section for section in sections if section.rows]


def _verdicts(figures: Json) -> ReportTable:
    accepted = {_ACCEPTED[tier]: n for tier, n in figures["accepted"].items() if n}
    failed = {f"Failed: {REASONS[reason]}": n for reason, n in figures["failed"].items()}
    shares = {name: n / figures["inputs"] for name, n in (accepted | failed).items()}
    return ReportTable(
        "Verdicts",
        ("Verdict", "Inputs", "Share"),
        [(name, _number(n), _share(shares[name])) for name, n in (accepted | failed).items()],
        "Each input counts once, with the gate's first verdict on it.",
        bar_heading="Share of all inputs",
        bars=list(shares.values()),
        failed=[share if name in failed else 0 for name, share in shares.items()],
    )


def _endings(figures: Json) -> ReportTable:
    endings, total = figures["after_failing"], sum(figures["failed"].values())
    always = ("answered", "dismissed", "open") if total else ()
    shown = {key: n for key, n in endings.items() if n or key in always}
    return ReportTable(
        "What became of the failures",
        ("Now", "Inputs", "Share"),
        [(_ENDINGS[key], _number(n), _share(n / total)) for key, n in shown.items()],
        bar_heading="Share of failures",
        bars=[n / total for n in shown.values()],
        failed=[n / total if key == "open" else 0 for key, n in shown.items()],
    )


def _failures(figures: Json) -> ReportTable:
    top, more = _top(figures["failures"])
    bars = [row["contracts"] / sum(figures["failed"].values()) for row in top]
    rows = [
        (row["type"] or "-", row["cause"], label(row["path"]), _number(row["contracts"]), _share(n))
        for row, n in zip(top, bars, strict=True)
    ]
    return ReportTable(
        "Why contracts failed",
        ("Type", "Cause", "Path", "Contracts", "Share"),
        rows,
        "A contract counts once under each issue that it still had at the end." + more,
        text_columns=3,
        bar_heading="Share of failures",
        bars=bars,
        failed=bars,
    )


def _audit(audit: Json) -> list[ReportTable]:
    overall, outside = audit["overall"], audit["not_drawn"]
    if not audit["drawn"] and not outside["marked"]:
        return []
    named = [("All repairs", overall)] if overall and not overall["only"] else []
    named += [("Draw", row) for row in audit["by_draw"] or [overall] if row["only"]]
    named += [(f"Type {row['type']}", row) for row in audit["by_type"][:MAX_ROWS]]
    named += [(f"By {row['author']}", row) for row in audit["by_author"][:MAX_ROWS]]
    columns = ["Repairs", "Drawn", "Marked", "Wrong", "Share", "At most"]
    bounds = ["upper_bound"]
    notes = ['"At most" is an exact upper bound at 95% confidence.']
    if unmarked := audit["unmarked"]:
        columns.append("Worst case")
        bounds.append("upper_bound_if_unmarked_wrong")
        notes.append('"Worst case" is that bound if every unmarked repair is wrong.')
        notes.append(f"Drawn but not marked: {len(unmarked):,} ({listing(unmarked, 10)}).")
    if audit["by_draw"]:
        notes.append("Draws with different filters are not added together.")
    if outside["marked"]:
        notes.append(
            f"Marked but never drawn, and so in no share: {outside['marked']:,}, "
            f"of which {outside['wrong']:,} wrong."
        )
    if max(len(audit["by_type"]), len(audit["by_author"])) > MAX_ROWS:
        notes.append(f"The first {MAX_ROWS} types and authors; --json has all.")
    rows = [
        (
            f"{name} (only {row['only']})" if row["only"] else name,
            *(_number(row[key]) for key in ("drawn", "marked", "wrong")),
            _share(row["share"]),
            *(percent_up(row[key]) for key in bounds),
        )
        for name, row in named
    ]
    return [ReportTable("Audit of accepted repairs", columns, rows, " ".join(notes))]


def _periods(figures: Json) -> ReportTable:
    periods, seconds = figures["periods"], figures["period_seconds"]
    width = len("2026-08-09" if seconds >= _UNITS["day"] else "2026-08-09 07:30")
    unit, size = next(each for each in _UNITS.items() if seconds % each[1] == 0)
    length = unit if seconds == size else count(seconds // size, unit)
    note = f"A row for each {length} in which there were inputs."
    if expired := figures["failed"].get(EXPIRED):
        note += f" It leaves out {count(expired, 'input')} whose first record has expired."
    rows = [
        (
            row["start"][:width].replace("T", " "),
            _number(row["inputs"]),
            *(_share(row[key]["rate"]) for key in ("valid", "repaired", "failed")),
        )
        for row in periods
    ]
    return ReportTable(
        "Rates over time",
        ("From (UTC)", "Inputs", "Valid", "Repaired", "Failed closed"),
        rows,
        note,
        bar_heading="Share that was invalid",
        bars=[1 - row["valid"]["rate"] for row in periods],
        failed=[row["failed"]["rate"] for row in periods],
    )


def _rates(figures: Json) -> ReportTable:
    known = {key: rate for key, rate in figures["rates"].items() if rate["of"]}
    rows = [
        (_RATES[key][0], f"{r['count']:,} of {r['of']:,} {_RATES[key][1]}", _share(r["rate"]))
        for key, r in known.items()
    ]
    return ReportTable(
        "Rates",
        ("Measure", "Count", "Rate"),
        rows,
        "A repair that passed the checks can still be wrong; an audit measures that.",
        text_columns=2,
        bar_heading="Rate",
        bars=[rate["rate"] for rate in known.values()],
        failed=[rate["rate"] if key == "fail_closed" else 0 for key, rate in known.items()],
    )


def _classes(figures: Json) -> ReportTable:
    top, more = _top(figures["attempts_by_class"])
    keys = ("attempts", "deterministic", "micro_patch", "reconsideration")
    return ReportTable(
        "Attempts by failure class",
        ("Class", "Attempts", "Tier 1", "Tier 2", "Tier 3"),
        [(row["class"], *(_number(row[key]) for key in keys)) for row in top],
        "An attempt counts once under each class that it took on." + more,
        bar_heading="Share of all attempts",
        bars=[min(1, row["attempts"] / figures["attempts"]) for row in top],
    )


def _models(figures: Json) -> ReportTable:
    top, more = _top(figures["models"])
    keys = ("calls", "input_tokens", "output_tokens")
    rows = [
        (row["model"], row["tier"], *(_number(row[key]) for key in keys), _money(row["cost_usd"]))
        for row in top
    ]
    columns = ("Model", "Tier", "Calls", "Tokens in", "Tokens out", "Cost")
    return ReportTable("Models and cost", columns, rows, more.strip(), text_columns=2)


def _per_repair(figures: Json) -> ReportTable:
    per = figures["per_model_repair"]
    counts = (_number(per[key]) for key in ("repairs", "input_tokens", "output_tokens"))
    return ReportTable(
        "Each model repair",
        ("Repairs", "Tokens in", "Tokens out", "Cost"),
        [(*counts, _money(per["cost_usd"]))] if per["repairs"] else [],
        "All that models consumed, failures included, divided by the contracts that they repaired.",
        text_columns=0,
    )


def _latency(figures: Json) -> ReportTable:
    rows = [
        (r["tier"], _number(r["contracts"]), _time(r["p50_seconds"]), _time(r["p99_seconds"]))
        for r in figures["latency"]
    ]
    note = "Working time, by the highest tier used. Waiting on a topic is not included."
    return ReportTable("Latency by tier", ("Tier", "Contracts", "p50", "p99"), rows, note)


def _agents(figures: Json) -> ReportTable:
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
    return ReportTable(
        "Agents and prompt versions",
        ("Agent", "Prompt", "Runs", "Invalid", "Repair", "Recovery"),
        rows,
        "Repair: runs for which a model was asked. Recovery: those of them accepted." + more,
        text_columns=2,
        bar_heading="Share that was invalid",
        bars=[row["invalid"]["rate"] for row in top],
    )


def _paths(figures: Json) -> ReportTable:
    paths = figures["paths"]
    rows = [
        (row["type"] or "-", label(row["path"]), _number(row["contracts"]), _number(row["failed"]))
        for row in paths
    ]
    return ReportTable(
        "Paths that fail most",
        ("Type", "Path", "Contracts", "Failed closed"),
        rows,
        text_columns=2,
        bar_heading="Share of all inputs",
        bars=[row["contracts"] / figures["inputs"] for row in paths],
        failed=[row["failed"] / figures["inputs"] for row in paths],
    )


def _saving(saving: Json) -> ReportTable:
    names = {
        "regeneration": "Regenerating each repaired contract once",
        "spent": "What the gate spent",
        "saved": "Saving" if saving["saved_tokens"] >= 0 else "Saving (a loss, in tokens)",
    }
    rows = [
        (name, _number(saving[f"{key}_tokens"]), _money(saving[f"{key}_usd"]))
        for key, name in names.items()
    ]
    return ReportTable(
        "Saving against regeneration (an estimate)",
        ("", "Tokens", "Cost"),
        rows,
        "At four bytes a token, plus --prompt-tokens. People's answers save nothing.",
    )


def _top(rows: Sequence[Json]) -> tuple[Sequence[Json], str]:
    """Return the rows that fit in a table, and a sentence for its note if some do not."""
    more = f" The top {MAX_ROWS} of {len(rows):,}; --json has all." if len(rows) > MAX_ROWS else ""
    return rows[:MAX_ROWS], more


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
