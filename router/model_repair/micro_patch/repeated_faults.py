"""Asking once about a mistake that is repeated in many places.

If forty order lines say "kilo" for `kg`, one question should repair them all. That is only right
when the answer follows from the mistake itself. A missing quantity, a 0 or "a few" may mean
something else on every line.

So the shared question shows only facts that hold in every place, and afterwards we check that
nothing in the request or the contract points to another answer. If the answer is not evident from
the wrong value, as `kg` is from "kilo", a few places are also asked about one by one, and must
agree.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from ....schemas.case import Case
from ....schemas.contract_type import ContractType
from ....schemas.issue import Issue
from ....schemas.json.pointer import child, get, leaves, lineage, parent, split
from ....schemas.json.values import Json, dumps, is_number, same
from ....schemas.json_schema.messages import UNION_CODES
from ....schemas.model import Target
from ....schemas.patch import Operation
from ....schemas.text.claims import claim_of, is_placeholder
from ....schemas.text.passage import Passage
from ....schemas.text.spelling import near
from ....schemas.text.words import bare
from ...guards.change import key_of
from ..dialogue import Round, cut
from .keys import absent_keys, is_removable, moved, other_levels
from .narrowing import entries, scalars

# The fewest repeats that share a question. Two faults fit in one call with their own facts.
_FEWEST = 3
_EXAMPLES = 3
# An option of up to this many letters may be an abbreviation, or occur in a word by chance.
_SHORT = 3
_FOR_EXAMPLE = 80
# Where one of these types is expected, a string may be the right value in the wrong form.
_RESHAPED = frozenset({"array", "boolean", "object"})
# Text with letters, an email address and a URL.
_KINDS_OF_TEXT = tuple(map(re.compile, (r"[^\W\d]", r"\w@\w", r"^\w+://")))

Repeats = Mapping[str, Sequence[str]]
"""Maps each path that is asked about to the other paths with the same fault."""


def repeated_faults(contract_type: ContractType, case: Case, issues: Sequence[Issue]) -> Repeats:
    """Find the groups of issues that are the same mistake and may share one answer."""
    if len(issues) < _FEWEST:
        return {}
    at = Counter(issue.target for issue in issues)
    holding = {path for target in at for path in lineage(target)[1:]}
    lacking: dict[str, list[str]] = {}
    for issue in (issue for issue in case.issues if issue.code == "required"):
        lacking.setdefault(parent(issue.path), []).append(split(issue.path)[-1])
    groups: dict[Hashable, list[str]] = {}
    for issue in issues:
        path = issue.target
        alone = at[path] == 1 and path not in holding and at.keys().isdisjoint(lineage(path)[1:])
        if alone and (mistake := _signature(contract_type, case, issue)):
            # An unknown key most likely means a required key that its object lacks, so group by the
            # missing keys too.
            wanted = lacking.get(parent(path), ()) if issue.unknown_key else ()
            groups.setdefault((mistake, *wanted), []).append(path)
    return {
        paths[0]: paths[1:]
        for paths in groups.values()
        if len(paths) >= _FEWEST and _Mistake(contract_type, case, paths).may_have_one_answer()
    }


def _signature(contract_type: ContractType, case: Case, issue: Issue) -> Hashable | None:
    """A key that is equal for the same mistake, or None if the issue needs its own question."""
    path, value = issue.target, get(case.contract, issue.target)
    if (
        issue.suspects
        or issue.part
        or (issue.code in UNION_CODES and isinstance(value, dict))
        or not path
    ):
        return None
    place = contract_type.schema_index.place(
        parent(path) if issue.unknown_key else path, case.contract
    )
    if issue.unknown_key:
        # The kind of text matters: `contact` may mean `email` in one place and `phone` in another.
        sort = (
            [bool(each.search(value)) for each in _KINDS_OF_TEXT] if isinstance(value, str) else []
        )
        mistake = [split(path)[-1], type(value).__name__, sort]
    elif _says_something(value, key_of(path), contract_type.locale(case.input.context)):
        mistake = [key_of(path), value, place.choices]
    else:
        return None
    said = [issue.code, issue.message, issue.question, dict(issue.evidence), issue.candidates]
    return dumps([mistake, said]), tuple(tuple(map(id, form)) for form in place.forms)


def _says_something(value: Json, key: str, locale: str | None) -> bool:
    """Whether a wrong value hints at the right one, unlike "", "0" or "N/A"."""
    if not isinstance(value, str):
        return isinstance(value, dict | list) and bool(value)
    own = Passage(value, locale)
    return bool(own.letters.strip("0")) and not is_placeholder(own, Passage(key, locale))


def shared_target(round: Round, target: Target, others: Sequence[str]) -> Target:
    """The target with only the facts that are also true at each of the paths in `others`."""
    contract = round.case.contract
    if target.unknown:
        values = (get(contract, path) for path in others)
        texts = dict.fromkeys(v if isinstance(v, str) else dumps(v).decode() for v in values)
        examples = [cut(text, _FOR_EXAMPLE) for text in list(texts)[:_EXAMPLES]]
        held_in = entries(round.contract_type.schema_index, contract, target.path)
        facts = {name: value for name, value in target.facts.items() if name not in held_in}
        return replace(target, facts=facts | {"in other places": examples})
    beside = [scalars(get(contract, parent(path))) for path in others]
    shared = {
        name: value
        for name, value in target.facts.items()
        if name == split(target.path)[-1]
        or name in target.issues[0].evidence
        or all(each.get(name) == value for each in beside)
    }
    return replace(target, facts=shared, request="", removable=False)


def copy_operations(
    round: Round, patch: Sequence[Operation], repeats: Repeats
) -> list[Operation] | None:
    """Copy each answer to the other paths with the same fault. None if that may be wrong."""
    made: list[Operation] = []
    for operation, mistake in _shared(round, patch, repeats):
        if not mistake.is_answered_by(_answer(operation)):
            return None
        others = repeats[_subject(operation)]
        if "value" in operation:
            made += (operation | {"path": other} for other in others)
        else:
            made += _for_keys(round, operation, others)
    return made


def is_evident(round: Round, patch: Sequence[Operation], repeats: Repeats) -> bool:
    """Whether each shared answer is evident from its wrong value, so needs no spot checks."""
    return all(mistake.shows(_answer(each)) for each, mistake in _shared(round, patch, repeats))


def confirmed_rest(
    shared: Sequence[Operation], own: Sequence[Operation], repeats: Repeats
) -> Iterator[Operation]:
    """Yield the `shared` operations for the paths that were not asked about individually.

    `own` has the individual answers. A group's operations are yielded only if at least two of its
    paths have such an answer, and those all equal the shared answer.
    """
    expected, given = ({_subject(each): each for each in patch} for patch in (shared, own))
    for first, others in repeats.items():
        paths = [path for path in (first, *others) if path in expected]
        asked = [path for path in paths if path in given]
        if len(asked) > 1 and all(same(given[path], expected[path]) for path in asked):
            yield from (expected[path] for path in paths if path not in given)


def _shared(
    round: Round, patch: Sequence[Operation], repeats: Repeats
) -> Iterator[tuple[Operation, "_Mistake"]]:
    for operation in patch:
        if (path := _subject(operation)) in repeats:
            yield operation, _Mistake(round.contract_type, round.case, [path, *repeats[path]])


def _subject(operation: Operation) -> str:
    """The path of the fault that an operation repairs."""
    return str(operation["from" if operation["op"] == "move" else "path"])


def _answer(operation: Operation) -> Json:
    """The new value that an operation sets, or the new key for a move."""
    return split(operation["path"])[-1] if operation["op"] == "move" else operation.get("value")


def _for_keys(round: Round, operation: Operation, others: Sequence[str]) -> Iterator[Operation]:
    """Repeat a key's move or removal. Where that is not possible, the issue stays open."""
    contract_type, contract = round.contract_type, round.case.contract
    if operation["op"] == "remove":
        removable = (path for path in others if is_removable(contract_type, contract, path))
        yield from ({"op": "remove", "path": path} for path in removable)
        return

    def places(path: str) -> dict[str, str]:
        beside = {
            key: child(parent(path), key) for key in absent_keys(contract_type, contract, path)
        }
        return beside | other_levels(contract_type, contract, path)

    answers = [label for label, to in places(operation["from"]).items() if to == operation["path"]]
    # Keys in several list items may all move up to the same path. Only the first one does.
    taken = {operation["path"]}
    for path in others:
        if (to := places(path).get(answers[0])) and to not in taken:
            taken.add(to)
            yield from moved(contract, path, to)


