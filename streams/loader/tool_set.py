"""Reads a set of tool definitions, and builds a contract type for each tool.

Definitions may be in OpenAI's, Anthropic's or MCP's format, as dicts or as SDK objects. A tool's
policy is the set's shared policy plus the tool's own keys.

A pattern that matches nothing in its schema is normally an error. But a shared policy mentions
paths that only some tools have. So for each tool we leave out the shared entries that do not fit
its schema, and report an entry only if it fits no tool at all.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, ValuesView
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeAlias

from pydantic import BaseModel

from ...schemas.contract_type import ContractType, find_faults
from ...schemas.errors import ContractTypeError
from ...schemas.json.pointer import is_pointer, split
from ...schemas.json.values import Context, Json, dumps
from ...schemas.policy import TypeSpec
from ...schemas.text.spelling import listing, suggestion
from .build import Shape, build_type, combined_error, shape_of, spec_for_shape
from .code import functions_to_references
from .files import error_context, read_data

VERSION = 1

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
# Keys of a tool definition whose value is an object, but is not the schema of its arguments.
_NO_ARGUMENTS = ("outputSchema", "output_schema", "annotations", "_meta", "cache_control")
# An Anthropic toolset is declared in one entry that does not list its tools, so we list them here.
_MOUSE_AND_KEYBOARD = """double_click hold_key key left_click left_click_drag left_mouse_down
    left_mouse_up middle_click mouse_move right_click screenshot scroll triple_click type wait
    zoom"""
_TOOLSETS = {
    "computer": f"{_MOUSE_AND_KEYBOARD} cursor_position",
    "browser": f"""{_MOUSE_AND_KEYBOARD} close_tab file_upload find form_input get_page_text
        hover javascript_exec list_tabs navigate new_tab read_console read_network read_page
        scroll_to switch_tab""",
}


def field(source: Any, *names: str) -> Any:
    """Read the fields `names` from a dict or an SDK's object. Return the first value that is set.

    A value of None counts as not set. `source` may itself be None, so calls can be nested, as in
    `field(field(reply, "usage"), "tokens")`.
    """
    if type(source) is not dict:
        return _attribute(source, names)
    for name in names:
        if name in source and source[name] is not None:
            return source[name]
    return None


def _attribute(source: Any, names: tuple[str, ...]) -> Any:
    # Looking up a missing attribute on a pydantic object is about as slow as validating a small
    # contract, so we read its dict, and use `getattr` only for properties.
    if isinstance(source, BaseModel):
        members: Any = source.__dict__
        if extra := source.__pydantic_extra__:
            members = members | extra
        for name in names:
            value = (
                getattr(source, name, None)
                if name in _class_attributes(type(source))
                else members.get(name)
            )
            if value is not None:
                return value
        return None
    read = source.get if isinstance(source, Mapping) else partial(getattr, source)
    for name in names:
        if (value := read(name, None)) is not None:
            return value
    return None


@lru_cache(maxsize=256)
def _class_attributes(kind: type) -> frozenset[str]:
    return frozenset(dir(kind))


def qualified_name(namespace: object, name: str) -> str:
    """Prefix a tool's name with its namespace or toolset, as in `crm.search`.

    A namespace equal to the name is ignored. OpenAI sends that for a tool that is loaded on demand
    and has no real namespace.
    """
    return f"{namespace}.{name}" if namespace and namespace != name else name


def is_tool_list(data: Json) -> bool:
    """Whether a file's data is a list of tool definitions, as opposed to a single schema."""
    listed = data if isinstance(data, list) else _listed(data)
    return listed is not None and any(isinstance(each, dict) for each in listed)


def read_definitions(given: Any) -> dict[str, Any]:
    """Return each tool's JSON Schema or pydantic model, keyed by the tool's name."""
    if isinstance(version := field(given, "version"), int) and version > VERSION:
        raise ContractTypeError(
            f"the tools have format version {version}, but this release reads version {VERSION}; "
            "upgrade micropatch"
        )
    cursor = field(field(given, "result") or given, "nextCursor", "next_cursor")
    if cursor and isinstance(cursor, str):
        raise ContractTypeError("this is one page of `tools/list`; join the tools of all pages")
    shapes: dict[str, Any] = {}
    for name, shape in _named_shapes(given):
        if not isinstance(name, str) or not name:
            raise ContractTypeError(f"expected each tool to have a name, got {name!r:.80}")
        if name in shapes:
            raise ContractTypeError(f"two tools are named {name}; give each its own name")
        shapes[name] = shape
    if not shapes:
        raise ContractTypeError("expected at least one tool that takes JSON arguments")
    return shapes


