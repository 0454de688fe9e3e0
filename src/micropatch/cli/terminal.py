"""Outcomes for people. A contract's text is never allowed to control the terminal."""

import re
from collections.abc import Iterator, Sequence

import click

from ..router.private import NO_MASK, mask_of
from ..schemas.issue import Issue
from ..schemas.json.pointer import label
from ..schemas.json.values import show
from ..schemas.outcome import Outcome
from ..schemas.patch import Repair, Usage
from ..schemas.private.mask import Mask
from ..schemas.resubmission import is_answer

# Control characters, line separators, the marks that reorder text, and lone surrogates.
_CONTROL = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def plain(text: str) -> str:
    """One line of text, with each control character written as its JSON escape."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def plain_json(text: str) -> str:
    """The same JSON value, on one line and with no control character."""
    # JSON allows these three raw only between its tokens, where an escape would be an error.
    return plain(re.sub("[\t\r\n]", " ", text))


def describe(outcome: Outcome, *, contract: bool = True) -> str:
    if outcome.accepted:
        verdict = click.style("accepted", fg="green", bold=True)
        how = "as it came" if not outcome.repairs else f"after a {outcome.tier} repair"
        how = "after a person's answer" if any(map(is_answer, outcome.repairs)) else how
    else:
        verdict = click.style("failed closed", fg="red", bold=True)
        how = f"as {outcome.reason}"
    mask = mask_of(outcome) if outcome.accepted else NO_MASK  # only then is any of it shown
    lines = list(_details(outcome, mask))
    if contract and outcome.accepted and outcome.repairs:
        lines.append(f"contract  {show(mask.contract, 2000)}")
    return "\n".join([f"{plain(outcome.id)}: {verdict} {how}", *(f"  {plain(x)}" for x in lines)])


def _details(outcome: Outcome, mask: Mask) -> Iterator[str]:
    for issue in outcome.issues:
        yield from issue_lines(issue, settled=outcome.accepted)
    for attempt in outcome.attempts:
        if attempt.faults and attempt.faults != outcome.issues:
            yield f"refused   {attempt.faults[0].message}  [{attempt.by}]"
    if outcome.accepted:
        for repair in outcome.repairs:
            yield from _repair_lines(repair, mask)
    elif outcome.detail and not _says_the_same(outcome.detail, outcome.issues):
        yield f"why       {outcome.detail}"
    if outcome.usage.calls:
        yield f"usage     {usage_line(outcome.usage)}"
    for each in outcome.readings:
        yield f"of which  {usage_line(each.usage)}  [{each.by}, {each.check}]"


def _says_the_same(detail: str, issues: Sequence[Issue]) -> bool:
    return any(detail in (i.message, f"{label(i.path)}: {i.message}") for i in issues)


def issue_lines(issue: Issue, *, settled: bool = False) -> Iterator[str]:
    yield f"issue     {label(issue.path)}: {issue.message}"
    if issue.question and not settled:
        yield f"question  {issue.question}"
        if issue.candidates:
            yield f"one of    {', '.join(show(value) for value in issue.candidates)}"


def _repair_lines(repair: Repair, mask: Mask) -> Iterator[str]:
    if repair.notes:
        yield f"repair    {', '.join(repair.notes)}  [{repair.by}]"
    for operation in map(mask.operation, repair.patch):
        value = f" = {show(operation['value'], 160)}" if "value" in operation else ""
        yield f"repair    {operation['op']} {label(operation['path'])}{value}  [{repair.by}]"


def usage_line(usage: Usage) -> str:
    cost = "price unknown" if usage.cost_usd is None else f"${usage.cost_usd:.6f}"
    tokens = f"{usage.input_tokens} tokens in, {usage.output_tokens} out"
    return f"{usage.calls} call{'s' * (usage.calls != 1)}, {tokens}, {cost}"
