"""What every page is built from: the request, the reply, the templates and a contract's lines.

Templates escape every value, and spell out its control characters. The style sheet and the script
are inlined in each page, and the content security policy allows them by their hashes.
"""

import base64
import hashlib
import secrets
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from importlib.resources import files
from itertools import groupby
from typing import Generic, Literal, TypeVar
from urllib.parse import urlencode

from jinja2 import Environment, FunctionLoader, StrictUndefined

from ...display import count, plain
from ...schemas.contract_type import ContractType
from ...schemas.errors import MicropatchError
from ...schemas.json.pointer import child, get, label, lineage, split
from ...schemas.json.values import MISSING, Json, digest_checked, dumps, show
from ...schemas.outcome import Outcome
from ..audit import Audit
from ..store import NotOpen, Scope, Store

T = TypeVar("T")

_MOST_REMEMBERED = 200
"""The most banners, and the most responses to submitted forms, that the server keeps in memory."""
_LINES_AROUND_A_MARK = 7
_SHORTEST_FOLD = 4
_MOST_MARKED_LINES = 200
"""The most highlighted lines to show. The rest are collapsed, so that a huge value renders fast."""


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    html: str = ""
    location: str | None = None


@dataclass(frozen=True, slots=True)
class Route:
    """A page. If it has `nav`, the header of every page links to it with that text."""

    method: Literal["GET", "POST"]
    path: str
    handler: Callable[["Request"], Reply]
    nav: str | None = None


@dataclass(frozen=True, slots=True)
class Line:
    """One line of a contract as a page shows it."""

    depth: int
    key: str
    value: str
    comma: bool
    marked: bool


@dataclass(frozen=True, slots=True)
class Run:
    """Consecutive lines that are either all shown or all collapsed."""

    folded: bool
    lines: list[Line]

    @property
    def text(self) -> str:
        return "\n".join(f"{'  ' * x.depth}{x.key}{x.value}{',' * x.comma}" for x in self.lines)


@dataclass(slots=True)
class Notice:
    """A banner at the top of the next page, which says what a form did.

    Each line is a sentence, with the key of a record to link to, or None.
    """

    tone: Literal["good", "bad", "wait"]
    title: str
    lines: list[tuple[str, str | None]] = field(default_factory=list)
    contract: list[Run] | None = None


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    """One page of a long list. `number` and `last` count from 1."""

    items: Sequence[T]
    number: int
    last: int
    total: int


class Site:
    """The state of one running server. It handles one request at a time.

    `person` is the default name for decisions. `types` are the contract types that we have loaded,
    from which a form gets the allowed values. On Kafka there may be none.
    """

    def __init__(
        self,
        store: Store,
        scope: Scope,
        person: str,
        types: Mapping[str, ContractType] | None = None,
    ) -> None:
        self.store, self.scope, self.person = store, scope, person
        self.token = secrets.token_urlsafe(24)
        self.routes: Sequence[Route] = ()
        self.notices: dict[str, Notice] = {}
        self.search_texts: dict[str, str] = {}  # a cache for the search page, by fingerprint
        self.audit = Audit(store)  # one for all requests, so that it loads outcomes only once
        self._types = types or {}
        self._form_replies: dict[str, Reply] = {}

    def type_of(self, failed: Outcome) -> ContractType | None:
        """The failure's contract type, or None if it is not loaded or its schema has changed."""
        found = self._types.get(failed.type or "")
        return found if found and found.schema_hash == failed.schema_hash else None

    def reply(
        self, path: str, query: Mapping[str, str], form: Mapping[str, Sequence[str]] | None
    ) -> Reply:
        """Answer a request that the server has let in. `form` is None for a GET."""
        request = Request(self, path, query, form or {})
        wanted = ("GET" if form is None else "POST", path)
        route = next((each for each in self.routes if (each.method, each.path) == wanted), None)
        if route is None:
            return request.problem(404, "There is no such page", "It may be from an earlier visit")
        # A double click sends the same form twice, and the second must get the first one's reply.
        # The hidden field `once` is random on each page load, so a fresh form never matches.
        key = digest_checked([path, dict(query), dict(request.form)])
        if key in self._form_replies:
            return self._form_replies[key]
        try:
            reply = route.handler(request)
        except NotOpen as error:
            return request.problem(409, "This is not in the inbox", str(error))
        except (MicropatchError, OSError) as error:
            return request.problem(503, "The inbox has a problem", str(error))
        if reply.location and request.field("once"):
            _remember(self._form_replies, key, reply)
        return reply


