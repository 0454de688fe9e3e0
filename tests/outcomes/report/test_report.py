"""The expected figures here were worked out from the eight rows below, not by the code."""

import json
import re
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser

import pytest
from click.testing import CliRunner

from micropatch.cli.main import main
from micropatch.demo import CONTEXT, METRIC, ROUTE, analysis
from micropatch.outcomes.report.tally import MAX_GROUPS, OTHER, Groups
from micropatch.schemas.submission import Submission
from micropatch.streams.kafka.client.headers import submission_headers
from support.kafka_backend import flow_of, local_worker

MARKUP = "<script>alert(1)</script>[bold]\x1b[2J"


def attempt(tier, result, code, tokens=None, cost=0.0):
    by = {"deterministic": "enum_case", "micro_patch": "small", "reconsideration": "big"}[tier]
    usage = {"calls": 1, "input_tokens": tokens[0], "output_tokens": tokens[1]} if tokens else {}
    usage["cost_usd"] = cost
    return {"tier": tier, "by": by, "result": result, "codes": [code], "usage": usage}


def row(agent, tier, seconds, path=None, attempts=(), reason=None, escalated=None):
    repaired = attempts and not reason
    return {
        "version": 1,
        "id": "x",
        "type": "order",
        "status": "failed" if reason else "accepted",
        "tier": tier,
        "contract": None if reason else "c" * 398,  # 400 bytes with its quotes
        "reason": reason,
        "escalated": escalated,
        "issues": [{"code": "enum", "path": path, "message": ""}] if path else [],
        "known_keys": path.split("/") if MARKUP in (path or "") else None,
        "repairs": [{"tier": tier, "by": "", "patch": []}] if repaired else [],
        "attempts": attempts,
        "seconds": {"none": seconds},
        "input": {"raw": "r" * 800, "context": {"agent": agent, "prompt_version": 2}},
    }


CODE = attempt("deterministic", "applied", "enum")
SMALL = attempt("micro_patch", "applied", "enum", (100, 10), 0.001)
WRONG = attempt("micro_patch", "still_invalid", "type", (120, 10), 0.001)
DRIFT = attempt("reconsideration", "refused", "route", (1000, 200), 0.01)
BIG = attempt("reconsideration", "applied", "type", (980, 180), 0.01)
ROWS = [
    row("a", "none", 0.001),
    row("a", "none", 0.003),
    row("a", "deterministic", 0.01, "/lines/0/unit", [CODE]),
    row("a", "deterministic", 0.02, "/lines/3/unit", [CODE]),
    row("a", "micro_patch", 0.5, "/lines/1/unit", [SMALL]),
    row("b", "reconsideration", 4, "/total", [WRONG, BIG], escalated="why"),
    row("b", "reconsideration", 6, "/total", [DRIFT], "attempts_exhausted", "why"),
    row(MARKUP, "none", 0.002, "/" + MARKUP, [], "needs_clarification", "why"),
]
LINES = "".join(json.dumps(each) + "\n" for each in ROWS)


def report(*flags, input=LINES):
    return CliRunner().invoke(main, ["report", "-", *flags], input=input, catch_exceptions=False)


