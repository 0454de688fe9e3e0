"""A loaded contract type: its shape, its rules and its policy."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, TypeAlias

from .issue import Issue
from .json.pointer import child
from .json.values import Context, Json, digest
from .json_schema.index import SchemaIndex
from .json_schema.unknown_keys import KeyCheck
from .policy import RepairPolicy, TypeSpec
from .private.places import Privacy
from .references import Resolver
from .text.locales import locale_fault

Rule: TypeAlias = Callable[[Json, Context], Iterable[Issue] | Issue | None]
"""Takes a contract that fits its schema, and the context; returns the issues that it finds."""

Derive: TypeAlias = Callable[[Json, Context], Json]
"""Takes the object that holds a derived field, and the context; returns the field's value."""

Convert: TypeAlias = Callable[[Json, Context], Json]
"""Takes a value that has an issue, and the context; returns the right value, or None to decline."""


class Shape(Protocol):
    """The structure that a contract must have, given by a JSON Schema or a pydantic model."""

    @property
    def schema(self) -> Json:
        """A self-contained JSON Schema for the shape."""

    @property
    def index(self) -> SchemaIndex: ...

    @property
    def hashed(self) -> Json:
        """The version of the schema from which `ContractType.schema_hash` is computed."""

    def check(self, text: bytes, value: Json, /) -> list[Issue]:
        """The issues of the strict JSON `text`. `value` is that text, already parsed.

        Each issue points at the offending value. A missing property has the code `required`, and
        the path that it would have. The check stops soon after MAX_ISSUES.
        """


@dataclass(frozen=True)
class ContractType:
    """Everything that the gate needs to validate and repair one kind of contract.

    `spec` is what the type's file declares. If loading added patterns to it, such as a field's
    aliases, `written` is the spec as its author wrote it. `rules` is keyed by each rule's name in
    the file, and the other functions by their pattern. `loop` holds any custom parts of the model
    repair loop, which only the router reads.
    """

    spec: TypeSpec
    shape: Shape
    rules: Mapping[str, Rule] = field(default_factory=dict)
    derived: Mapping[str, Derive] = field(default_factory=dict)
    resolvers: Mapping[str, Resolver] = field(default_factory=dict)
    loop: object = None
    converters: Mapping[str, Convert] = field(default_factory=dict)
    is_tool: bool = False
    written: TypeSpec | None = None

    @cached_property
    def name(self) -> str:
        return self.spec.name

    @cached_property
    def policy(self) -> RepairPolicy:
        return self.spec.repair

    @cached_property
    def schema_index(self) -> SchemaIndex:
        return self.shape.index

    @cached_property
    def key_check(self) -> KeyCheck:
        return KeyCheck(self.schema_index.walker, self.policy.key_aliases)

    @cached_property
    def checks_keys(self) -> bool:
        """Whether `key_check` runs. Only a plain JSON Schema that allows no repair skips it."""
        repairs = self.policy.enabled and self.policy != RepairPolicy()
        return repairs or self.is_tool or self.spec.model is not None

    @cached_property
    def checks_content(self) -> bool:
        """Whether the type has rules or other checks that run once a contract fits its schema."""
        return bool(self.rules or self.derived or self.policy.time_windows or self.spec.references)

    @cached_property
    def privacy(self) -> Privacy | None:
        """The places of the type's private values, or None if it has none."""
        return Privacy(self.schema_index, self.spec.private) or None

    @property
    def known_keys(self) -> frozenset[str]:
        return self.schema_index.known_keys

    def locale(self, context: Context) -> str | None:
        """The context's locale, or the type's if it gives none. An unknown locale gives None."""
        given = context.get("locale")
        if given is None:
            return self.spec.locale
        return given if isinstance(given, str) and not locale_fault(given) else None

    @cached_property
    def computed(self) -> tuple[str, ...]:
        """The patterns of the derived fields, and of the dates of the time windows."""
        windows = self.policy.time_windows.items()
        dates = (child(pattern, key) for pattern, keys in windows for key in (keys.start, keys.end))
        return (*self.policy.derived, *dates)

    @cached_property
    def schema_hash(self) -> str:
        return digest(self.shape.hashed)

    @cached_property
    def policy_hash(self) -> str:
        """A hash of what the type's file declares, but not of the code or tables that it names.

        Defaults are left out, so that a release which adds a key changes no hash. `composed` is
        left out too, because it only says what kind of text a field holds, and permits no change.
        """
        unhashed: dict[str, Json] = dict.fromkeys(("description", "schema_file", "model"), True)
        unhashed["repair"] = {"composed"}
        declared = (self.written or self.spec).model_dump(exclude_defaults=True, exclude=unhashed)
        if tier := self.policy.reconsider:
            # Stored hashes leave out `guards: []` and `failing_only: false`, the defaults of
            # 0.1.0, and include any guards that the file lists.
            hashed = declared["repair"]["reconsider"]
            hashed["guards"] = tier.guards if "guards" in tier.model_fields_set else ()
            for key in ("guards", "failing_only"):
                if not hashed.get(key):
                    hashed.pop(key, None)
        return digest(declared)