def _listed(given: Any) -> list[Any] | None:
    """Return the `tools` list of an MCP result, a JSON-RPC reply or a request to a provider."""
    found = field(field(given, "result") or given, "tools")
    return found if isinstance(found, list) else None


def _named_shapes(given: Any) -> Iterator[tuple[Any, Any]]:
    listed = given if isinstance(given, list | tuple | ValuesView | Iterator) else _listed(given)
    if listed is not None:
        for definition in listed:
            yield from tools_in(definition)
    elif isinstance(given, Mapping) and all(isinstance(v, type | Mapping) for v in given.values()):
        yield from given.items()
    else:
        raise ContractTypeError(
            "expected a list of tools as OpenAI, Anthropic or MCP define them, or a dict of "
            f"pydantic models by name, got {given!r:.80}"
        )


def tools_in(definition: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the name and the schema or pydantic model of each tool in one definition.

    A namespace or toolset yields several tools. A tool that takes free text yields none.
    """
    if isinstance(definition, type):
        yield definition.__name__, definition
        return
    kind, body = field(definition, "type"), field(definition, "function") or definition
    name, schema = field(body, "name"), field(body, *_SCHEMA_KEYS)
    if kind == "namespace":
        for member, shape in _named_shapes(field(definition, "tools") or []):
            yield member and qualified_name(name, member), shape
    elif (family := str(kind).partition("_toolset_")[0]) in _TOOLSETS and name is None:
        for member in _TOOLSETS[family].split():
            if field(field(field(definition, "configs"), member), "enabled") is not False:
                yield qualified_name(family, member), {"type": "object"}
    elif schema is not None:
        yield name, schema
    elif kind in (None, "function"):
        if name is None or (not isinstance(body, Mapping) and not hasattr(body, "parameters")):
            raise ContractTypeError(f"expected a tool's definition, got {definition!r:.80}")
        _refuse_hidden_schema(name, body)
        yield name, {"type": "object", "properties": {}}
    elif name is not None and kind != "custom":  # a provider's built-in tool, such as `bash`
        yield name, {"type": "object"}


def _refuse_hidden_schema(name: str, body: Any) -> None:
    """Raise if a tool that seems to have no schema has one under an unknown key.

    Otherwise a typo such as `paramters` would make the tool accept any arguments.
    """
    for key, value in body.items() if isinstance(body, Mapping) else ():
        if isinstance(value, Mapping) and value and key not in _NO_ARGUMENTS:
            raise ContractTypeError(
                f"{name}: expected the schema under one of {listing(_SCHEMA_KEYS)}, got `{key}`"
            )


# The policy of a tool set

# A tool's own list is added to the shared list for these keys. Replacing the shared list would
# silently lift a restriction.
_ADDED_TO = ("locked", "private", "confirm", "rules")
_BY_ALIAS = ("aliases", "key_aliases")


class _PolicyEntry(NamedTuple):
    """One path pattern in a policy, such as `/amount` in the section `("locked",)`.

    In the alias sections, each alias under a pattern is an entry of its own.
    """

    section: tuple[str, ...]
    pattern: str
    alias: str | None = None


_Built: TypeAlias = tuple[ContractType, dict[_PolicyEntry, str]]
"""A tool's type, and the shared policy entries that do not fit its schema, each with the reason."""


class ToolPolicy:
    """The policy of a tool set: the `shared` keys, and in `each` the extra keys for single tools.

    The constructor checks the keys themselves. `types` checks them against the tools' schemas,
    which an adapter learns only when the agent runs.
    """

    def __init__(
        self, shared: Mapping[str, Any], each: Any, folder: Path = Path(), source: str = "a tool"
    ) -> None:
        self._folder, self._source = folder, source
        self._given, self._shared = shared, _checked(shared, shared)
        if not isinstance(each, Mapping | None):
            raise ContractTypeError(f"each: expected keys by the tool's name, got {each!r:.80}")
        self._trial_specs: dict[bytes, TypeSpec] = {}
        self.each: dict[str, Mapping[str, Any]] = {}
        for name, own in (each or {}).items():
            with error_context(f"each[{name}]"):
                if not isinstance(own, Mapping | None):
                    raise ContractTypeError(f"expected keys such as `locked`, got {own!r:.80}")
                self.each[name] = own or {}
                _checked(own or {}, _merge_policies(shared, own or {}))
        policies = (_merge_policies(shared, own) for own in ({}, *self.each.values()))
        self.mends_calls = any(
            self._trial_spec(functions_to_references(p)[0]).repair.mends_calls for p in policies
        )

    def types(self, shapes: Mapping[str, Any]) -> dict[str, ContractType]:
        """Build the types for all the tools, and check that the whole policy applies to them.

        If one tool's schema cannot be read, we log a warning and refuse only that tool's calls.
        """
        if unknown := [name for name in self.each if name not in shapes]:
            hints = (
                (n, suggestion(str(n), shapes) or f"; there are {listing(shapes)}") for n in unknown
            )
            raise combined_error([f"each: there is no tool {name}{hint}" for name, hint in hints])
        built, broken = {}, {}
        for name, given in shapes.items():
            try:
                with error_context(f"tool {name}"):
                    shape = shape_of(given)
            except ContractTypeError as error:
                broken[name] = error
            else:
                built[name] = self._build(name, given, shape)
        if broken and not built:
            raise next(iter(broken.values()))
        for fault in broken.values():
            logging.getLogger("micropatch").warning("%s; every call to it will be refused", fault)
        self._check_all_used(built, " ".join(repr(shapes[name]) for name in broken))
        return {
            name: built[name][0] if name in built else _always_refusing_type(name)
            for name in shapes
        }

    def _check_all_used(self, built: Mapping[str, _Built], broken_schemas: str) -> None:
        """Raise if a shared pattern fits no tool, since it is then probably misspelled.

        `broken_schemas` is the text of the schemas that failed to load. A pattern whose keys all
        appear there is let through, since it may be meant for one of those tools.
        """
        # A schema with no named keys fits any pattern, so it would hide a misspelled one.
        keyed = {name for name, (each, _) in built.items() if each.schema_index.root.names} or built
        unused = []
        for entry in dict.fromkeys(_entries(self._shared)):
            asked = [name for name in built if name in keyed or not entry.pattern]
            why = {name: built[name][1].get(entry, "") for name in asked}
            keys = [key for key in split(entry.pattern or "") if key.isidentifier()]
            fits_broken = keys and all(repr(key) in broken_schemas for key in keys)
            if all(why.values()) and not fits_broken:
                # Quote the most helpful tool's error, preferably one that suggests a spelling.
                name = min(why, key=lambda n: ("did you mean" not in why[n], "nothing" in why[n]))
                unused.append(f"no tool can use this; in {name}, {why[name]}")
        if unused:
            raise combined_error(unused)

    def type(self, name: str, shape: Any) -> ContractType:
        """Build the type for one tool. It does not depend on which other tools there are."""
        return self._build(name, shape)[0]

    def _build(self, name: str, given: Any, read: Shape | None = None) -> _Built:
        with error_context(f"tool {name}"):
            shape, own = read or shape_of(given), self.each.get(name, {})
            locks = _locks_of(functions_to_references(own)[0], self._shared)

            def faults_of(data: dict[str, Json]) -> list[str]:
                trial = ContractType(self._trial_spec(_merge_policies(data, locks)), shape)
                return find_faults(trial)

            dropped = _entries_that_do_not_fit(self._shared, faults_of)
            data, functions = functions_to_references(
                _merge_policies(_without(self._given, set(dropped)), own)
            )
            spec = spec_for_shape(given, data | {"name": name}, self._source)
            return build_type(spec, shape, self._folder, functions, is_tool=True), dropped

    def _trial_spec(self, data: dict[str, Json]) -> TypeSpec:
        """Validate part of the policy. Results are cached, since most tools try the same parts."""
        if (key := dumps(data)) not in self._trial_specs:
            self._trial_specs[key] = spec_for_shape({}, data | {"name": "tool"})
        return self._trial_specs[key]


def _always_refusing_type(name: str) -> ContractType:
    """Build a type that refuses every call, for a tool whose schema cannot be read.

    The tool must stay in the set. Otherwise its name could be corrected to that of a similar tool.
    """
    spec = spec_for_shape({}, {"name": name, "private": [""]})  # any value might be private
    return ContractType(spec, shape_of({}), {"schema_could_not_be_read": _cannot_check})


def _cannot_check(contract: Json, context: Context) -> NoReturn:
    raise ContractTypeError("the tool's schema could not be read")


def read_tool_set(data: dict[str, Json], folder: Path) -> dict[str, ContractType]:
    """Build the types of a file that has `tools: FILE` in place of `name` and `schema`."""
    shared = dict(data)
    source, each = shared.pop("tools"), shared.pop("each", None)
    policy = ToolPolicy(shared, each, folder, source)
    with error_context(f"tools: {source}"):
        shapes = read_definitions(read_data(folder / source))
    return policy.types(shapes)


def _checked(own: Mapping[str, Any], whole: Mapping[str, Any]) -> dict[str, Json]:
    """Validate the policy `whole` and return it as plain data.

    `own` is the part that is being checked: the shared keys, or those of one tool.
    """
    if "name" in own:
        raise ContractTypeError("name: each tool is a type under its own name; leave this key out")
    for key in own:
        if key not in ("name", "each") and suggestion(str(key), ["each"]).endswith("each?"):
            raise ContractTypeError(f"{key}: unknown key; did you mean each?")
    data = functions_to_references(whole)[0]
    spec_for_shape({}, data | {"name": "tool"})
    return data


def _merge_policies(shared: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Apply a tool's own keys on top of the shared ones.

    Sections are merged. The lists `locked`, `private`, `confirm` and `rules` are joined. Any other
    value is replaced.
    """
    merged = dict(shared)
    for key, value in own.items():
        below = merged.get(key)
        if isinstance(below, Mapping) and isinstance(value, Mapping) and not is_pointer(str(key)):
            value = _merge_policies(below, value)
        elif key in _ADDED_TO and all(isinstance(v, list | tuple) for v in (below, value)):
            value = [*shared[key], *(item for item in value if item not in shared[key])]
        merged[key] = value
    return merged


def _locks_of(own: Mapping[str, Json], shared: Mapping[str, Json]) -> dict[str, Json]:
    """Return the `locked` keys of a tool's own policy, in sections that `shared` also has."""
    return {
        key: value if key == "locked" else _locks_of(value, shared[key])
        for key, value in own.items()
        if key == "locked" or (isinstance(value, dict) and isinstance(shared.get(key), dict))
    }


def _entries(data: Mapping[str, Json], section: tuple[str, ...] = ()) -> Iterator[_PolicyEntry]:
    for key, value in data.items():
        if not is_pointer(key):
            if isinstance(value, dict):
                yield from _entries(value, (*section, key))
            elif isinstance(value, list):
                patterns = (item for item in value if isinstance(item, str) and is_pointer(item))
                yield from (_PolicyEntry((*section, key), pattern) for pattern in patterns)
        elif section and section[-1] in _BY_ALIAS:
            yield from (_PolicyEntry(section, key, alias) for alias in value)
        else:
            yield _PolicyEntry(section, key)


def _without(data: Mapping[str, Any], dropped: set[_PolicyEntry]) -> dict[str, Any]:
    """Return a copy of a policy with some entries removed."""
    left: dict[str, Any] = _copied(data)
    for section, pattern, alias in dropped:
        holder: Json = left
        for key in section:
            holder = holder[key]
        if isinstance(holder, list):
            holder[:] = [item for item in holder if item != pattern]
            continue
        if alias is not None:
            del holder[pattern][alias]
        if alias is None or not holder[pattern]:
            del holder[pattern]
    return left


def _entries_that_do_not_fit(
    shared: Mapping[str, Json], faults_of: Callable[[dict[str, Json]], list[str]]
) -> dict[_PolicyEntry, str]:
    """Return the shared policy's entries that do not fit one tool, each with its error message.

    We add the entries to an empty policy one at a time, and reject any that causes an error in its
    own section. Locks are added first, so if a lock and a permission conflict, the permission is
    dropped.
    """
    found: dict[_PolicyEntry, str] = {}
    if not faults_of(dict(shared)):
        return found
    waiting = sorted(dict.fromkeys(_entries(shared)), key=_trial_order)
    while waiting:
        entry = waiting.pop(0)
        errors = faults_of(_without(shared, {*found, *waiting}))
        key = ".".join(entry.section)
        if own := [fault for fault in errors if fault.startswith((f"{key}:", f"{key}["))]:
            found[entry] = own[0]
    return found


def _copied(value: Any) -> Any:
    """Copy nested dicts and lists. Unlike `deepcopy`, this leaves the user's callables uncopied."""
    if isinstance(value, Mapping):
        return {key: _copied(item) for key, item in value.items()}
    return list(map(_copied, value)) if isinstance(value, list | tuple) else value


def _trial_order(entry: _PolicyEntry) -> int:
    return {"locked": 0, "allow": 2, "remove": 3}.get(entry.section[-1], 1)
