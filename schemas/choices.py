"""Options that differ by contract or by request, as a type's `choices` declares them.

`/jobs/*/needs: /jobs/*` takes its options from the contract, and
`/**/field: context:/columns/*` takes them from the context.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from .json.pointer import find, get, is_pointer, parent
from .json.values import Context, Json
from .json_schema.schema_index import forms

_CONTEXT = "context:"


@dataclass(frozen=True, slots=True)
class Source:
    """Where the options are."""

    pattern: str
    in_context: bool

    @classmethod
    def of(cls, text: str) -> "Source":
        """Raises ValueError unless the text is a path, with or without `context:` before it."""
        pattern = text.removeprefix(_CONTEXT).lstrip()
        if not (pattern and is_pointer(pattern)):
            raise ValueError(
                "expected a path in the contract, such as /jobs/* or /nodes/*/id, or one in the "
                f"context, such as context:/columns/*; got {text!r}"
            )
        return cls(pattern, text.startswith(_CONTEXT))

    def __str__(self) -> str:
        return _CONTEXT * self.in_context + self.pattern

    @property
    def container(self) -> str:
        """The pattern of the lists or objects that hold the options, or of the one option."""
        return parent(self.pattern) if self.pattern.endswith("/*") else self.pattern

    def read(self, contract: Json, context: Context) -> list[Json]:
        """An object gives its keys and a list its items, whether or not the path ends in `*`."""
        options: list[Json] = []
        for _, value in find(dict(context) if self.in_context else contract, self.container):
            if isinstance(value, dict | list):
                options += filter(is_option, value)
            elif is_option(value) and self.container == self.pattern:
                options.append(value)
        return list({(type(option), option): option for option in options}.values())

    def why_empty(self, contract: Json, context: Context) -> str:
        """Why `read` gave nothing, naming no value."""
        owner, document = ("context", dict(context)) if self.in_context else ("contract", contract)
        start = self.pattern.partition("/*")[0]
        holder = get(document, start)
        if not any(find(document, start)):
            return f"the {owner} has no {start}"
        if isinstance(holder, list) and holder and self.container == start:
            return f"the items of {start} are no names; add their field, as in {start}/*/name"
        return f"the {owner} has nothing there"


def is_option(value: Json) -> bool:
    """Null is never one: whether a value may be null is for the schema to say."""
    return not isinstance(value, dict | list | None)


@dataclass(frozen=True)
class Choice:
    """One entry of `choices`, with the options that it has for one contract."""

    pattern: str
    source: Source
    options: list[Json]

    @cached_property
    def texts(self) -> dict[str, None]:
        """The options that could be a key."""
        return dict.fromkeys(option for option in self.options if isinstance(option, str))

    @property
    def names_members(self) -> bool:
        """Whether the pattern ends in `*`, which may then stand for a key that is the name."""
        return self.pattern.endswith("/*")

    def has(self, value: Json) -> bool:
        return value in self.texts if isinstance(value, str) else forms.among(value, self.options)

    def plainly_allows(self, value: Json) -> bool:
        """A quick test for an option or a list of them. It does not need the schema."""
        items = value if isinstance(value, list) else (value,)
        return all(isinstance(item, str) and item in self.texts for item in items)


def read_choices(declared: Mapping[str, str], contract: Json, context: Context) -> Iterator[Choice]:
    """Each entry with its options. It has none if its source is missing or empty."""
    read: dict[Source, list[Json]] = {}
    for pattern, text in declared.items():
        if (source := Source.of(text)) not in read:
            read[source] = source.read(contract, context)
        yield Choice(pattern, source, read[source])
