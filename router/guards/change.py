"""What every guard works with: the values that a model changed, and the texts to judge them by.

Three kinds of text can support a value. The *request* is what the user asked for. The *faulty*
value is what the model's answer replaced. The *evidence* is what a rule attached to its issue.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

from ...schemas.case import Case
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue
from ...schemas.json.pointer import child, get, leaves, lineage, members, names, parent, split
from ...schemas.json.values import MISSING, Json, digest, dumps, exactly, is_number, same
from ...schemas.json_schema.normal_form import branches
from ...schemas.model import ModelReply, Target
from ...schemas.patch import Operation, Tier
from ...schemas.policy import Guard, MicroPatch, ModelTier, Reconsider
from ...schemas.references import Table
from ...schemas.text.passage import Passage, passage_cache
from ..applier.diff import diff
from ..applier.rfc6902 import patched
from ..model_repair.dialogue import is_scored

MAX_CHARACTERS = 100_000
"""The longest request that a model is asked about, and the longest text that supports a value."""
NEAREST = 200
"""How many of the contract's other values we read when judging one value, nearest first."""
FEW_WORDS = 4
"""A text with more words than this is treated as free text, and not as a name or a label."""
_NAMING_KEY = re.compile(r"(?:^|[_-])(?i:id|name|key)$|[a-z](?:Id|ID|Name|Key)$")


class Doubt(NamedTuple):
    """A reason to hold back the answer for the value at `path`."""

    path: str
    why: str

    @classmethod
    def of(cls, guard: Guard, path: str, why: str) -> "Doubt":
        return cls(path, f"the {guard} guard: {why}")


class GuardContext:
    """What the guards know about one attempt at a repair before the model has answered.

    `targets` are the values that tier 2 asks for. Tier 3 has no targets, as its model sees the
    whole contract. `has_second` is true if a second model is configured.
    """

    def __init__(
        self,
        contract_type: ContractType,
        case: Case,
        tier: Tier,
        targets: Sequence[Target],
        has_second: bool,
    ) -> None:
        self.contract_type, self.case, self.tier = contract_type, case, tier
        self.targets, self.has_second = targets, has_second
        self.is_micro_patch = tier is Tier.MICRO_PATCH
        self.policy: ModelTier
        if self.is_micro_patch:
            self.policy = contract_type.policy.micro_patch or MicroPatch(allow=())
        else:
            self.policy = contract_type.policy.reconsider or Reconsider(allow=())
        self.guards = self.policy.guards


class Written(NamedTuple):
    """One changed value. `old` is MISSING if it was added, and `new` if it was removed."""

    path: str
    old: Json
    new: Json


