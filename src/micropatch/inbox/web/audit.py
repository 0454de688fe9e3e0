"""The audit's pages: the list of drawn repairs, and one repair with the form that marks it."""

from ...display import count
from ...schemas.errors import MicropatchError
from ...schemas.json.values import MISSING
from ...schemas.outcome import Outcome
from ...schemas.review import Filters
from ..audit import MAX_SAMPLE, Audit, new_mark, read_right_values, view_of
from ..store import NotOpen
from .site import Notice, Reply, Request, Route, runs

_ROWS_PER_PAGE = 100
_MOST_FIELDS = 10


def list_page(request: Request, status: int = 200) -> Reply:
    audit, keys = _read(request)
    page = request.paged(keys, _ROWS_PER_PAGE)
    marks = [audit.marks[key] for key in keys if key in audit.marks]
    outcomes = audit.outcomes(keys)
    return request.page(
        "audit",
        status,
        audit=audit,
        page=page,
        views={key: view_of(outcomes[key]) for key in page.items if key in outcomes},
        marked=len(marks),
        wrong=sum(not mark.right for mark in marks),
        next=_next_unmarked(audit, keys, None),
        most=MAX_SAMPLE,
    )


def draw(request: Request) -> Reply:
    size = request.field("size").strip()
    if not (size.isdecimal() and len(size) < 9 and 1 <= int(size) <= MAX_SAMPLE):
        request.notice = Notice("bad", f"Give a whole number from 1 to {MAX_SAMPLE:,}")
        return list_page(request, 400)
    audit, earlier = _read(request)
    drawn = audit.draw(Filters(tuple(sorted(set(request.scope.types)))), int(size), seed=0)
    if drawn.keys:
        new = len(set(drawn.keys) - set(earlier))
        title = f"Drew {count(len(drawn.keys), 'repair')}, {new:,} of them new"
        request.notice = Notice("good", title, [(drawn.warning, None)] if drawn.warning else [])
    else:
        request.notice = Notice("wait", "Nothing has been repaired")
    return request.redirect("/audit")


def repair_page(request: Request, status: int = 200) -> Reply:
    audit, keys = _read(request)
    key, outcome = _chosen(request, audit, keys)
    view = view_of(outcome)
    changed = [change.path for change in view.changes if change.after is not MISSING]
    return request.page(
        "audit_repair",
        status,
        key=key,
        outcome=outcome,
        view=view,
        MISSING=MISSING,
        contract=runs(view.contract, changed),
        paths=view.public_paths[:_MOST_FIELDS],
        mark=audit.marks.get(key),
        number=keys.index(key) + 1,
        total=len(keys),
        next=_next_unmarked(audit, keys, key),
    )


def mark(request: Request) -> Reply:
    audit, keys = _read(request)
    key, outcome = _chosen(request, audit, keys)
    verdict, person = request.field("do"), request.person
    fields = zip(view_of(outcome).public_paths, request.fields("value"), strict=False)
    typed = [f"{path}={text.strip()}" for path, text in fields if text.strip()]
    typed += filter(None, [request.field("other").strip()])
    try:
        if verdict not in ("right", "wrong"):
            raise MicropatchError("press Right or Wrong")
        if not (person and person.isprintable()):
            raise MicropatchError("give your name, which is recorded with your mark")
        values = read_right_values(outcome, typed)
        note, contract_type = request.field("note").strip(), request.site.type_of(outcome)
        entry = new_mark(outcome, verdict == "right", values, person, note, contract_type)
    except MicropatchError as error:
        request.notice = Notice("bad", "Not marked", [(str(error), None)])
        return repair_page(request, 400)
    audit.add([entry])
    request.notice = Notice("good", f"{outcome.id} is marked {verdict}")
    if following := _next_unmarked(audit, keys, key):
        return request.redirect("/audit/repair", key=following)
    return request.redirect("/audit")


def _read(request: Request) -> tuple[Audit, list[str]]:
    """Return the audit as it is now, and the keys of the drawn repairs that this site shows."""
    audit = request.site.audit
    audit.refresh()
    return audit, [key for key, each in audit.drawn.items() if request.scope.has_type(each.type)]


def _chosen(request: Request, audit: Audit, keys: list[str]) -> tuple[str, Outcome]:
    key = request.query.get("key", "")
    if key not in keys or not audit.outcomes([key]):
        raise NotOpen("This repair was not drawn, or its record has expired")
    return key, audit.outcomes([key])[key]


def _next_unmarked(audit: Audit, keys: list[str], after: str | None) -> str | None:
    """Return the next repair that can still be marked, going round from the end to the start."""
    if after:
        at = keys.index(after)
        keys = keys[at + 1 :] + keys[:at]
    return next(iter(audit.outcomes([key for key in keys if key not in audit.marks])), None)


ROUTES = [
    Route("GET", "/audit", list_page, nav="Audit"),
    Route("POST", "/audit", draw),
    Route("GET", "/audit/repair", repair_page),
    Route("POST", "/audit/repair", mark),
]
# The routes for `audit --web`. Error pages link to "/", so "/" shows the audit's list too.
ROUTES_ALONE = [*ROUTES, Route("GET", "/", list_page)]
