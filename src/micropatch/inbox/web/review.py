"""The pages that show failures: the open groups, one group, one record, search and dismissals.

A URL still works after its record is answered or dismissed. A record's page always shows the latest
failure of the same input, and a group with nothing open redirects to wherever its records are now.
So the browser's Back button leads to the form as it is now, or says who settled the record.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ...router.private import mask_of
from ...schemas.issue import Issue
from ...schemas.json.values import MISSING, Json
from ...schemas.outcome import Outcome, Reason
from ...schemas.review import Dismissal
from ...schemas.submission import PERSON, is_answer
from ...schemas.text.words import caseless
from ..grouping import Sharing, SharingFacts, issues_in_group, sharing
from ..questions import answer_fields, questions_of, why_unanswerable
from ..resubmit import fingerprint
from ..store import Group, Listing, Member, NotOpen, Queue, Scope, load_in_order
from .site import Reply, Request, Route, as_words, runs

ROWS_ON_A_PAGE = 50
MEMBERS_ON_A_PAGE = 200
"""The page size for a group, and so the most failures that one form can answer or dismiss."""


def is_visible(scope: Scope, group: Group) -> bool:
    """Apply --type and --reason. A failure of unknown type passes --type, as it may be of any."""
    has_no_type = group.type is None or group.reason is Reason.UNKNOWN_TYPE
    return (has_no_type or scope.has_type(group.type)) and scope.has_reason(group.reason)


def visible_keys(scope: Scope, queue: Queue) -> set[str]:
    """The fingerprints of all failures that the pages may show, whether open or closed."""
    groups = (group for group in queue.groups.values() if is_visible(scope, group))
    return {member.key for group in groups for member in group.members}


def find_group(request: Request, queue: Queue, key_in_hex: str) -> Group:
    for group in queue.groups.values():
        if group.key.hex() == key_in_hex and is_visible(request.scope, group):
            return group
    raise NotOpen("there is no such group; its records may have expired")


def find_history(request: Request, queue: Queue) -> list[Member]:
    """Every failure of the input that the URL's `key` names, the oldest first."""
    history = queue.history(request.query.get("key", ""))
    if visible_keys(request.scope, queue).isdisjoint(member.key for member in history):
        raise NotOpen("there is no such record; it may have expired")
    return history


def masked_request(failed: Outcome) -> Json:
    """The user's request from the record's context, without any private value; None if absent."""
    request = failed.input.context.get("request")
    return mask_of(failed).value(request) if failed.private else request


def groups_page(request: Request) -> Reply:
    listings = list(request.store.queue().listings())
    visible = [each for each in listings if is_visible(request.scope, each.group)]
    page = request.paged(visible, ROWS_ON_A_PAGE)
    return request.page(
        "groups",
        page=page,
        rows=[(listing, _heading(listing)) for listing in page.items],
        records=_count_records(visible),
        hidden=_count_records(listings) - _count_records(visible),
    )


def _count_records(listings: Sequence[Listing]) -> int:
    """A record with two questions is in two groups, and counts once."""
    return len({member.key for listing in listings for member in listing.members})


def _heading(listing: Listing) -> str:
    """The group's question or message. It quotes a faulty value only if all members have it."""
    about = listing.about
    heading = str(about.get("question") or about["message"])
    is_shared = all(member.quote == listing.members[0].quote for member in listing.members)
    return heading if is_shared else heading.partition(", got ")[0]


@dataclass(frozen=True, slots=True)
class _Row:
    """One failure on a group's page. The browser saves its checkbox's state under `tick_key`.

    `tick_key` is the original input's fingerprint plus the number of answers applied to it. So the
    box stays ticked after a refused answer, but is cleared for the record's next question.
    """

    member: Member
    tick_key: str
    failed: Outcome
    request: Json
    found: list[Json]
    facts: SharingFacts
    unanswerable: str | None
    refusal: Issue | None