class ModelChange:
    """The values that a model's answer changed, with the texts that could support them.

    `every` lists all changed values, including removed ones. An answer may change thousands of
    them, so anything that needs a pass over the whole contract is computed once and cached.
    """

    def __init__(
        self, ctx: GuardContext, patch: list[Operation], after: Json, replies: Sequence[ModelReply]
    ) -> None:
        contract_type, case = ctx.contract_type, ctx.case
        self.ctx, self.patch, self.replies = ctx, patch, replies
        self.case, self.before, self.after = case, case.contract, after
        self._shown = [target.facts for target in ctx.targets]
        self.schema_index, self.composed = contract_type.schema_index, contract_type.policy.composed
        self._tables = {at: t for at, t in contract_type.resolvers.items() if isinstance(t, Table)}
        self.locale = contract_type.locale(case.input.context)
        self.passage = passage_cache(self.locale)
        self.schema = cache(lambda path: self.schema_index.at(path, self.before))
        self.every = [
            Written(
                step["path"],
                MISSING if step["op"] == "add" else get(self.before, step["path"]),
                step.get("value", MISSING),
            )
            for step in self._difference()
        ]

    def _difference(self) -> Sequence[Operation]:
        """Return what really changed, whatever the patch claims."""
        if not self.ctx.is_micro_patch:
            return self.patch  # tier 3's patch was computed by `diff` in the first place
        # An empty object that is added only so that a key can move into it is not a new value.
        before = self.before
        holders = {parent(step["path"]) for step in self.patch if step["op"] == "move"}
        made = [step for step in self.patch if step["path"] in holders and step.get("value") == {}]
        if made and all(get(before, step["path"]) is MISSING for step in made):
            before = patched(before, made)
        return list(diff(before, self.after))

    @cached_property
    def gets_second_question(self) -> bool:
        """Whether the `second_question` guard runs. At tier 3 it needs a second model."""
        has_reader = self.ctx.is_micro_patch or self.ctx.has_second
        return "second_question" in self.ctx.guards and bool(self.replies) and has_reader

    @cached_property
    def needs_agreement(self) -> bool:
        """Whether a different model must give the same values before the answer is accepted."""
        return self.gets_second_question and self.ctx.has_second

    @cached_property
    def is_cross_checked(self) -> bool:
        """Whether a different model or the log-probabilities will check the answer as well."""
        has_floor = "confidence" in self.ctx.guards and self.ctx.policy.min_confidence > 0
        return self.needs_agreement or (has_floor and all(map(is_scored, self.replies)))

    @cached_property
    def written(self) -> list[Written]:
        """The values that the model wrote itself. This leaves out values that it only moved."""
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
        """Yield each scalar or empty container inside the written values, with its own path."""
        return ((each, *leaf) for each in self.written for leaf in leaves(each.new, each.path))

    def options(self, path: str, value: Json) -> list[Json]:
        """Return the options of an enum field, or [] if the field is not one.

        A union of an enum and something else counts as an enum only if `value` is one of its
        options.
        """
        if choices := self.schema_index.place(path, self.before).choices:
            return choices
        forms = list(branches(self.schema(path)))
        listed = [each for form in forms for each in form.get("enum", ())]
        listed += [form["const"] for form in forms if "const" in form]
        return listed if any(same(value, each) for each in listed) else []

    def bounds(self, path: str) -> tuple[list[Decimal], list[Decimal]]:
        """Return the lowest and the highest numbers that the field allows.

        For an exclusive bound, the lists have the numbers just inside it, such as 1, 0.1 and 0.01
        for "greater than 0". These are the values that a model gives when it only clamps a number.
        """
        least: list[Decimal] = []
        most: list[Decimal] = []
        for form in branches(self.schema(path)):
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
        """Whether the value is in the field's resolver table and was shown to the model."""
        tables = (table for pattern, table in self._tables.items() if names(pattern, path))
        known = any(value in table.identities for table in tables)
        return known and any(same(value, leaf) for _, leaf in leaves(self._shown))

    def was_looked_up(self, fact: Json) -> bool:
        """Whether a fact in the prompt comes from neither the contract nor the request."""
        texts = (text for _, leaf in leaves(fact) if (text := _as_text(leaf)))
        # A text that ends in "..." may be a shortened copy of the contract's own, so it does not
        # count as looked up.
        return not any(text in self._own_texts or text.endswith("...") for text in texts)

    def issues_at(self, path: str) -> list[Issue]:
        """Return the issues at a path, at its parents and anywhere inside it."""
        at, below = self._issues
        found = {*below.get(path, ()), *(n for above in lineage(path) for n in at.get(above, ()))}
        return [self.case.issues[n] for n in sorted(found)]

    @cached_property
    def request(self) -> list[Passage]:
        """The texts of the user's request."""
        return self._passages(self.case.input.context.get("request"))

    def faulty(self, written: Written) -> list[Passage]:
        """Return the texts of the replaced value. For a new key, use its removed sibling keys."""
        gone = self._removed[parent(written.path)] if written.old is MISSING else written.old
        return [] if self.yields_to_request(gone, written.new) else self._passages(gone)

    def yields_to_request(self, old: Json, new: Json) -> bool:
        """Whether the old value is ignored as evidence, so that only the request counts.

        It is ignored when there is a request and a short value replaces free text. Such text is the
        contract's own prose, which must not be able to overrule the user.
        """
        if not (self.request and isinstance(old, str)) or isinstance(new, dict | list):
            return False
        was = self.passage(old[:MAX_CHARACTERS])
        if was.length <= FEW_WORDS or self.passage(str(new)).length > FEW_WORDS:
            return False
        return self.passage(was.text.without(was.mentions).cased).length > FEW_WORDS

    def evidence(self, written: Written) -> list[Passage]:
        """Return the evidence that rules gave for this value, and facts that were looked up.

        An issue's message is not evidence, because it names the very bound that a guessing model
        would clamp to.
        """
        issues = self.issues_at(written.path)[:NEAREST]
        return self._passages([dict(issue.evidence) for issue in issues]) + self._looked_up

    def texts_around(self, path: str, *, own_item: bool = False) -> list[Passage]:
        """Return the contract's other texts, starting with those nearest to `path`.

        A list's other items are skipped, since they describe only themselves. With `own_item`,
        nothing outside the list item that holds `path` is returned.
        """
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
        """The names that the contract gives its own items, such as the `id` of each step."""
        texts = ((path, leaf) for path, leaf in leaves(self.before) if isinstance(leaf, str))
        return {self.passage(t).text.cased for at, t in texts if _NAMING_KEY.search(key_of(at))}

    def notes(self, holder: str) -> dict[str, str]:
        """Return the strings, by path, that an object has under keys unknown to its schema."""
        named = self.schema_index.place(holder, self.before).names
        items = islice(members(get(self.before, holder)), NEAREST) if named else ()
        return {child(holder, k): v for k, v in items if k not in named and isinstance(v, str)}

    def is_unchanged(self, path: str) -> bool:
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
        """Two indexes from a path to issue numbers: those at the path, and those at or below it."""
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
        return {_as_text(leaf) for _, leaf in own} | keys

    @cached_property
    def _looked_up(self) -> list[Passage]:
        """The texts in the prompt that come from outside the contract and the request.

        The entries of a resolver's table are left out. They are all offered as options, so being in
        the prompt is no evidence that one of them is right.
        """
        shown = {text for _, leaf in leaves(self._shown) if (text := _as_text(leaf))}
        shown = {t for t in shown if not any(t in own.identities for own in self._tables.values())}
        return self._passages(sorted(filter(self.was_looked_up, shown)))

    def _passages(self, value: Json) -> list[Passage]:
        texts = dict.fromkeys(_as_text(leaf) for _, leaf in leaves(value))
        return [self.passage(t) for t in texts if t.strip() and len(t) <= MAX_CHARACTERS]


def long_request(case: Case) -> str | None:
    """If the request is too long to show to a model, return a message that says so."""
    request = case.input.context.get("request")
    size = len(request if isinstance(request, str) else dumps(request).decode())
    if size <= MAX_CHARACTERS:
        return None
    return (
        f"the request has {size:,} characters, and a model is asked only about one of at most "
        f"{MAX_CHARACTERS:,}; pass only the part that the contract answers"
    )


def key_of(path: str) -> str:
    """Return the last key of a path that is not a list index: "tags" for /tags/0."""
    return next((key for key in reversed(split(path)) if not key.isdigit()), "value")


def _as_text(leaf: Json) -> str:
    """Write a scalar as text. 1.250 becomes "1.250e0", so that no locale can read it as 1250."""
    if not (is_number(leaf) or isinstance(leaf, bool)):
        return leaf if isinstance(leaf, str) else ""
    text = dumps(leaf).decode().lower()
    return f"{text}e0" if "e" not in text and len(text.partition(".")[2]) == 3 else text
