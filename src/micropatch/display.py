"""Text for people to read, shared by the commands, the reports and the review page.

A contract can hold anything, including escape sequences that would control a terminal. So every
text that came from a user or a model goes through `plain` before it is printed.
"""

import re
from collections.abc import Iterator, Sequence

import click

from .router.private import NO_MASK, mask_of
from .schemas.issue import Issue
from .schemas.json.pointer import label
from .schemas.json.values import show
from .schemas.outcome import Outcome
from .schemas.patch import Repair, Usage
from .schemas.private.mask import Mask
from .schemas.submission import is_answer

# Control characters, line separators, text-direction marks, and lone surrogates.
_CONTROL = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def plain(text: str) -> str:
    """Make a text safe to print on one line, by escaping each control character as JSON does."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def plain_json(text: str) -> str:
    """Make JSON text safe to print on one line, without changing the value that it holds."""
    # In JSON, a raw tab or line break can only be whitespace, so it must not become an escape.
    return plain(re.sub("[\t\r\n]", " ", text))


def count(number: int, noun: str) -> str:
    """A number with its noun, such as "1 failure" or "1,200 failures"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def describe(outcome: Outcome, *, contract: bool = True) -> str:
    """An outcome as a terminal shows it: the verdict, then a line for each issue and repair."""
    if outcome.accepted:
        verdict = click.style("accepted", fg="green", bold=True)
        how = "as it came" if not outcome.repairs else f"after a {outcome.tier} repair"
        how = "after a person's answer" if any(map(is_answer, outcome.repairs)) else how
    else:
        verdict = click.style("failed closed", fg="red", bold=True)
        how = f"as {outcome.reason}"
    # A failed outcome's contract is not printed, so there is nothing to mask.
    mask = mask_of(outcome) if outcome.accepted else NO_MASK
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
