"""Hides one contract's private values in whatever is shown to a model or a person.

A mask needs only the private paths and the document, and no contract type. So a command that has
only a stored outcome can mask it in the same way as the gate did.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from string import ascii_lowercase

from ..issue import Issue
from ..json.pointer import (
    child,
    covered,
    find,
    get,
    join,
    lineage,
    member,
    members,
    split,
    starred,
    walk,
    within,
)
from ..json.values import MISSING, Json, dumps, is_number, same
from ..json_schema.messages import quote
from ..patch import Operation
from .recurrences import Recurrences, is_findable, reduce

REDACTED = "<redacted>"
ANY_MASK = re.compile(r"(<redacted(?:-zz[a-z]+|#[0-9]+)?>)")
"""Matches any mask: `<redacted>`, `<redacted-zza>` in a prompt, or `<redacted#2>` for a key."""

_MASKED_KEY = re.compile(r"<redacted#([0-9]{1,9})>")
_WORD = re.compile(r"[^\W_]+")
_PLAIN_WORD = re.compile(r"[A-Za-z ]{1,7}")
_PLACE = re.compile(r" at line [0-9]+,? column [0-9]+")
_VALUE_IN_TEXT = re.compile(r"""[:,\[]\s*+["']?([^"',:\[\]{}]++)["']?\s*+(?=[,\]}])""")
_FROM_A_VALIDATOR = ("value_error", "assertion_error")


class Mask:
    """Masks the private values of one document. An instance is false if there are none.

    - `paths` are the patterns or pointers of the private values.
    - `document` is the contract. If it is MISSING because the text could not be parsed, everything
      counts as private.
    - `known_keys` are the keys that the schema names, which are never masked.
    - `also` are more private values to hide, such as those that a repair replaced.
    - `schema` is the text of the schema. Its words are public, so `own_text` does not mask them.
    - `issues` are the contract's issues.
    """

    def __init__(
        self,
        paths: Collection[str],
        document: Json,
        known_keys: Collection[str] = (),
        also: Iterable[Json] = (),
        schema: str = "",
        issues: Iterable[Issue] = (),
    ) -> None:
        self.document, self._known_keys, self._further = document, known_keys, also
        self._schema, self._issues = schema, issues
        self.paths = dict.fromkeys(paths if document is not MISSING or not paths else [""])
        self._patterns = [path for path in self.paths if "*" in path]

    def __bool__(self) -> bool:
        return bool(self.paths)

    def covers(self, pointer: str) -> bool:
        """Whether the value at `pointer` is private, or is inside one that is."""
        return any(p in self.paths for p in lineage(pointer)) or covered(self._patterns, pointer)

    @cached_property
    def contract(self) -> Json:
        """The document with its private values masked."""
        return self.value(self.document, "")

    def values(self) -> list[Json]:
        return [*self._values.values(), *self._also]

    def at(self, pointer: str) -> Json:
        """The masked value at a pointer, or MISSING. The pointer may contain masked keys."""
        pointer = real_path(pointer, self.document)
        return self.value(get(self.document, pointer), pointer)

    def value(self, value: Json, at: str | None = None) -> Json:
        """A masked copy of a value. `at` is its pointer, or None if it is not from the contract."""
        if not self or value is MISSING:
            return value
        if at is not None and self.covers(at):
            return self._mask_at(at)
        if self.covers("") or (at is None and self._has_faulty_value):
            # We do not know the real private values (the text was unparsable, or a value is wrong
            # or missing), so we cannot search for them. Hide everything.
            return dict.fromkeys(value, REDACTED) if isinstance(value, dict) else value and REDACTED
        return self._masked(value, at, "")

    def path(self, pointer: str) -> str:
        """The pointer with a mask for each key that is private data. `real_path` undoes it."""
        if not self:
            return pointer
        holder, here, shown = self.document, "", ""
        for key in split(pointer):
            name = key
            if not (isinstance(holder, list) and key.isdecimal()) and self._hides(key, here):
                keys = list(holder) if isinstance(holder, dict) else []
                name = _key_mask(keys.index(key) + 1) if key in keys else REDACTED
            holder, here, shown = member(holder, key), child(here, key), child(shown, name)
        return shown

    def text(self, text: str) -> str:
        """The text with each occurrence of a private value masked."""
        return self._replaced(text, ours=False)

    def own_text(self, text: str) -> str:
        """Like `text`, for a prompt or a message that we built from parts that are already masked.

        In such a text, a short plain word or a word from the schema is part of our own wording. It
        is kept even if it equals a private value, because masking it would spoil the text and let a
        reader guess the value.
        """
        return self._replaced(text, ours=True)

    def issue_with_masked_text(self, issue: Issue, *, of_shape: bool) -> Issue:
        """The issue with its message, question and evidence masked.

        Its paths and candidates stay, because repairs still need them. `of_shape` says that the
        issue comes from the JSON Schema or the pydantic model, and not from a rule.
        """
        found = get(self.document, issue.path)
        is_private = any(map(self.covers, (issue.path, *issue.causes)))
        of_shape = of_shape and issue.code not in _FROM_A_VALIDATOR
        wanted, got, _ = issue.message.partition(", got ")
        if of_shape and got and wanted.startswith("expected ") and found is not MISSING:
            return replace(issue, message=wanted + got + quote(self.value(found, issue.path)))
        about: list[Json] = []
        if is_private:
            about = [get(self.document, path) for path in (issue.path, *issue.causes)]
            about += issue.candidates
        elif of_shape and isinstance(found, dict | list):
            # The message may quote private values from inside the container.
            about = [value for path, value in self._values.items() if within(path, issue.path)]
        texts = list(self._texts(about, with_booleans=True))
        shown = self.value(found, issue.path) if isinstance(found, str | dict | list) else found
        own = Mask([""], list(issue.candidates) if is_private else [])

        def masked(text: str) -> str:
            for limit in (80, 40) if shown != found else ():  # the lengths that messages quote
                text = text.replace(quote(found, limit), quote(shown, limit))
            return _without_words(own.text(self.text(text)), texts, parts=is_private)

        return replace(
            issue,
            message=masked(issue.message),
            question=issue.question and masked(issue.question),
            evidence={} if is_private else self.value(dict(issue.evidence)),
        )

    def issue_with_masked_paths(self, issue: Issue) -> Issue:
        """The issue with its paths masked, and with no candidate that contains a private value."""
        if not self:
            return issue
        offered = () if any(map(self.covers, issue.causes)) else issue.candidates
        public = [c for c in offered if self.own_text(text := _spelled(c)) == text]
        return replace(
            issue,
            path=self.path(issue.path),
            cause=issue.cause and self.path(issue.cause),
            suspects=tuple(map(self.path, issue.suspects)),
            candidates=issue.candidates if len(public) == len(issue.candidates) else public or (),
        )

    def operation(self, operation: Operation) -> Operation:
        """Mask a patch operation. Its value is hidden if the contract now has a different one."""
        if not self:
            return operation
        path = operation["path"]
        shown = {"op": operation["op"], "path": self.path(path)}
        if "value" in operation:
            stayed = same(operation["value"], get(self.document, path))
            shown["value"] = self.at(path) if stayed else REDACTED
        return shown

    def _mask_at(self, at: str | None) -> str:
        """The mask to show for the private value at the pointer `at`."""
        return REDACTED

    def _mask_for_copy(self, recurrence: Json) -> str:
        """The mask to show for a copy of a private value that was found somewhere else."""
        return REDACTED

    def _masked(self, value: Json, at: str | None, key: str) -> Json:
        if at is None and not isinstance(value, dict | list) and (key, dumps(value)) in self._pairs:
            return self._mask_for_copy(value)  # same key and value as a private one
        if at is not None and at in self._values:
            return self._mask_at(at)
        if isinstance(value, dict):
            return {
                _key_mask(number) if self._hides(name, None) else name: self._masked(
                    item, None if at is None else child(at, name), name
                )
                for number, (name, item) in enumerate(value.items(), 1)
            }
        if isinstance(value, list | tuple):
            paths = (None if at is None else child(at, n) for n in range(len(value)))
            return [self._masked(item, path, key) for item, path in zip(value, paths, strict=True)]
        if is_number(value) and any(map(self._recurrences.spans, _spellings(value))):
            return self._mask_for_copy(value)
        return self.text(value) if isinstance(value, str) else value

    def _hides(self, key: str, holder: str | None) -> bool:
        """Whether a key of the object at the pointer `holder` has to be masked."""
        if key in self._known_keys:
            return False
        return (holder is not None and self.covers(holder)) or self.text(key) != key

    def _replaced(self, text: str, *, ours: bool) -> str:
        if not self:
            return text
        pieces: list[str] = []
        for number, piece in enumerate(ANY_MASK.split(text)):
            done = 0
            for start, end in () if number % 2 else self._recurrences.spans(piece):
                found = piece[start:end]
                if not (ours and (_PLAIN_WORD.fullmatch(found) or reduce(found) in self._schema)):
                    pieces += piece[done:start], self._mask_for_copy(found)
                    done = end
            pieces.append(piece[done:])
        return "".join(pieces)

    @cached_property
    def _has_faulty_value(self) -> bool:
        """Whether a private value is wrong or missing, so that we do not know the real value."""
        return any(self.covers(path) for issue in self._issues for path in issue.causes)

    @cached_property
    def _also(self) -> list[Json]:
        """The extra private values, read on first use because `also` may be a slow generator."""
        return list(self._further)

    @cached_property
    def _values(self) -> dict[str, Json]:
        """The document's private values, by pointer."""
        if self.document is MISSING:
            return {}
        return dict(each for path in self.paths for each in find(self.document, path))

    @cached_property
    def _pairs(self) -> set[tuple[str, bytes]]:
        """Each private scalar as (the key that it is under, its JSON text)."""

        def pairs(value: Json, key: str) -> Iterator[tuple[str, bytes]]:
            if not isinstance(value, dict | list):
                yield key, dumps(value)
            for name, item in members(value):
                yield from pairs(item, name if isinstance(name, str) else key)

        return {
            pair
            for path, value in self._values.items()
            for pair in pairs(value, next((k for k in split(path)[::-1] if not k.isdigit()), ""))
        }

    @cached_property
    def _recurrences(self) -> Recurrences:
        texts = list(self._texts(self.values()))
        # A value such as 12 is too short to search for alone, so add its key, as in `pin=12`.
        short = (pair for pair in self._pairs if len(pair[1]) < 9 and pair[1] != b"null")
        pairs = [(key, text.decode().strip('"')) for key, text in short]
        texts += (f"{k} {text}" for k, text in pairs if reduce(text) and not is_findable(text))
        return Recurrences(texts)

    def _texts(self, value: Json, *, with_booleans: bool = False) -> Iterator[str]:
        """The strings and numbers inside a value, and the keys that the schema does not name."""
        for each in walk(value):
            if isinstance(each, str):
                yield each
                if each.lstrip()[:1] in ("{", "["):
                    yield from _VALUE_IN_TEXT.findall(each)
            elif is_number(each):
                yield from _spellings(each)
            elif isinstance(each, bool) and with_booleans:
                yield str(each)
            elif isinstance(each, dict):
                yield from (key for key in each if key not in self._known_keys)