class _Mistake:
    """One wrong value or unknown key that occurs at each of `paths`."""

    def __init__(self, contract_type: ContractType, case: Case, paths: Sequence[str]) -> None:
        index, first = contract_type.schema_index, paths[0]
        self._contract, self._paths = case.contract, paths
        self._request = case.input.context.get("request")
        self._locale = contract_type.locale(case.input.context)
        self._place = index.place(first, case.contract)
        self._wrong, self._options = get(case.contract, first), self._place.choices
        self._is_key = any(issue.unknown_key and issue.path == first for issue in case.issues)
        if self._is_key:  # a key has options only if `choices` lists them
            self._wrong, self._options = split(first)[-1], index.offered(first, case.contract)

    def may_have_one_answer(self) -> bool:
        """Whether a shared question is worth asking.

        It is not for the wrong value "db" with the options "db-a" and "db-b", since each occurrence
        may mean either.
        """
        if self._options:
            spelled = self._spelled()
            return len(spelled) == 1 or (not spelled and len(self._named()) < 2)
        reshaped = not isinstance(self._wrong, str) or self._place.types & _RESHAPED
        return bool(self._is_key or reshaped) or any(
            not mention.weak for mention in self._read(self._wrong).mentions
        )

    def is_answered_by(self, answer: Json) -> bool:
        """Whether the model's answer can be applied at every path that has this mistake.

        An enum's option can, unless the request or the contract points to another option. Any other
        value must be stated by the wrong value itself, as 3 is by "three nights".
        """
        if isinstance(answer, bool):
            about_key = self._states(self._read(self._request), key_of(self._paths[0]))
            return not (about_key or self._is_told_apart())
        if self._options:
            if self._spelled() == [answer]:
                return True
            return self._named() in ([], [answer]) and (
                self.shows(answer) or not self._is_told_apart()
            )
        if self._is_key:
            return True
        own = self._read(self._wrong)
        several = is_number(answer) and len(own.values("number")) > 1  # as in "2 or 3"
        return not several and all(self._states(own, leaf) for _, leaf in leaves(answer))

    def shows(self, answer: Json) -> bool:
        """Whether the answer is evident from the wrong value, as the option `kg` is from "kilo"."""
        if not self._options:
            return not isinstance(answer, bool)
        start = bare(str(self._wrong))[:1]
        alike = [option for option in self._options if bare(str(option))[:1] == start]
        return self._spelled() == [answer] or (alike == [answer] and len(str(answer)) <= _SHORT)

    def _spelled(self) -> list[Json]:
        """The options that contain the wrong value or are part of it, or else resemble it."""
        name, options = bare(str(self._wrong)), [(bare(str(o)), o) for o in self._options]
        parts = [o for own, o in options if name in own or (len(own) >= _SHORT and own in name)]
        close = [] if parts else near(name, (own for own, _ in options), cutoff=0.8)
        return parts or [option for own, option in options if own in close]

    def _named(self) -> list[Json]:
        """The options that are mentioned in the request, or in a value beside one of the faults."""
        beside = [value for path in self._paths for value in self._beside(path)]
        facts = self._read([self._request, beside])
        return [option for option in self._options if self._states(facts, option)]

    def _is_told_apart(self) -> bool:
        """Whether the request names only some of the faulty items, so their answers may differ."""
        request = self._read(self._request)
        if not self._request or self._states(request, self._wrong):
            return False
        texts = Counter(
            text
            for path in self._paths
            for text in {*self._beside(path), *split(path)}
            if isinstance(text, str) and not text.isdigit()
        )
        return any(n < len(self._paths) and self._states(request, t) for t, n in texts.items())

    def _beside(self, path: str) -> list[Json]:
        values = scalars(get(self._contract, parent(path))).values()
        return [value for value in values if value != self._wrong]

    def _read(self, value: Json) -> Passage:
        text = "\n".join(str(leaf) for _, leaf in leaves(value) if leaf is not None)
        return Passage(text, self._locale)

    def _states(self, passage: Passage, value: Json) -> bool:
        claim = claim_of(value, self._read)
        return claim is not None and bool(claim.found_in(passage))
