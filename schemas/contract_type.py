"""A loaded contract type (its shape, rules and policy), and the checks that it must pass to load.

A pattern with a typo matches nothing, which would silently weaken a lock. So `find_faults` makes
sure that every pattern names something in the schema, and that every fix is usable where it is
declared.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Protocol, TypeAlias

from .choices import OptionSource
from .issue import Issue
from .json import pointer as pointers
from .json.pointer import child
from .json.values import Context, Json, digest, show
from .json_schema.index import NoMatch, SchemaIndex, fields, has_enum, matching
from .json_schema.messages import one_of
from .json_schema.unknown_keys import KeyCheck
from .policy import ModelTier, RepairPolicy, TimeWindow, TypeSpec
from .private.places import Privacy
from .references import Collection, Resolver
from .text.locales import locale_fault
from .text.spelling import listing, suggestion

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

    `spec` is what the type's file declares. If loading added patterns to the spec, such as a
    field's aliases, `written` is the spec without them. `rules` is keyed by each rule's name in the
    file. `derived`, `resolvers` and `converters` are keyed by path pattern. `loop` holds any custom
    parts of the model repair loop, and only the router reads it.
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
        """Whether to look for unknown keys: yes for tools, pydantic models and repairable types."""
        repairs = self.policy.enabled and self.policy != RepairPolicy()
        return repairs or self.is_tool or self.spec.model is not None

    @cached_property
    def checks_content(self) -> bool:
        """Whether the type has rules or other checks that run once a contract fits its schema."""
        return bool(self.rules or self.derived or self.policy.time_windows or self.spec.references)

    @cached_property
    def privacy(self) -> Privacy | None:
        """The finder of this type's private values, or None if the type has no private values."""
        return Privacy(self.schema_index, self.spec.private) or None

    @property
    def known_keys(self) -> frozenset[str]:
        return self.schema_index.known_keys

    def locale(self, context: Context) -> str | None:
        """The context's locale, or else the type's. None if the context names an unknown locale."""
        given = context.get("locale")
        if given is None:
            return self.spec.locale
        return given if isinstance(given, str) and not locale_fault(given) else None

    @cached_property
    def computed(self) -> tuple[str, ...]:
        """The patterns of the values that code computes: derived fields and time windows' dates."""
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
            # Keep the hash equal to those in stored outcomes. Release 0.1.0 left out its defaults,
            # `guards: []` and `failing_only: false`, and hashed any other list of guards that the
            # file gave.
            hashed = declared["repair"]["reconsider"]
            hashed["guards"] = tier.guards if "guards" in tier.model_fields_set else ()
            for key in ("guards", "failing_only"):
                if not hashed.get(key):
                    hashed.pop(key, None)
        return digest(declared)


# Checking that a contract type's patterns and fixes fit its schema

_MAX_PLACES = 10_000
_FIXES = (
    *("enums", "aliases", "defaults", "casts", "derived", "time_windows", "resolvers", "forced"),
    *("restore", "drop", "lossless", "key_aliases", "convert"),
)


def find_faults(contract_type: ContractType) -> list[str]:
    """A message for each fault in the type, in the form "key: what is wrong"."""
    index, policy = contract_type.schema_index, contract_type.policy
    locked = contract_type.spec.locked
    unmatched = [
        f"{key}: {_matches_nothing(pattern, found)}"
        for key, pattern in patterns_of(contract_type)
        if isinstance(found := matching(index, pattern), NoMatch)
    ]
    return unmatched or [
        *_overruled(policy, locked),
        *_unconfirmable(contract_type),
        *_unreachable(policy),
        *_enum_faults(contract_type),
        *_default_faults(index, policy),
        *_alias_faults(index, policy),
        *_key_alias_faults(index, policy),
        *_resolver_faults(index, policy),
        *_time_window_faults(index, policy),
        *_item_faults(contract_type),
        *_choice_faults(contract_type),
    ]


def model_tiers(policy: RepairPolicy) -> dict[str, ModelTier]:
    """The model tiers that the policy declares, by their key in the file."""
    tiers = {"micro_patch": policy.micro_patch, "reconsider": policy.reconsider}
    return {name: tier for name, tier in tiers.items() if tier is not None}


def fixes(policy: RepairPolicy) -> Iterator[tuple[str, str]]:
    """Yield (policy key, pattern of the values that the fix may write) for each declared fix."""
    for key in _FIXES:
        for pattern in getattr(policy, key):
            if key == "time_windows":
                window = policy.time_windows[pattern]
                yield from ((key, pointers.child(pattern, k)) for k in (window.start, window.end))
            elif key == "key_aliases":
                meant = policy.key_aliases[pattern].values()
                yield from ((key, pointers.child(pattern, name)) for name in meant)
            elif key == "restore":
                yield key, pointers.child(Collection.of(pattern).path, "*")
            else:
                yield key, pattern


