"""Handles the forms on the group page and the record page, which answer or dismiss records.

The form names each record by its fingerprint. So a decision covers only records that were on the
page, exactly as they were. If one has been answered since, it is left alone, and the visitor is
told who answered it.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from ...display import count
from ...router.private import mask_of
from ...schemas.errors import MicropatchError
from ...schemas.json.pointer import label
from ...schemas.json.values import Json, parse_exact
from ...schemas.outcome import Outcome
from ...schemas.submission import is_answer
from .. import decisions
from ..questions import Question, read_value
from ..resubmit import fingerprint, kept_answer
from ..store import Member, NotOpen, Settled, Store, load_in_order
from .review import (
    find_group,
    find_history,
    group_page,
    masked_request,
    others_in_group,
    record_page,
    refusal_of,
)
from .site import Notice, Reply, Request, Route, runs

_MOST_LINES = 5
"""The most refused answers, and the most decisions by other people, that one banner lists."""
_STALE_FORM = "this is not the form that the page had; reload it"


def decide_group(request: Request) -> Reply:
    group = find_group(request, request.store.queue(), request.query.get("key", ""))

    def afterwards(settled: Settled) -> Reply:
        return request.redirect("/group", key=group.key.hex(), page=request.query.get("page"))

    return _decide(request, group.members, group.key, group_page, afterwards)


def decide_record(request: Request) -> Reply:
    queue = request.store.queue()
    history = find_history(request, queue)
    following = others_in_group(request, queue, history).next
    group, one_by_one = request.query.get("group"), request.query.get("one_by_one")

    def afterwards(settled: Settled) -> Reply:
        if settled.saved or settled.failed or settled.left_out or group is None:
            return request.redirect(
                "/record", key=history[0].key, group=group, one_by_one=one_by_one
            )
        if one_by_one and following:
            return request.redirect("/record", key=following.key, group=group, one_by_one=1)
        return request.redirect("/group", key=group)

    return _decide(request, history, None, record_page, afterwards)


def _decide(
    request: Request,
    offered: Sequence[Member],
    group_key: bytes | None,
    show_form: Callable[[Request, int], Reply],
    afterwards: Callable[[Settled], Reply],
) -> Reply:
    """Answer or dismiss the ticked failures among `offered`, depending on the button pressed."""
    store, ticked, button = request.store, set(request.fields("member")), request.field("do")
    chosen = list({each.key: each for each in offered if each.key in ticked}.values())
    members, verdicts = store.queue().still_open(chosen), _Verdicts()
    try:
        if not ticked:
            raise MicropatchError("no record is ticked")
        if not (request.field("by").strip() and request.person.isprintable()):
            raise MicropatchError("give your name, which is recorded with your decision")
        if not members:
            raise NotOpen
        if button == "answer":
            values = partial(_values, request)
            settled = decisions.answer(
                store, members, values, request.person, verdicts.add, group_key, picked=True
            )
        elif button == "dismiss":
            return _confirmation(request, members)
        elif button == "confirm dismissal":
            note = _from_json(request.field("note"))
            settled = decisions.dismiss(store, members, request.person, str(note))
        else:
            raise MicropatchError("press the button for what you want to do")
    except NotOpen:
        title = "Nothing was done: this had already been decided"
        request.notice = Notice("bad", title, _decided_by_others(store, chosen))
        return show_form(request, 409)
    except MicropatchError as error:
        if type(error) is not MicropatchError:  # subclasses come from the store, not the form
            raise
        request.notice = Notice("bad", f"Nothing was done: {error}")
        return show_form(request, 400)
    request.notice = verdicts.notice(settled, members[0].id if group_key is None else None)
    if late := settled.late + len(chosen) - len(members):
        open_at_first = {member.key for member in members}
        earlier = [member for member in chosen if member.key not in open_at_first]
        request.notice.lines.append((f"Someone else had settled {count(late, 'record')}.", None))
        request.notice.lines += _decided_by_others(store, earlier)
    return afterwards(settled)


def _confirmation(request: Request, members: Sequence[Member]) -> Reply:
    note = request.field("note").strip()
    decisions.check_note(note)
    rows = [
        (each, masked_request(failed)) for each, failed in load_in_order(request.store, members)
    ]
    return request.page("dismiss", rows=rows, note=note)


def _values(request: Request, questions: Mapping[str, Question]) -> dict[str, Json]:
    """Read the form's value for each question that it answers.

    The form lists its questions in `name`. Question number N has the field `pickN` for a choice,
    and `typedN` for a typed value. If only a string is valid, `textN` takes the place of `typedN`.
    """
    values: dict[str, Json] = {}
    for number, name in enumerate(map(_from_json, request.fields("name"))):
        fields = (request.field(f"{kind}{number}") for kind in ("pick", "typed", "text"))
        pick, typed, text = map(str.strip, fields)
        if not isinstance(name, str):
            raise MicropatchError(_STALE_FORM)
        if not (pick or typed or text):
            continue
        if name not in questions:
            raise MicropatchError(f"not every ticked record asks for {label(name)}")
        if pick and (typed or text):
            raise MicropatchError("you both typed a value and chose one; give only one")
        if pick == "keep":  # the value may be private, so the form does not carry it
            values[name] = questions[name].present_value()
        elif pick:
            values[name] = _from_json(pick)
        else:
            values[name] = text or read_value(typed, name, questions[name].issue.candidates)
    if not values:
        raise MicropatchError("choose or type a value to send")
    return values


def _from_json(field: str) -> Json:
    """Hidden fields hold JSON, because a browser would rewrite the line breaks in plain text."""
    try:
        return parse_exact(field.encode())
    except ValueError:
        raise MicropatchError(_STALE_FORM) from None


class _Verdicts:
    """Collects a few of the verdicts that follow an answer, as examples for the page's banner."""

    def __init__(self) -> None:
        self._accepted: Outcome | None = None
        self._saved: Outcome | None = None
        self._refused: dict[str, Outcome] = {}  # one for each different reason

    def add(self, verdict: Outcome) -> None:
        if verdict.accepted:
            self._accepted = self._accepted or verdict
        elif kept_answer(verdict):
            self._saved = self._saved or verdict
        elif len(self._refused) < _MOST_LINES:
            refusal = refusal_of(verdict)
            self._refused.setdefault(refusal.message if refusal else str(verdict.detail), verdict)

    def notice(self, settled: Settled, only_id: str | None) -> Notice:
        """Build the banner that says what the form did.

        `only_id` is the record's id if the form was for one record. That record's page already
        shows why an answer was refused, so the banner leaves it out.
        """
        if settled.dismissed:
            return Notice("good", f"{only_id or f'{settled.dismissed:,}'} dismissed")
        if settled.accepted:
            notice = Notice("good", f"{only_id or f'{settled.accepted:,}'} accepted")
        elif settled.saved:
            notice = Notice("good", "Saved")
        else:
            notice = Notice("wait", "Sent") if settled.pending else Notice("bad", "Not accepted")

        if self._saved and only_id:
            notice.lines.append(("This record has another fault, which is shown below.", None))
        elif self._saved:
            text = f"{count(settled.saved, 'record')} took the answer, but had another fault."
            notice.lines.append((text, fingerprint(self._saved.input)))
        if settled.failed and not only_id:
            notice.tone = "bad"
            text = f"The answer was refused for {count(settled.failed, 'record')}, still open."
            notice.lines.append((text, None))
            for why, verdict in self._refused.items():
                notice.lines.append((f"{verdict.id}: {why}", fingerprint(verdict.input)))
        if settled.pending:
            text = f"No worker has given a verdict yet for {count(settled.pending, 'record')}."
            notice.lines.append((f"{text} Any that fails will be open again.", None))
        if settled.left_out:
            text = f"{count(settled.left_out, 'record')} could not be sent."
            notice.lines.append((f"{text} The terminal that started this page says why.", None))
        if self._accepted:
            mask, answers = mask_of(self._accepted), filter(is_answer, self._accepted.repairs)
            paths = [mask.path(each["path"]) for answer in answers for each in answer.patch]
            notice.contract = runs(mask.contract, paths)
        return notice


def _decided_by_others(store: Store, members: Sequence[Member]) -> list[tuple[str, str | None]]:
    """Lines for a notice, such as `q-1 and 4 more: ana answered /metric = "net_margin"`."""
    store.queue()
    by_sentence: dict[str, list[Member]] = {}
    for member, failed in load_in_order(store, members):
        if decision := store.decision(failed):
            by_sentence.setdefault(str(decision), []).append(member)
    lines: list[tuple[str, str | None]] = []
    for sentence, (first, *rest) in list(by_sentence.items())[:_MOST_LINES]:
        more = f" and {len(rest):,} more" if rest else ""
        lines.append((f"{first.id}{more}: {sentence}", first.key))
    return lines


ROUTES = [Route("POST", "/group", decide_group), Route("POST", "/record", decide_record)]
