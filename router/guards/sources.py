"""The texts that may support a value, and the siblings that have a prior claim on their facts."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from ...schemas.json.pointer import child, get, leaves, lineage, members, parent
from ...schemas.json.values import MISSING, Json, dumps, is_number
from .change import Change, Written, key_of
from .passage import Passage

_NEAREST = 500
"""How many of the contract's values are read for one answer, nearest first."""


class Sources:
    def __init__(self, change: Change) -> None:
        self._change = change
        self._changed = {each.path for each in change.every if each.old is not MISSING}
        self._answered: dict[str, dict[str, Json]] = defaultdict(dict)
        self._removed = defaultdict(list)
        for each in change.every:
            if each.new is MISSING:
                self._removed[parent(each.path)].append(each.old)

    def note(self, path: str, value: Json) -> None:
        """One answer is a sibling to the next."""
        self._answered[parent(path)][path] = self._answered[key_of(path)][path] = value

    def faulty(self, written: Written) -> list[Passage]:
        """The value that was replaced or, for a new key, those that went from beside it."""
        gone = self._removed[parent(written.path)] if written.old is MISSING else written.old
        return self._passages(gone)

    def evidence(self, written: Written) -> list[Passage]:
        """What an issue says is not among it: that names the bound that a lazy answer clamps to."""
        issues = self._change.issues_at(written.path)
        return self._passages([dict(issue.evidence) for issue in issues]) + self._looked_up

    @cached_property
    def request(self) -> list[Passage]:
        return self._passages(self._change.case.input.context.get("request"))

    def prose(self, written: Written, *, own_item: bool = False) -> list[Passage]:
        """The contract's texts, nearest first. A list's other items speak of themselves."""
        texts = (value for value in self._around(written.path, own_item) if isinstance(value, str))
        return self._passages(list(islice(texts, _NEAREST)))

    def siblings(self, path: str, answer: Json, *, neighbours: bool = True) -> list[Json]:
        """The values that stay beside `path`, and under the same key anywhere else.

        A text under a key that the schema does not name is no field, and has used no fact.
        """
        holder = parent(path)
        beside = dict(islice(leaves(get(self._change.before, holder), holder), _NEAREST))
        notes = {at for at, text in self._notes(holder).items() if text != answer}
        beside = {at: value for at, value in beside.items() if at not in notes}
        if neighbours:
            beside |= self._by_key[key_of(path)]
        else:
            beside = {at: value for at, value in beside.items() if parent(at) == holder}
        stay = [value for at, value in beside.items() if self._changed.isdisjoint(lineage(at))]
        answered = self._answered[holder] | (self._answered[key_of(path)] if neighbours else {})
        return [*stay, *answered.values()]

    def sentences(self, written: Written, *, own_item: bool = False) -> list[Passage]:
        """The prose that may mean something, as a neighbouring field's name or code does not."""
        long = [text for text in self.prose(written, own_item=own_item) if text.is_prose]
        return long + self._passages(self._notes(parent(written.path)))

    def _notes(self, holder: str) -> dict[str, str]:
        before = self._change.before
        named = self._change.outline.names(holder, before)
        items = islice(members(get(before, holder)), _NEAREST) if named else ()
        return {child(holder, k): v for k, v in items if k not in named and isinstance(v, str)}

    def _around(self, path: str, own_item: bool) -> Iterator[Json]:
        while path:
            inner, path = path, parent(path)
            holder = get(self._change.before, path)
            if isinstance(holder, list) and own_item:
                return
            for key, value in members(holder) if isinstance(holder, dict) else ():
                if child(path, key) != inner:
                    yield from (leaf for _, leaf in islice(leaves(value), _NEAREST))

    @cached_property
    def _by_key(self) -> dict[str, dict[str, Json]]:
        found: dict[str, dict[str, Json]] = defaultdict(dict)
        wanted = {key_of(path) for _, path, _ in self._change.leaves()}
        for path, value in leaves(self._change.before):
            if (key := key_of(path)) in wanted:
                found[key][path] = value
        return found

    @cached_property
    def _looked_up(self) -> list[Passage]:
        """What a narrowing showed the model from outside the contract and the request.

        A table's values are options to choose from, and speak for none of them.
        """
        shown = {text for _, leaf in leaves(self._change.shown) if (text := _text(leaf))}
        shown = {text for text in shown if not self._change.is_in_a_table(text)}
        if shown:
            shown -= {_text(leaf) for _, leaf in leaves(self._change.before)}
        asked = [passage.text.cased for passage in self.request]
        found = self._passages(sorted(shown))
        return [p for p in found if not any(p.text.cased[:20] in text for text in asked)]

    def _passages(self, value: Json) -> list[Passage]:
        texts = dict.fromkeys(_text(leaf) for _, leaf in leaves(value))
        return [self._change.passage(text) for text in texts if text.strip()]


def _text(leaf: Json) -> str:
    """A JSON number has no locale. With an exponent, 1.250 cannot be taken for a thousand."""
    if is_number(leaf):
        text = dumps(leaf).decode().lower()
        return (
            f"{text}e0"
            if "." in text and "e" not in text and len(text.partition(".")[2]) == 3
            else text
        )
    return leaf if isinstance(leaf, str) else dumps(leaf).decode() if isinstance(leaf, bool) else ""