def picked(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def test_the_figures():
    result = report("--json", "--regeneration-price", "10,100", "--prompt-tokens", "1000")
    figures = json.loads(result.stdout)
    assert (result.exit_code, figures["inputs"]) == (0, 8)
    assert list(figures["accepted"].values()) == [2, 2, 1, 1]
    assert figures["failed"] == {"attempts_exhausted": 1, "needs_clarification": 1}
    assert {name: tuple(rate.values()) for name, rate in figures["rates"].items()} == {
        "deterministic": (2, 6, 1 / 3),
        "patch_acceptance": (2, 4, 0.5),
        "revalidation_failure": (1, 4, 0.25),
        "escalation": (3, 6, 0.5),
        "fail_closed": (2, 8, 0.25),
    }
    assert [tuple(each.values()) for each in figures["attempts_by_class"]] == [
        ("enum", 3, 2, 1, 0),
        ("type", 2, 0, 1, 1),
        ("route", 1, 0, 0, 1),
    ]
    assert tuple(figures["per_model_repair"].values()) == (2, 1100, 200, 0.011)
    assert picked(figures["models"], "model", "calls", "input_tokens", "cost_usd") == [
        ("big", 2, 1980, 0.02),
        ("small", 2, 220, 0.002),
    ]
    assert [tuple(each.values()) for each in figures["latency"]] == [
        ("none", 3, 0.002, 0.003),
        ("deterministic", 2, 0.01, 0.02),
        ("micro_patch", 1, 0.5, 0.5),
        ("reconsideration", 2, 4, 6),
    ]
    assert [
        (each["agent"], each["prompt_version"], each["repair"]["rate"], each["recovery"]["rate"])
        for each in figures["agents"]
    ] == [("a", "2", 0.2, 1), ("b", "2", 1, 0.5), (MARKUP, "2", 0, None)]
    assert picked(figures["paths"], "path", "contracts", "failed")[:2] == [
        ("/lines/*/unit", 3, 0),
        ("/total", 2, 1),
    ]
    # Four repaired contracts: 4 x (1,000 + 200) tokens in, and 4 x 100 out.
    assert tuple(figures["saving_estimate"].values()) == pytest.approx(
        (4, 5200, 2600, 2600, 0.088, 0.022, 0.066)
    )


def lines_of(rows):
    return "".join(json.dumps(each) + "\n" for each in rows)


def invalid(*paths, **more):
    issues = [{"code": "enum", "path": path, "message": ""} for path in paths]
    return row("a", "none", 0, reason="invalid") | {"issues": issues} | more


def test_failures_are_counted_by_code_and_path_with_no_attempt_made():
    rows = [invalid("/l/0/unit", "/l/1/unit"), invalid("/l/2/unit", "/a"), invalid(), ROWS[2]]
    figures = json.loads(report("--json", input=lines_of(rows)).stdout)
    assert picked(figures["failures"], "reason", "code", "path", "contracts") == [
        ("invalid", "enum", "/l/*/unit", 2),
        ("invalid", "enum", "/a", 1),
        ("invalid", None, "", 1),
    ]
    assert re.search(
        r"not one of those allowed; .+ /l/\*/unit +2 +66.7%", report(input=lines_of(rows)).stdout
    )


def test_a_bar_is_as_long_as_its_share():
    page = report("--html", input=lines_of([ROWS[0], *[invalid("/a")] * 3])).stdout
    widths = re.findall(r'<rect width="([\d.]+)%"', page)
    # Valid, failed; answered, dismissed, open; /a among the failures;
    # three rates; the agent; /a among all inputs.
    assert list(map(float, widths)) == [25, 75, 0, 0, 100, 100, 0, 0, 75, 75, 75]


def test_rates_over_time_do_not_depend_on_the_order():
    start = datetime(2026, 8, 3, tzinfo=UTC)
    rows = [
        (invalid("/a") if hour >= 24 * 9 + 18 else ROWS[2 * (hour % 2)])
        | {"time": (start + timedelta(hours=hour)).isoformat()}
        for hour in range(24 * 10)
    ]
    forth, back = (
        json.loads(report("--json", input=lines_of(r)).stdout) for r in (rows, rows[::-1])
    )
    assert forth["periods"] == back["periods"]
    assert (forth["period_seconds"], len(forth["periods"])) == (86_400, 10)
    last = forth["periods"][-1]
    assert (last["start"], last["inputs"]) == ("2026-08-12T00:00:00+00:00", 24)
    assert [last[key]["count"] for key in ("valid", "repaired", "failed")] == [9, 9, 6]


def test_any_time_or_none_can_be_reported():
    times = ["0001-01-01T00:00:00+09:00", "9999-12-31T23:59:00-09:00", None]
    for more in ([], [f"{year}-01-01T00:00:00Z" for year in range(1000, 9000, 100)]):
        rows = [ROWS[0] | {"time": time} for time in times + more]
        figures = json.loads(report("--json", input=lines_of([*rows, ROWS[0]])).stdout)
        assert sum(period["inputs"] for period in figures["periods"]) == 2 + len(more)


def test_an_unknown_price_is_never_zero():
    unpriced = row("a", "micro_patch", 1, "/a", [SMALL | {"usage": {"calls": 1, "cost_usd": None}}])
    figures = json.loads(
        report("--json", "--prompt-tokens", "0", input=LINES + json.dumps(unpriced)).stdout
    )
    assert figures["per_model_repair"]["cost_usd"] is None
    assert figures["saving_estimate"]["saved_usd"] is None


def test_a_damaged_line_is_named_and_the_rest_is_read():
    result = report("--json", input='{"cut\n' + LINES + '{"version": 2}\n')
    assert (result.exit_code, json.loads(result.stdout)["inputs"]) == (1, 8)
    assert "stdin:1:" in result.stderr
    assert "stdin:10: an outcome of format version 2" in result.stderr


def test_no_outcomes_is_a_report_of_nothing():
    assert report(input="").stdout.strip() == "0 inputs: 0 accepted, 0 failed closed"


def test_contract_text_stays_text_in_the_tables():
    shown = report("--prompt-tokens", "0").stdout
    assert "an estimate" in shown
    assert "</script>[bold]\\u001b[2J" in shown
    assert "\x1b" not in shown


def test_the_page_needs_nothing_else_and_shows_markup_as_text(tmp_path):
    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            seen.update([tag], dict(attributes))

        def handle_data(self, data):
            text.append(data)

    seen, text = set(), []
    assert report("--html", str(tmp_path / "r.html")).exit_code == 0
    assert (tmp_path / "r.html").read_text() == report("--html").stdout
    Page().feed(report("--html").stdout)
    assert "svg" in seen
    assert not seen & {"script", "src", "href"}
    assert "/<script>alert(1)</script>[bold]\\u001b[2J" in text


def test_the_page_is_never_written_over_the_outcomes(tmp_path):
    outcomes = tmp_path / "outcomes.jsonl"
    outcomes.write_text(LINES)
    assert report("--html", str(outcomes)).exit_code == 2
    assert outcomes.read_text() == LINES


def test_groups_stop_growing():
    groups = Groups(list)
    for number in range(MAX_GROUPS + 50):
        groups.of(str(number)).append(number)
    assert len(groups.by_name) == MAX_GROUPS + 1
    assert len(groups.of(OTHER)) == 50


def test_from_the_topics(topics):
    contracts = [
        analysis(),
        analysis(),
        analysis({ROUTE: "analytics"}),
        analysis({METRIC: "margin"}),
    ]
    submissions = [
        Submission(json.dumps(contract).encode(), str(n), None, CONTEXT | {"agent": "a"})
        for n, contract in enumerate(contracts)
    ]
    with local_worker(topics, flow_of(["analysis"])) as worker:
        topics.send(
            {"value": each.raw, "headers": submission_headers(each)} for each in submissions
        )
        worker.await_verdicts(len(submissions))
    call = ["report", "--broker", topics.address, "--prefix", topics.prefix, "--json"]
    figures = json.loads(CliRunner().invoke(main, call, catch_exceptions=False).stdout)
    assert list(figures["accepted"].values()) == [2, 1, 0, 0]
    assert figures["failed"] == {"needs_clarification": 1}
    assert picked(figures["agents"], "agent", "runs") == [("a", 4)]
    assert sum(period["inputs"] for period in figures["periods"]) == 4
    assert picked(figures["failures"], "code", "path") == [("ambiguous_identity", METRIC)]