def patterns_of(contract_type: ContractType) -> Iterator[tuple[str, str]]:
    """Yield (key in the type's file, pattern) for every pattern that the type declares."""
    policy = contract_type.policy
    for key in ("locked", "private", "confirm", "closed"):
        yield from ((key, pattern) for pattern in getattr(contract_type.spec, key))
    for pattern, items in contract_type.spec.references.items():
        yield from (("references", pattern), (f"references[{pattern}]", items))
    for pattern, text in contract_type.spec.choices.items():
        yield "choices", pattern
        if not (source := OptionSource.of(text)).in_context:
            yield f"choices[{pattern}]", source.pattern
    yield from ((f"repair.{key}", pattern) for key in _FIXES for pattern in getattr(policy, key))
    yield from (("repair.composed", pattern) for pattern in policy.composed)
    for name, tier in model_tiers(policy).items():
        for key in ("allow", "locked", "remove"):
            yield from ((f"repair.{name}.{key}", pattern) for pattern in getattr(tier, key))


def _matches_nothing(pattern: str, unknown: NoMatch) -> str:
    if unknown.nearest is not None:
        hint = f"did you mean {unknown.nearest}?"
    elif unknown.keys:
        hint = f"{pointers.label(unknown.holder)} has {listing(unknown.keys)}"
    else:
        hint = f"{pointers.label(unknown.holder)} has nothing below it"
    if pattern == "/":
        hint = 'the whole contract is the empty pattern, ""'
    return f"{pattern} matches nothing in the schema; {hint}"


def _unconfirmable(contract_type: ContractType) -> Iterator[str]:
    # The message must not start with `confirm:`. A tool set takes such a message to mean that a
    # shared pattern does not apply to this tool, and drops the pattern.
    for pattern in contract_type.spec.confirm:
        if contract_type.privacy and contract_type.privacy.covers(pattern):
            yield f"{pointers.label(pattern)} is private, so no model can confirm it; use a rule"


def _overruled(policy: RepairPolicy, locked: tuple[str, ...]) -> Iterator[str]:
    """Report permissions that can never be used, as the path is locked or only code may set it."""
    locks = dict.fromkeys(locked, "locked")
    code_only = {
        pattern: f"repair.{key}"
        for key, pattern in fixes(policy)
        if key in ("derived", "resolvers", "time_windows")
    }
    wanted = [(f"repair.{key}", pattern, locks) for key, pattern in fixes(policy)]
    # `lossless: [""]` means "wherever nothing is locked", so it never conflicts with a lock.
    if "" in policy.lossless:
        wanted.remove(("repair.lossless", "", locks))
    for name, tier in model_tiers(policy).items():
        blockers = code_only | dict.fromkeys(tier.locked, f"repair.{name}.locked") | locks
        wanted += [(f"repair.{name}.allow", pattern, blockers) for pattern in tier.allow]
        wanted += [(f"repair.{name}.remove", pattern, locks) for pattern in tier.remove]
    for key, pattern, blockers in wanted:
        blocker = next(
            (blocker for blocker in blockers if pointers.includes(blocker, pattern)), None
        )
        if blocker is not None:
            why = "always wins" if blockers[blocker].endswith("locked") else "only code may change"
            yield (
                f"{key}: {pointers.label(pattern)} can never change, since it is under "
                f"{pointers.label(blocker)} in `{blockers[blocker]}`, which {why}; "
                "remove one of the two"
            )


def _unreachable(policy: RepairPolicy) -> Iterator[str]:
    """Report each `remove` pattern that lies outside its tier's `allow`, and so has no effect."""
    for name, tier in model_tiers(policy).items():
        for pattern in tier.remove:
            if not any(pointers.meet(pattern, allowed) for allowed in tier.allow):
                yield f"repair.{name}.remove: {pointers.label(pattern)} must be in `allow` too"


def _places(index: SchemaIndex, pattern: str) -> list[str]:
    found = matching(index, pattern)
    return [] if isinstance(found, NoMatch) else found


def _types(index: SchemaIndex, pattern: str) -> set[str]:
    return {name for place in _places(index, pattern) for name in index.types(place)}


def _no_such_key(key: str, pattern: str, known: list[str]) -> str:
    hint = suggestion(key, known) or f"; it has {listing(known) or 'no keys'}"
    return f"the schema has no key {key} in {pointers.label(pattern)}{hint}"


def has_options(contract_type: ContractType, place: str) -> bool:
    """Whether an `enum`, a `const` or `choices` limits any value at or below the path `place`."""
    chosen = any(pointers.meet(pattern, place) for pattern in contract_type.spec.choices)
    return chosen or has_enum(contract_type.schema_index, place)


def _choice_faults(contract_type: ContractType) -> Iterator[str]:
    spec = contract_type.spec
    for pattern in spec.choices:
        for key, patterns in (
            ("references", spec.references),
            ("repair.resolvers", spec.repair.resolvers),
        ):
            if any(_name_one_value(pattern, other) for other in patterns):
                yield (
                    f"choices: {pattern} is in `{key}` too; keep it there if a person must settle "
                    "a wrong name, or here if a model may"
                )


