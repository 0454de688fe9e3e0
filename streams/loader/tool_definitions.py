"""Reads tool definitions in the formats of OpenAI, Anthropic and MCP, as dicts or SDK objects."""

from collections.abc import Iterator, Mapping, ValuesView
from functools import lru_cache, partial
from typing import Any

from pydantic import BaseModel

from ...schemas.errors import ContractTypeError
from ...schemas.json.values import Json
from ...schemas.text.spelling import listing

VERSION = 1

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
# Keys of a definition that hold an object, but not the schema of the arguments.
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
    """Return the first of `names` whose value is not None, from a dict or from an SDK's object.

    `source` may itself be None, so calls can be nested: `field(field(reply, "usage"), "tokens")`.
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

    OpenAI reports a deferred tool that has no namespace with its own name as the namespace, so that
    case gets no prefix.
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
    """Yield the name and shape of each tool in one definition.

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