class Request:
    """One request. A handler may set `notice` before it calls `page` or `redirect`."""

    def __init__(
        self, site: Site, path: str, query: Mapping[str, str], form: Mapping[str, Sequence[str]]
    ) -> None:
        self.site, self.store, self.scope = site, site.store, site.scope
        self.path, self.query, self.form = path, query, form
        self.notice = site.notices.get(query.get("notice", ""))

    @cached_property
    def person(self) -> str:
        """The name that this visitor last gave. Links carry it from page to page."""
        return self.field("by").strip() or self.query.get("by") or self.site.person

    def field(self, name: str) -> str:
        return "".join(self.fields(name)[:1])

    def fields(self, name: str) -> Sequence[str]:
        return self.form.get(name, ())

    def paged(self, items: Sequence[T], size: int) -> Page[T]:
        """The slice of `items` that the URL's `page` parameter asks for."""
        asked, last = self.query.get("page", ""), max(1, -(-len(items) // size))
        number = min(last, max(1, int(asked))) if asked.isdecimal() and len(asked) < 9 else 1
        return Page(items[(number - 1) * size : number * size], number, last, len(items))

    def link(self, path: str, /, **query: object) -> str:
        """Build a URL with the access token. Parameters whose value is None are left out."""
        by = None if self.person == self.site.person else self.person
        parameters = {"token": self.site.token, "by": by, **query}
        return f"{path}?{urlencode({k: v for k, v in parameters.items() if v is not None})}"

    def same_page(self, /, **changes: object) -> str:
        """This request's own URL, without its `notice` and with some parameters changed."""
        kept = {k: v for k, v in self.query.items() if k not in ("token", "by", "notice")}
        return self.link(self.path, **(kept | changes))

    def page(self, template: str, status: int = 200, **values: object) -> Reply:
        common = {"request": self, "link": self.link, "once": secrets.token_hex(8)}
        return Reply(status, render(template, **common, **values))

    def redirect(self, path: str, **query: object) -> Reply:
        key = None
        if self.notice:
            _remember(self.site.notices, key := secrets.token_hex(8), self.notice)
        return Reply(303, location=self.link(path, **query, notice=key))

    def problem(self, status: int, title: str, why: str) -> Reply:
        return self.page("problem", status, title=title, why=why.rstrip(".") + ".")


def _remember(recent: dict[str, T], key: str, value: T) -> None:
    recent[key] = value
    if len(recent) > _MOST_REMEMBERED:
        del recent[next(iter(recent))]


def runs(document: Json, paths: Collection[str]) -> list[Run]:
    """Lay a contract out as blocks of shown or collapsed lines, highlighting the `paths`.

    A key that is missing from its object gets a highlighted line of its own. For any other missing
    value, its nearest existing ancestor is highlighted.
    """
    marks, absent = set(), dict[str, list[str]]()
    for path in paths:
        nearest = next(above for above in lineage(path) if get(document, above) is not MISSING)
        if nearest != path and isinstance(get(document, nearest), dict):
            key = split(path)[len(split(nearest))]
            absent.setdefault(nearest, []).append(key)
            nearest = child(nearest, key)
        marks.add(nearest)

    def walk(value: Json, path: str, depth: int, key: str, comma: bool, on: bool) -> Iterator[Line]:
        on = on or path in marks
        if isinstance(value, dict):
            items = [*(value | dict.fromkeys(absent.get(path, ()), MISSING)).items()]
        else:
            items = [*enumerate(value)] if isinstance(value, list) else []
        if not items:
            text = "missing" if value is MISSING else show(value, sys.maxsize)
            yield Line(depth, key, text, comma, on)
            return
        opening, closing = ("{", "}") if isinstance(value, dict) else ("[", "]")
        yield Line(depth, key, opening, False, on)
        for number, (name, item) in enumerate(items, 1):
            lead = f"{show(name, sys.maxsize)}: " if isinstance(name, str) else ""
            yield from walk(item, child(path, name), depth + 1, lead, number < len(items), on)
        yield Line(depth, "", closing, comma, on)

    lines, reach = list(walk(document, "", 0, "", False, False)), _LINES_AROUND_A_MARK
    centres = [at for at, line in enumerate(lines) if line.marked][:_MOST_MARKED_LINES] or [reach]
    near = {at + step for at in centres for step in range(-reach, reach + 1)}
    found = []
    for is_near, numbers in groupby(range(len(lines)), near.__contains__):
        some = [lines[at] for at in numbers]
        found.append(Run(not is_near and len(some) >= _SHORTEST_FOLD, some))
    return found


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(values)


def as_words(value: Json) -> str:
    """A whole value as text. A string loses its quotes, unless it is empty or padded."""
    is_bare = isinstance(value, str) and value and value == value.strip()
    return value if is_bare else show(value, sys.maxsize)


def _source(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text("utf-8")


def _hash_source(text: str) -> str:
    """How a content security policy names an inline style or script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _with_visible_controls(value: object) -> object:
    if hasattr(value, "__html__") or not isinstance(value, str):
        return value
    return "\n".join(map(plain, value.replace("\r\n", "\n").split("\n")))


def _local_time(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M %Z}"


_STYLE, _SCRIPT = _source("style.css"), _source("script.js")
STYLE_SOURCE, SCRIPT_SOURCE = _hash_source(_STYLE), _hash_source(_SCRIPT)
_TEMPLATES = Environment(
    loader=FunctionLoader(_source),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_with_visible_controls,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(style=_STYLE, script=_SCRIPT)
_TEMPLATES.filters.update(
    label=label,
    show=show,
    words=as_words,
    json=lambda value: dumps(value).decode(),
    reason=lambda reason: str(reason).replace("_", " "),
    number="{:,}".format,
    counted=count,
    when=_local_time,
)
