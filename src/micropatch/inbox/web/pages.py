"""The three pages: the groups, one group, and the verdict on a decision."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlencode

from ...router.private import mask_of
from ...schemas.errors import MicropatchError
from ...schemas.json.values import MISSING, Json, digest_checked
from ...schemas.outcome import Outcome
from ...schemas.private.mask import REDACTED
from ...schemas.resubmission import is_answer
from .. import work
from ..grouping import faulty
from ..queue import Member, NotOpen, Shown
from ..resubmit import fingerprint, obstacle
from ..store import Settled, Store
from .contract import Run, runs
from .form import Fields, Form
from .rendering import problem, render

GROUPS = 50
MEMBERS = 500
"""How many one page shows, and so how many one decision covers."""
_VERDICTS = 200
_REFUSALS = 5
_LONGEST_TEXT = 20_000


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    html: str = ""
    location: str | None = None


@dataclass(frozen=True, slots=True)
class _Row:
    key: str
    id: str
    request: Json
    found: list[Json]
    wrong: list[tuple[str, ...]]


@dataclass(slots=True)
class _Verdict:
    """`refusals` has an id for each of the first different reasons."""

    dismissing: bool
    settled: Settled = field(default_factory=Settled)
    refusals: dict[str, str] = field(default_factory=dict)
    example: tuple[str, list[Run]] | None = None

    def take(self, outcome: Outcome) -> None:
        if not outcome.accepted and len(self.refusals) < _REFUSALS:
            self.refusals.setdefault(outcome.detail or str(outcome.reason), outcome.id)
        elif outcome.accepted and not self.example:
            answers = filter(is_answer, outcome.repairs)
            mask = mask_of(outcome)
            paths = [mask.path(each["path"]) for answer in answers for each in answer.patch]
            self.example = outcome.id, runs(mask.contract, paths)


class Pages:
    """It takes one request at a time."""

    def __init__(self, store: Store, scope: work.Scope, person: str, token: str) -> None:
        self._store, self._scope, self._default, self._token = store, scope, person, token
        self._person = person
        self._verdicts: dict[str, _Verdict] = {}

    def reply(self, path: str, query: Mapping[str, str], form: Fields | None) -> Reply:
        self._person = query.get("by") or self._default
        try:
            match path.split("/")[1:], form:
                case [""], None:
                    return self._groups(query.get("page", ""))
                case ["group", name], None:
                    return self._group(self._shown(name), query)
                case ["group", name], {}:
                    return self._decide(name, query, form or {})
                case ["verdict", key], None if key in self._verdicts:
                    return self._page("verdict", verdict=self._verdicts[key])
            status, title, why = 404, "There is no such page", "It may be from an earlier visit"
        except NotOpen as error:
            status, title, why = 409, "This is not open any more", f"{error}. Nothing was changed"
        except (MicropatchError, OSError) as error:
            status, title, why = 503, "The inbox has a problem", str(error)
        return Reply(status, problem(title, why.rstrip(".") + ".", self._link("/")))

    def _link(self, path: str, **query: object) -> str:
        person = {} if self._person == self._default else {"by": self._person}
        return f"{path}?{urlencode({'token': self._token, **person, **query})}"

    def _page(self, template: str, status: int = 200, **values: object) -> Reply:
        around = {"link": self._link, "home": self._link("/"), "source": self._store.name}
        return Reply(status, render(template, **around, **values))

    def _groups(self, number: str) -> Reply:
        queue = self._store.queue()
        groups = [shown for shown in queue.groups() if self._scope.has(shown.group)]
        last = max(1, -(-len(groups) // GROUPS))
        page = min(last, max(1, int(number))) if number.isdecimal() and len(number) < 9 else 1
        return self._page(
            "groups",
            groups=groups[(page - 1) * GROUPS : page * GROUPS],
            total=len(groups),
            records=len({member.key for shown in groups for member in shown.members}),
            page=page,
            last=last,
            damaged=self._store.damaged,
        )

    def _shown(self, name: str) -> Shown:
        shown = self._store.queue().shown(name)
        if not self._scope.has(shown.group):
            raise NotOpen(f"the group {name} is not one of this inbox's")
        return shown

    def _group(
        self, shown: Shown, query: Mapping[str, str], sent: Form | None = None, error: str = ""
    ) -> Reply:
        members, rows, first = _on_the_page(shown, query), list[_Row](), list[Outcome]()

        def take(failed: Outcome) -> None:
            issues, mask = work.issues_in(shown.group, failed), mask_of(failed)
            found = [mask.at(path) for issue in issues for path in issue.causes]
            wrong = [faulty(issue, mask.document) for issue in issues[:1]]
            request = mask.value(failed.input.context.get("request"))
            rows.append(_Row(fingerprint(failed.input), failed.id, request, found[:3], wrong))
            first[:] = first or [failed]

        self._store.load(members, take)
        if not first:
            raise NotOpen("these records have expired")
        (failed,), alone = first, len(members) == 1
        asked, document = (
            work.asked_of(None if alone else shown.group, failed),
            mask_of(failed).contract,
        )
        issues = failed.issues if alone else work.issues_in(shown.group, failed)
        paths = [path for each in asked.values() for path in each.paths]
        paths = paths or [issue.path for issue in issues if issue.path]
        alike = {row.key for row in rows if row.wrong == rows[0].wrong or not asked}
        choices = {"all": {row.key for row in rows}, "none": set[str]()}
        raw = (failed.input.raw or b"").decode(errors="replace")
        if failed.private:  # what the person typed may be private too
            raw, sent = raw and REDACTED, sent and replace(sent, typed={})
        return self._page(
            "group",
            400 if error else 200,
            shown=shown,
            about=shown.about,
            failed=failed,
            rows=rows,
            alone=alone,
            mixed=len(alike) < len(rows),
            ticked=sent.members if sent else choices.get(query.get("tick", ""), alike),
            asked=asked,
            obstacle=obstacle(failed),
            contract=None if document is MISSING else runs(document, paths),
            raw=raw[:_LONGEST_TEXT] + "…" * (len(raw) > _LONGEST_TEXT),
            action=self._link(f"/group/{shown.name}", **{"only": rows[0].key} if alone else {}),
            once=secrets.token_hex(8),
            person=self._person,
            sent=sent,
            error=error,
        )

    def _decide(self, name: str, query: Mapping[str, str], fields: Fields) -> Reply:
        # A double click sends one page's form twice, and both must get the first one's verdict.
        key = digest_checked([name, dict(fields)])[-20:]
        again = "once" in fields and key in self._verdicts
        self._person = "".join(fields.get("by", ())[:1]).strip() or self._person
        if not again:
            shown, form = self._shown(name), None
            try:
                form = Form.read(fields)
                verdict = self._settle(shown, form, alone="only" in query)
            except MicropatchError as error:
                if type(error) is not MicropatchError:  # the store's fault, not the form's
                    raise
                return self._group(shown, query, form, str(error))
            self._verdicts[key] = verdict
            if len(self._verdicts) > _VERDICTS:
                del self._verdicts[next(iter(self._verdicts))]
        return Reply(303, location=self._link(f"/verdict/{key}"))

    def _settle(self, shown: Shown, form: Form, *, alone: bool) -> _Verdict:
        verdict = _Verdict(form.dismisses())
        members = [member for member in shown.members if member.key in form.members]
        if not members:
            raise NotOpen("the ticked records have already been answered, redriven or dismissed")
        if verdict.dismissing:
            verdict.settled = work.dismiss(self._store, members, form.person, form.note)
        else:
            group = None if alone and len(members) == 1 else shown.group
            verdict.settled = work.answer(
                self._store, group, members, form.values, form.person, verdict.take
            )
        verdict.settled.late += len(form.members) - len(members)
        return verdict


def _on_the_page(shown: Shown, query: Mapping[str, str]) -> Sequence[Member]:
    if "only" not in query:
        return shown.members[:MEMBERS]
    if members := [member for member in shown.members if member.key == query["only"]]:
        return members
    raise NotOpen("this record has already been answered, redriven or dismissed")