class LabelledMask(Mask):
    """A mask for a model's prompt, which lets us put the real values back into the answer.

    Each private value gets its own label, so that a model cannot swap two of them unnoticed. Labels
    are made of letters, as in `<redacted-zza>`, because the evidence guard would mistake a digit
    for a number that the request states.
    """

    @cached_property
    def recurrences(self) -> dict[str, Json]:
        """Maps each label that masks a copy of a private value to the text that it replaced."""
        return {}

    @cached_property
    def _labels(self) -> dict[object, str]:
        return {}

    def _mask_at(self, at: str | None) -> str:
        return self._label(("at", at))

    def _mask_for_copy(self, recurrence: Json) -> str:
        label = self._label(dumps(recurrence))
        self.recurrences[label] = recurrence
        return label

    def _label(self, key: object) -> str:
        letters = "".join(ascii_lowercase[int(digit)] for digit in str(len(self._labels)))
        return self._labels.setdefault(key, f"<redacted-zz{letters}>")


def real_path(pointer: str, document: Json) -> str:
    """Undo `Mask.path`. A masked key such as `<redacted#2>` becomes the object's second key."""
    if "<redacted#" not in pointer:
        return pointer
    real = ""
    for key in split(pointer):
        masked = _MASKED_KEY.fullmatch(key)
        if masked and isinstance(document, dict) and key not in document:
            key = next(iter(list(document)[int(masked[1]) - 1 :]), key)
        real, document = child(real, key), member(document, key)
    return real


