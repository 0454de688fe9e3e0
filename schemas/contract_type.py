"""A contract type, loaded and ready: its shape, its rules and its policy."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, TypeAlias

from .identity import Resolver
from .issue import Issue
from .json.pointer import child
from .json.values import Context, Json, digest
from .json_schema.keys import KeyCheck
from .json_schema.schema_index import Outline
from .policy import RepairPolicy, TypeSpec
from .private.places import Privacy, known_keys
from .text import locale_fault

Rule: TypeAlias = Callable[[Json, Context], Iterable[Issue] | Issue | None]
"""Takes a contract that fits its schema, and the context."""

Derive: TypeAlias = Callable[[Json, Context], Json]
"""Takes the object that holds a derived field, and the context; returns the field's value."""

Convert: TypeAlias = Callable[[Json, Context], Json]
"""Takes a value that has an issue, and the context; returns the right value, or None to decline."""


class Shape(Protocol):
    """A JSON Schema or a pydantic model."""

    @property
    def schema(self) -> Json:
        """A self-contained JSON Schema for the shape."""

    @property
    def hashed(self) -> Json:
        """The form of that schema whose hash outcomes record."""

    def check(self, text: bytes, value: Json, /) -> list[Issue]:
        """What is wrong with strict JSON `text`, whose `values.parse` is `value`.

        Each issue points at the offending value: a missing property at the path that it would
        have, with the code `required`. Stops soon after `limits.MAX_ISSUES`.
        """


@dataclass(frozen=True)
class ContractType:
    """`rules` is keyed by the name in the file; the other functions, by pattern.

    `loop` holds the critic loop's parts where they are not the defaults; only the router reads it.
    `written` is the spec as its author wrote it, where loading has added patterns to `spec`.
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
    def outline(self) -> Outline:
        return Outline(self.shape.schema)

    @cached_property
    def key_check(self) -> KeyCheck:
        return KeyCheck(self.outline.walker, self.policy.key_aliases)

    @cached_property
    def checks_keys(self) -> bool:
        """Only a plain JSON Schema that permits no repair is held to the standard alone."""
        repairs = self.policy.enabled and self.policy != RepairPolicy()
        return repairs or self.is_tool or self.spec.model is not None

    @cached_property
    def checks_content(self) -> bool:
        """Whether there is anything left to check in a contract that fits its schema."""
        return bool(self.rules or self.derived or self.policy.time_windows or self.spec.references)

    @cached_property
    def privacy(self) -> Privacy | None:
        """Where its private values are, or None if it has none."""
        return Privacy(self.outline, self.spec.private) or None

    @cached_property
    def known_keys(self) -> frozenset[str]:
        return known_keys(self.outline)

    def locale(self, context: Context) -> str | None:
        """The context's, or else the type's. An unknown one gives None, and not the type's."""
        given = context.get("locale")
        if given is None:
            return self.spec.locale
        return given if isinstance(given, str) and not locale_fault(given) else None

    @cached_property
    def computed(self) -> tuple[str, ...]:
        """The patterns of the values that code works out from other values."""
        windows = self.policy.time_windows.items()
        dates = (child(pattern, key) for pattern, keys in windows for key in (keys.start, keys.end))
        return (*self.policy.derived, *dates)

    @cached_property
    def schema_hash(self) -> str:
        return digest(self.shape.hashed)

    @cached_property
    def policy_hash(self) -> str:
        """Covers what the file declares, but not the code or the tables that it names.

        Defaults are left out, so a release that adds a key does not change anyone's hash.
        So is `composed`: it says what kind of text a field holds, and gives no authority.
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