def group_page(request: Request, status: int = 200) -> Reply:
    queue = request.store.queue()
    group = find_group(request, queue, request.query.get("key", ""))
    members = queue.open_members(group)
    if not members:
        return _leave_closed_group(request, queue, group)
    if len(members) == 1:
        return request.redirect("/record", key=members[0].key, group=group.key.hex())
    page = request.paged(members, MEMBERS_ON_A_PAGE)
    loaded = load_in_order(request.store, page.items)
    rows = [_row(request, queue, group, member, failed) for member, failed in loaded]
    if not rows:
        raise NotOpen("these records have expired")

    answerable = [row for row in rows if not row.unanswerable]
    words = Counter(row.facts.word for row in answerable if row.facts.word)
    shared_words = [word for word, times in words.most_common() if times > 1]
    fields, contract = {}, None
    if not answerable:
        mode = "unanswerable"
    elif sharing([row.facts for row in rows]) is Sharing.IDENTICAL:
        mode = "identical"
    else:
        mode = "same word" if shared_words else "one by one"
    if mode in ("identical", "same word"):
        first = answerable[0].failed
        questions = questions_of(first, group.key)
        fields = answer_fields(first, questions, request.site.type_of(first))
        if mode == "identical":
            contract = runs(
                mask_of(first).contract, [p for q in questions.values() for p in q.paths]
            )
    listing = Listing("", group, len(members), members)
    return request.page(
        "group",
        status,
        key=group.key.hex(),
        about=listing.about,
        heading=_heading(listing),
        page=page,
        rows=rows,
        mode=mode,
        words=shared_words if len(words) > 1 else [],
        values_differ=any(row.found != rows[0].found for row in rows),
        fields=fields,
        contract=contract,
        private=any(row.failed.private for row in rows),
        has_settled=len(queue.still_open(latest := _latest(queue, group))) < len(latest),
    )


def _row(request: Request, queue: Queue, group: Group, member: Member, failed: Outcome) -> _Row:
    issues, mask = issues_in_group(group.key, failed), mask_of(failed)
    paths = [path for issue in issues for path in issue.causes if path]
    return _Row(
        member=member,
        tick_key=f"{queue.history(member.key)[0].key} {sum(map(is_answer, failed.repairs))}",
        failed=failed,
        request=masked_request(failed),
        found=[mask.at(path) for path in paths[:3]],
        facts=SharingFacts.of(failed, issues),
        unanswerable=why_unanswerable(failed, request.site.type_of(failed)),
        refusal=refusal_of(failed),
    )


def _latest(queue: Queue, group: Group) -> list[Member]:
    """For each failure that was ever in the group, the latest failure of the same input."""
    return [queue.history(member.key)[-1] for member in group.members]


def _leave_closed_group(request: Request, queue: Queue, group: Group) -> Reply:
    """Redirect from a group with nothing open: to its records' new group, or to their history."""
    if reopened := {member.key for member in queue.still_open(_latest(queue, group))}:
        for listing in queue.listings():
            has_one = any(member.key in reopened for member in listing.members)
            if has_one and is_visible(request.scope, listing.group):
                return request.redirect("/group", key=listing.group.key.hex())
    if request.notice and request.notice.tone != "bad":  # this visitor has just finished the group
        return request.redirect("/")
    return request.redirect("/search", group=group.key.hex())


def record_page(request: Request, status: int = 200) -> Reply:
    queue = request.store.queue()
    history = load_in_order(request.store, find_history(request, queue))
    if not history:
        raise NotOpen("this record has expired")
    member, failed = history[-1]
    is_open, contract_type = bool(queue.still_open([member])), request.site.type_of(failed)
    unanswerable, questions = why_unanswerable(failed, contract_type), questions_of(failed)
    fields = answer_fields(failed, questions, contract_type) if is_open and not unanswerable else {}
    issues = [question.issue for question in questions.values()] or failed.issues
    paths = list(questions) or [issue.path for issue in issues if issue.path]
    document = mask_of(failed).contract
    decisions = [request.store.decision(each) for _, each in history]
    return request.page(
        "record",
        status,
        member=member,
        failed=failed,
        is_open=is_open,
        issues=list({issue.key: issue for issue in issues}.values()),
        user_request=masked_request(failed),
        fields=fields,
        unanswerable=unanswerable,
        refusal=refusal_of(failed),
        decisions=[decision for decision in decisions if decision],
        contract=None if document is MISSING else runs(document, paths),
        # Unparsed text cannot be masked, so it is hidden if the type has private values.
        raw="" if failed.private else (failed.input.raw or b"").decode(errors="replace"),
        private=bool(failed.private),
        others=others_in_group(request, queue, [member for member, _ in history]),
        page_size=MEMBERS_ON_A_PAGE,
    )


