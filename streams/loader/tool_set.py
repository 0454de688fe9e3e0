"""A tool set: one contract type for each tool, from a shared policy and each tool's own keys."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from ...schemas.contract_type import ContractType
from ...schemas.errors import ContractTypeError
from ...schemas.json.pointer import split
from ...schemas.json.values import Context, Json, dumps, show
from ...schemas.json_schema.schema_index import Outline
from ...schemas.json_schema.type_check import find_faults
from ...schemas.policy import TypeSpec
from ...schemas.text.spelling import listing, suggestion
from .assemble import Shape, assemble
from .define import shape_of, spec_for
from .definitions import read_definitions
from .files import inside, read_data
from .functions import as_written
from .shared_keys import Entry, entries, laid_over, locks_of, misfits, without
from .spec import faults


class ToolPolicy:
    """The keys are checked at once. What depends on the tools is checked by `types`."""

    def __init__(
        self, shared: Mapping[str, Any], each: Any, folder: Path = Path(), source: str = "a tool"
    ) -> None:
        self._folder, self._source = folder, source
        self._given, self._shared = shared, _checked(shared, shared)
        if not isinstance(each, Mapping | None):
            raise ContractTypeError(f"each: expected keys by the tool's name, got {each!r:.80}")
        self._trials: dict[bytes, TypeSpec] = {}
        self.each: dict[str, Mapping[str, Any]] = {}
        for name, own in (each or {}).items():
            with inside(f"each[{name}]"):
                if not isinstance(own, Mapping | None):
                    raise ContractTypeError(f"expected keys such as `locked`, got {own!r:.80}")
                self.each[name] = own or {}
                _checked(own or {}, laid_over(shared, own or {}))
        policies = (laid_over(shared, own) for own in ({}, *self.each.values()))
        self.mends_calls = any(self._trial(as_written(p)[0]).repair.mends_calls for p in policies)

    def types(self, shapes: Mapping[str, Any]) -> dict[str, ContractType]:
        """For all the tools. Each name in `each`, and each shared pattern, must fit one.

        A tool whose schema cannot be read is logged, and its calls fail closed.
        """
        if unknown := [name for name in self.each if name not in shapes]:
            hints = (
                (n, suggestion(str(n), shapes) or f"; there are {listing(shapes)}") for n in unknown
            )
            raise faults([f"each: there is no tool {name}{hint}" for name, hint in hints])
        made, broken = {}, {}
        for name, given in shapes.items():
            try:
                with inside(f"tool {name}"):
                    shape = shape_of(given)
            except ContractTypeError as error:
                broken[name] = error
            else:
                made[name] = self._made(name, given, shape)
        if broken and not made:
            raise next(iter(broken.values()))
        for fault in broken.values():
            logging.getLogger("micropatch").warning("%s; every call to it will be refused", fault)
        unread = " ".join(repr(shapes[name]) for name in broken)
        # A tool that names no keys takes any pattern, so it cannot vouch for one's spelling.
        keyed = {name for name, (each, _) in made.items() if each.outline.root.names} or made
        unused = []
        for entry in dict.fromkeys(entries(self._shared)):
            asked = [name for name in made if name in keyed or not entry.pattern]
            why = {name: made[name][1].get(entry, "") for name in asked}
            keys = [key for key in split(entry.pattern or "") if key.isidentifier()]
            fits_broken = keys and all(repr(key) in unread for key in keys)
            if all(why.values()) and not fits_broken:
                name = min(why, key=lambda n: ("did you mean" not in why[n], "nothing" in why[n]))
                unused.append(f"no tool can use this; in {name}, {why[name]}")
        if unused:
            raise faults(unused)
        return {name: made[name][0] if name in made else _refusing(name) for name in shapes}

    def type(self, name: str, shape: Any) -> ContractType:
        """For one tool. It does not depend on which others there are, and nor does its hash."""
        return self._made(name, shape)[0]

    def _made(
        self, name: str, given: Any, read: Shape | None = None
    ) -> tuple[ContractType, dict[Entry, str]]:
        with inside(f"tool {name}"):
            shape, own = read or shape_of(given), self.each.get(name, {})
            outline, locks = Outline(shape.schema), locks_of(as_written(own)[0], self._shared)

            def faults_of(data: dict[str, Json]) -> list[str]:
                trial = ContractType(self._trial(laid_over(data, locks)), shape)
                vars(trial)["outline"] = outline  # it is costly, and the same in every trial
                return find_faults(trial)

            dropped = misfits(self._shared, faults_of)
            data, functions = as_written(laid_over(without(self._given, set(dropped)), own))
            spec = spec_for(given, data | {"name": name}, self._source)
            return assemble(spec, shape, self._folder, functions, outline, is_tool=True), dropped

    def _trial(self, data: dict[str, Json]) -> TypeSpec:
        """Most tools try the same few parts of the shared policy."""
        if (key := dumps(data)) not in self._trials:
            self._trials[key] = spec_for({}, data | {"name": "tool"})
        return self._trials[key]


def _refusing(name: str) -> ContractType:
    """Stands for a tool with a bad schema, so that its name is never taken for another tool's."""
    spec = spec_for({}, {"name": name, "private": [""]})  # we cannot tell what its schema hides
    return ContractType(spec, shape_of({}), {"schema_could_not_be_read": _cannot_check})


def _cannot_check(contract: Json, context: Context) -> NoReturn:
    raise ContractTypeError("the tool's schema could not be read")


def define_tools(tools: Any, shared: Mapping[str, Any], each: Any) -> dict[str, ContractType]:
    return ToolPolicy(shared, each).types(read_definitions(tools))


def read_tool_set(data: dict[str, Json], folder: Path) -> dict[str, ContractType]:
    """The types of a file that has `tools` in place of `name` and `schema`."""
    shared = dict(data)
    source, each = shared.pop("tools"), shared.pop("each", None)
    policy = ToolPolicy(shared, each, folder, str(source))
    if not isinstance(source, str):
        raise ContractTypeError(f"tools: expected a file such as tools.json, got {show(source)}")
    with inside(f"tools: {source}"):
        shapes = read_definitions(read_data(folder / source))
    return policy.types(shapes)


def _checked(own: Mapping[str, Any], whole: Mapping[str, Any]) -> dict[str, Json]:
    if "name" in own:
        raise ContractTypeError("name: each tool is a type under its own name; leave this key out")
    for key in own:
        if key not in ("name", "each") and suggestion(str(key), ["each"]).endswith("each?"):
            raise ContractTypeError(f"{key}: unknown key; did you mean each?")
    data = as_written(whole)[0]
    spec_for({}, data | {"name": "tool"})
    return data