def starred_keys(pointer: str, known_keys: Collection[str]) -> str:
    """The pointer with `*` for each index, and for each key that the schema does not name."""
    return starred(join(key if key in known_keys else "*" for key in split(pointer)))


def unreadable(issue: Issue, *, yaml: bool = False) -> Issue:
    """Reword a parse error so that it quotes none of the text, since any of it may be private."""
    places = _PLACE.findall(issue.message)
    kind, wanted = ("YAML", "YAML in a closed code fence") if yaml else ("JSON", "JSON")
    problem = f"the text is not one whole {kind} document ({issue.code}{''.join(places[-1:])})"
    return Issue(issue.code, "", f"{problem}; send all of the {wanted}, and nothing else")


def _key_mask(position: int) -> str:
    return f"<redacted#{position}>"


def _spelled(value: Json) -> str:
    return value if isinstance(value, str) else dumps(value).decode()


def _spellings(number: Json) -> set[str]:
    """A number as it was written and as a sentence would have it, such as 8.5e4 and 85000."""
    plain = str(number) if isinstance(number, int) else repr(float(number)).removesuffix(".0")
    return {dumps(number).decode(), plain}


def _without_words(text: str, values: Collection[str], *, parts: bool) -> str:
    """Mask each word of a message that equals one of the values, however short the value is.

    With `parts`, also mask a word that is only a part of a value.
    """
    if not values:
        return text
    cores = set(map(reduce, values))
    joined = " ".join(cores) if parts else ""

    def masked(word: re.Match[str]) -> str:
        core = reduce(word[0])
        is_part = len(core) >= (2 if core.isdigit() else 4) and core in joined
        return REDACTED if is_part or core in cores else word[0]

    pieces = enumerate(ANY_MASK.split(text))
    return "".join(piece if number % 2 else _WORD.sub(masked, piece) for number, piece in pieces)