@dataclass(frozen=True, slots=True)
class Others:
    """The other open members of the group from which a record was opened."""

    before: Sequence[Member]
    after: Sequence[Member]

    @property
    def next(self) -> Member | None:
        return next(iter([*self.after, *self.before]), None)


def others_in_group(request: Request, queue: Queue, history: Sequence[Member]) -> Others:
    """Find the open failures before and after one input, in the group that the URL names."""
    if "group" not in request.query:
        return Others((), ())
    group = find_group(request, queue, request.query["group"])
    members = [each for each in queue.open_members(group) if each not in history]
    # A refused answer makes a new failure. Use the input's first position, so it does not move.
    place = next((each.place for each in history if each in group.members), 0)
    return Others([m for m in members if m.place < place], [m for m in members if m.place > place])


def refusal_of(failed: Outcome) -> Issue | None:
    """Why the gate refused the answer that led to this failure, if it did."""
    refused = (each for each in failed.attempts if each.faults and each.by.startswith(PERSON))
    return next((attempt.faults[0] for attempt in refused), None)


def search_page(request: Request) -> Reply:
    """Show one row for each input, with its latest failure. `group` limits it to one group."""
    store, queue = request.store, request.store.queue()
    keys, group = visible_keys(request.scope, queue), request.query.get("group")
    if group:
        keys = {member.key for member in find_group(request, queue, group).members}
    latest = (queue.history(key)[-1] for key in queue.failures if key in keys)
    members = list({member.key: member for member in latest}.values())
    open_keys = {member.key for member in queue.still_open(members)}
    if (state := request.query.get("state")) in ("open", "settled"):
        members = [each for each in members if (each.key in open_keys) == (state == "open")]
    if query := request.query.get("q", "").strip():
        members = _matching(request, members, query)
    page = request.paged(members, ROWS_ON_A_PAGE)
    rows = [
        (member, failed, masked_request(failed), member.key in open_keys, store.decision(failed))
        for member, failed in load_in_order(store, page.items)
    ]
    return request.page("search", page=page, rows=rows, query=query, state=state, group=group)


def _matching(request: Request, members: Sequence[Member], query: str) -> list[Member]:
    """The failures that contain every word of the query. An exact match on the id comes first."""
    texts, words = request.site.search_texts, caseless(query).split()

    def remember(failed: Outcome) -> None:
        # Search only what a page may show. If we searched the unmasked request, a visitor could
        # guess a private value by seeing whether the record turns up.
        user_request = masked_request(failed)
        parts = [failed.id, failed.type, *(issue.message for issue in failed.issues)]
        parts.append(None if user_request is None else as_words(user_request))
        texts[fingerprint(failed.input)] = caseless("\n".join(filter(None, parts)))

    request.store.load([member for member in members if member.key not in texts], remember)
    found = [each for each in members if all(word in texts.get(each.key, "") for word in words)]
    return sorted(found, key=lambda member: member.id != query)


def dismissed_page(request: Request) -> Reply:
    queue, dismissals = request.store.queue(), list[Dismissal]()
    visible = visible_keys(request.scope, queue)

    def add_if_visible(dismissal: Dismissal) -> None:
        has_expired = dismissal.of not in queue.failures
        if dismissal.of in visible or (has_expired and request.scope.has_type(dismissal.type)):
            dismissals.append(dismissal)

    request.store.dismissals(add_if_visible)
    page = request.paged(dismissals[::-1], ROWS_ON_A_PAGE)
    return request.page("dismissed", page=page, visible=visible)


ROUTES = [
    Route("GET", "/", groups_page, nav="Open"),
    Route("GET", "/group", group_page),
    Route("GET", "/record", record_page),
    Route("GET", "/search", search_page, nav="Search"),
    Route("GET", "/dismissed", dismissed_page, nav="Dismissed"),
]
