"""What a model's answer changed, value by value, and the texts that there are to judge it by."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

from ...schemas.case import Case
from ...schemas.contract_type import ContractType
from ...schemas.identity import Table
from ...schemas.issue import Issue
from ...schemas.json.pointer import child, get, leaves, lineage, members, names, parent, split
from ...schemas.json.values import MISSING, Json, digest, dumps, exactly, is_number, same
from ...schemas.patch import Operation
from ...schemas.text.passage import Passage, passage_cache

MAX_CHARACTERS = 100_000
"""The longest request that a model is asked about, and the longest text that supports a value."""
NEAREST = 200
"""How many of the contract's values are read for one answer, nearest first."""
FEW_WORDS = 4
"""A text with more words than this is free text, and no name or label."""
_NAMING_KEY = re.compile(r"(?:^|[_-])(?i:id|name|key)$|[a-z](?:Id|ID|Name|Key)$")


class Written(NamedTuple):
    """`old` stood at `path`, or is MISSING."""

    path: str
    old: Json
    new: Json


class Change:
    """`difference` is the real one, as `diff` gives it. `shown` are the facts of tier 2's targets.

    An answer may change thousands of values, so whatever spans the contract is worked out once.
    """

    def __init__(
        self,
        contract_type: ContractType,
        case: Case,
        difference: Sequence[Operation],
        shown: Json = None,
    ) -> None:
        self.case, self.before, self._shown = case, case.contract, shown
        self.outline, self.composed = contract_type.outline, contract_type.policy.composed
        self._tables = {at: t for at, t in contract_type.resolvers.items() if isinstance(t, Table)}
        self.locale = contract_type.locale(case.input.context)
        self.passage = passage_cache(self.locale)
        self.schema = cache(lambda path: self.outline.at(path, self.before))
        self.every = [
            Written(
                step["path"],
                MISSING if step["op"] == "add" else get(self.before, step["path"]),
                step.get("value", MISSING),
            )
            for step in difference
        ]

    @cached_property
    def written(self) -> list[Written]:
        """The new values. One that only moved, untouched, is the producer's and not the model's."""
        left = Counter(digest(each.old) for each in self.every if each.old is not MISSING)
        for each in self.every:
            if each.new is MISSING and isinstance(each.old, dict | list):
                left.update(digest(leaf) for _, leaf in leaves(each.old))
        written = []
        for each in (each for each in self.every if each.new is not MISSING):
            if left[key := digest(each.new)]:
                left[key] -= 1
            else:
                written.append(each)
        return written

    def leaves(self) -> Iterator[tuple[Written, str, Json]]:
        """Each new scalar or empty container, with its path."""
        return ((each, *leaf) for each in self.written for leaf in leaves(each.new, each.path))

    def options(self, path: str, value: Json) -> list[Json]:
        """The field's options. Those of a union that allows more count if `value` is one."""
        if choices := self.outline.place(path, self.before).choices:
            return choices
        branches = list(forms(self.schema(path)))
        listed = [each for form in branches for each in form.get("enum", ())]
        listed += [form["const"] for form in branches if "const" in form]
        return listed if any(same(value, each) for each in listed) else []

    def bounds(self, path: str) -> tuple[list[Decimal], list[Decimal]]:
        """The least and the greatest numbers that the field allows, which lazy answers clamp to."""
        least: list[Decimal] = []
        most: list[Decimal] = []
        for form in forms(self.schema(path)):
            for side, name, inward in ((least, "Minimum", 1), (most, "Maximum", -1)):
                if is_number(bound := form.get(name.lower(), "")):
                    side.append(exactly(bound))
                if is_number(bound := form.get(f"exclusive{name}", "")):
                    side += [exactly(bound) + inward * Decimal(10) ** -n for n in range(7)]
            if len(options := [exactly(o) for o in form.get("enum", ()) if is_number(o)]) > 1:
                least.append(min(options))
                most.append(max(options))
        return least, most

    def was_offered(self, path: str, value: Json) -> bool:
        """Whether the model was shown the value among those of the field's table."""
        tables = (table for pattern, table in self._tables.items() if names(pattern, path))
        known = any(value in table.identities for table in tables)
        return known and any(same(value, leaf) for _, leaf in leaves(self._shown))

    def was_looked_up(self, fact: Json) -> bool:
        """Whether a narrowing's fact comes from outside the contract and the request."""
        texts = (text for _, leaf in leaves(fact) if (text := _text(leaf)))
        # What was cut to fit may be the start of any text.
        return not any(text in self._own_texts or text.endswith("...") for text in texts)

    def issues_at(self, path: str) -> list[Issue]:
        """The issues at, above and below a path."""
        at, below = self._issues
        found = {*below.get(path, ()), *(n for above in lineage(path) for n in at.get(above, ()))}
        return [self.case.issues[n] for n in sorted(found)]

    @cached_property
    def request(self) -> list[Passage]:
        return self._passages(self.case.input.context.get("request"))

    def faulty(self, written: Written) -> list[Passage]:
        """The value that was replaced or, for a new key, those that went from beside it."""
        gone = self._removed[parent(written.path)] if written.old is MISSING else written.old
        return [] if self.yields_to_request(gone, written.new) else self._passages(gone)

    def yields_to_request(self, old: Json, new: Json) -> bool:
        """Whether a short value replaces free text, which as prose cannot outvote a request."""
        if not (self.request and isinstance(old, str)) or isinstance(new, dict | list):
            return False
        was = self.passage(old[:MAX_CHARACTERS])
        if was.length <= FEW_WORDS or self.passage(str(new)).length > FEW_WORDS:
            return False
        return self.passage(was.text.without(was.mentions).cased).length > FEW_WORDS

    def evidence(self, written: Written) -> list[Passage]:
        """An issue's message is not among it: that names the bound that a lazy answer clamps to."""
        issues = self.issues_at(written.path)[:NEAREST]
        return self._passages([dict(issue.evidence) for issue in issues]) + self._looked_up

    def texts_around(self, path: str, *, own_item: bool = False) -> list[Passage]:
        """The contract's texts, nearest first. A list's other items speak only of themselves."""
        texts: list[Json] = []
        while path and len(texts) < NEAREST:
            inner, path = path, parent(path)
            holder = get(self.before, path)
            if isinstance(holder, list) and own_item:
                break
            others = members(holder) if isinstance(holder, dict) else ()
            found = (leaf for k, v in others if child(path, k) != inner for _, leaf in leaves(v))
            texts += (leaf for leaf in islice(found, 5 * NEAREST) if isinstance(leaf, str))
        return self._passages(texts[:NEAREST])

    @cached_property
    def item_names(self) -> set[str]:
        """The texts by which the contract calls its own items, such as each step's `id`."""
        texts = ((path, leaf) for path, leaf in leaves(self.before) if isinstance(leaf, str))
        return {self.passage(t).text.cased for at, t in texts if _NAMING_KEY.search(key_of(at))}

    def notes(self, holder: str) -> dict[str, str]:
        """An object's texts under keys that its schema does not name. They are no fields."""
        named = self.outline.place(holder, self.before).names
        items = islice(members(get(self.before, holder)), NEAREST) if named else ()
        return {child(holder, k): v for k, v in items if k not in named and isinstance(v, str)}

    def stays(self, path: str) -> bool:
        return self._replaced.isdisjoint(lineage(path))

    @cached_property
    def _replaced(self) -> set[str]:
        return {each.path for each in self.every if each.old is not MISSING}

    @cached_property
    def _removed(self) -> dict[str, list[Json]]:
        removed = defaultdict(list)
        for each in self.every:
            if each.new is MISSING:
                removed[parent(each.path)].append(each.old)
        return removed

    @cached_property
    def _issues(self) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        at, below = defaultdict(list), defaultdict(list)
        for number, issue in enumerate(self.case.issues):
            for path in {issue.path, *issue.causes}:
                at[path].append(number)
                for above in lineage(path):
                    below[above].append(number)
        return at, below

    @cached_property
    def _own_texts(self) -> set[str]:
        own = leaves([self.before, self.case.input.context.get("request")])
        keys = {key for issue in self.case.issues for key in split(issue.target)}
        return {_text(leaf) for _, leaf in own} | keys

    @cached_property
    def _looked_up(self) -> list[Passage]:
        """What a narrowing showed the model from outside the contract and the request.

        A table's values are options to choose from, and speak for none of them.
        """
        shown = {text for _, leaf in leaves(self._shown) if (text := _text(leaf))}
        shown = {t for t in shown if not any(t in own.identities for own in self._tables.values())}
        return self._passages(sorted(filter(self.was_looked_up, shown)))

    def _passages(self, value: Json) -> list[Passage]:
        texts = dict.fromkeys(_text(leaf) for _, leaf in leaves(value))
        return [self.passage(t) for t in texts if t.strip() and len(t) <= MAX_CHARACTERS]


def long_request(case: Case) -> str | None:
    """Why no model is asked, if the request is past the limit."""
    request = case.input.context.get("request")
    size = len(request if isinstance(request, str) else dumps(request).decode())
    if size <= MAX_CHARACTERS:
        return None
    return (
        f"the request has {size:,} characters, and a model is asked only about one of at most "
        f"{MAX_CHARACTERS:,}; pass only the part that the contract answers"
    )


def key_of(path: str) -> str:
    return next((key for key in reversed(split(path)) if not key.isdigit()), "value")


def forms(schema: Json) -> Iterator[dict[str, Json]]:
    """A value's schema and each of its branches."""
    if isinstance(schema, dict):
        yield schema
        for key in ("anyOf", "oneOf", "allOf"):
            for branch in schema.get(key, ()):
                yield from forms(branch)


def _text(leaf: Json) -> str:
    """A JSON number has no locale. With an exponent, 1.250 cannot be taken for a thousand."""
    if not (is_number(leaf) or isinstance(leaf, bool)):
        return leaf if isinstance(leaf, str) else ""
    text = dumps(leaf).decode().lower()
    return f"{text}e0" if "e" not in text and len(text.partition(".")[2]) == 3 else text