def _name_one_value(choice: str, other: str) -> bool:
    """Whether two patterns can match the same value. `choice` also matches the items of a list."""
    if pointers.ANY_DEPTH in choice + other:
        pairs = [(own, other) for own in (choice, f"{choice}/*")]
        return any(
            pointers.includes(a, b, below=False) or pointers.includes(b, a, below=False)
            for a, b in pairs
        )
    extra_depth = other.count("/") - choice.count("/")
    same_level = extra_depth == 0 or (extra_depth == 1 and other.endswith("/*"))
    return same_level and pointers.meet(choice, other)


def _enum_faults(contract_type: ContractType) -> Iterator[str]:
    index = contract_type.schema_index
    for pattern in contract_type.policy.enums:
        if not any(has_options(contract_type, place) for place in _places(index, pattern)):
            yield f"repair.enums: the schema has no enum at or below {pointers.label(pattern)}"


def _rejected(index: SchemaIndex, places: list[str], value: Json) -> str | None:
    """A message saying why the schema rejects `value`, or None if any of `places` accepts it."""
    if any(index.accepts(place, value) for place in places):
        return None
    if choices := index.choices(places[0]):
        names = [choice for choice in choices if isinstance(choice, str)]
        near = suggestion(value, names) if isinstance(value, str) else ""
        return f"the schema rejects {show(value)}{near or f'; expected {one_of(choices)}'}"
    wanted = {k: v for k, v in index.at(places[0]).items() if k not in ("title", "description")}
    return f"the schema rejects {show(value)}; expected a value that fits {show(wanted, 200)}"


def _default_faults(index: SchemaIndex, policy: RepairPolicy) -> Iterator[str]:
    for pattern, value in policy.defaults.items():
        key = f"repair.defaults[{pattern}]"
        in_object = "object" in _types(index, pointers.parent(pattern))
        if not pattern or pattern.endswith(("/*", "/**")) or not in_object:
            yield f"{key}: expected a path that ends in a key, since a default fills a missing key"
        elif why := _rejected(index, _places(index, pattern), value):
            yield f"{key}: {why}"


def _alias_faults(index: SchemaIndex, policy: RepairPolicy) -> Iterator[str]:
    for pattern, aliases in policy.aliases.items():
        # An alias may replace any scalar below its pattern, so try its value in all those fields.
        named = _places(index, pattern)
        below = (field for place in named for field, leaf in fields(index, place) if leaf)
        places = [*islice(below, _MAX_PLACES), *named]
        for alias, value in aliases.items():
            if why := _rejected(index, places, value):
                yield f"repair.aliases[{pattern}].{alias}: {why}"


def _key_alias_faults(index: SchemaIndex, policy: RepairPolicy) -> Iterator[str]:
    for pattern, aliases in policy.key_aliases.items():
        known = [name for at in _places(index, pattern) for name in index.place(at).names]
        for alias, name in aliases.items():
            key = f"repair.key_aliases[{pattern}].{alias}"
            if name not in known:
                yield f"{key}: {_no_such_key(name, pattern, known)}"
            elif alias in known:
                yield f"{key}: {alias} is a key of its own in the schema, so it cannot be an alias"
            elif {"*", pointers.ANY_DEPTH} & {alias, name}:
                yield f"{key}: expected one key's name, and `*` stands for any"


def _resolver_faults(index: SchemaIndex, policy: RepairPolicy) -> Iterator[str]:
    for pattern in policy.resolvers:
        types = _types(index, pattern)
        if "string" not in types:
            hint = f"; did you mean {pattern}/*?" if "array" in types else ""
            yield f"repair.resolvers: expected a name at {pattern}, but no text can be there{hint}"


def _time_window_faults(index: SchemaIndex, policy: RepairPolicy) -> Iterator[str]:
    for pattern, window in policy.time_windows.items():
        for role in TimeWindow.model_fields:
            key = getattr(window, role)
            found = matching(index, pointers.child(pattern, key))
            if isinstance(found, NoMatch):
                fault = _no_such_key(key, pattern, found.keys)
                yield f"repair.time_windows[{pattern}].{role}: {fault}"


def _item_faults(contract_type: ContractType) -> Iterator[str]:
    """Faults in the type's `references`, `restore` and `drop`, which all point at items."""
    index, policy = contract_type.schema_index, contract_type.policy

    collections = {f"repair.restore[{items}]": items for items in policy.restore}
    for pattern, items in contract_type.spec.references.items():
        collections[f"references[{pattern}]"] = items
        if not _types(index, pattern) & {"string", "integer", "number"}:
            yield f"references: {pattern} holds no name; for a list of names, end the path in /*"
    for key, items in collections.items():
        if items.endswith("/*") and "object" not in _types(index, pointers.parent(items)):
            yield f"{key}: an index names no item; add the field that does, as in {items}/id"
    for pattern, codes in policy.drop.items():
        if not pattern.endswith("/*") or not codes:
            yield f"repair.drop[{pattern}]: expected items and their codes, as in /lines/*: [copy]"
