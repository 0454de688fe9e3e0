"""The pages for looking things up: a search over open and settled failures, and the dismissals."""

from collections.abc import Sequence

from ...schemas.outcome import Outcome
from ...schemas.review import Dismissal
from ...schemas.text.words import caseless
from ..queue import Member
from ..resubmit import fingerprint
from ..store import load_in_order
from .review import find_group, masked_request, visible_keys
from .site import Reply, Request, Route, as_words

ROWS_ON_A_PAGE = 50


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
    """The members that have every word of the query. One whose id is the query comes first."""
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
    Route("GET", "/search", search_page, nav="Search"),
    Route("GET", "/dismissed", dismissed_page, nav="Dismissed"),
]
