"""Answers that are wrong whatever the facts are. They are refused for every type, at both tiers.

These checks stand around a model's answer alone. A person, code and a receipt are not held to them.
"""

from collections.abc import Iterator

from ...schemas.issue import Issue, Refused
from ...schemas.json.pointer import covered, label
from ...schemas.json.values import Json, exactly, is_number
from ..applier.apply import refusal
from ..applier.authority import Authority
from .bounds import bounds
from .change import Change, Written, key_of
from .cuts import cuts, elides
from .evidence import Support
from .placeholders import is_placeholder


def lost_content(change: Change, authority: Authority) -> Refused | None:
    """The model is told, since it may have a right answer that keeps everything."""

    def faults() -> Iterator[Issue]:
        for each in change.written:
            if elides(change, each):
                message = f"{label(each.path)} was left out or abridged; write every value in full"
                yield Issue("removal", each.path, message)
            elif not covered(authority.remove, each.path) and cuts(change, each):
                yield authority.removal(each.path)

    return refusal(faults())


def stand_ins(change: Change) -> Iterator[tuple[str, str]]:
    """The path of each value that only fills its place, and why. Such a model has no answer."""
    support = Support(change)
    for written, path, value in change.leaves():
        if _is_clamped(change, written, path, value):
            what = "is only the schema's bound, which nothing states"
        elif isinstance(value, str) and _is_placeholder(change, path, value):
            what = "is a placeholder"
        else:
            continue
        if not support.stated(written, path, value):
            yield path, f"the answer for {label(path)} {what}"


def _is_placeholder(change: Change, path: str, text: str) -> bool:
    filler = is_placeholder(change.passage(text), change.passage(key_of(path)))
    return filler and not change.outline.choices(path, change.before)


def _is_clamped(change: Change, written: Written, path: str, value: Json) -> bool:
    """Whether a number beyond a bound became that bound."""
    if not is_number(value) or path != written.path:
        return False
    new, limits = exactly(value), bounds(change.outline.at(path, change.before))
    if new not in (*limits.least, *limits.most):
        return False
    olds: set[Json] = {exactly(written.old)} if is_number(written.old) else set()
    if isinstance(written.old, str):
        olds = change.passage(written.old).values("number")
    below = new in limits.least and any(old < new for old in olds)
    return below or (new in limits.most and any(old > new for old in olds))
