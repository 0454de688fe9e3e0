"""Where the user's code (rules, converters, pydantic validators) differs between two versions.

We cannot tell what changed code permits, so every such change is reported as widening permissions.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

from ...router.loop import loop_of
from ...schemas.contract_type import ContractType
from ...schemas.json_schema.shapes import ModelShape
from ...schemas.references import Table
from .fingerprint import Fingerprint, module_digest
from .model_checks import ModelChecks, model_checks
from .permission_diff import PermissionChange, PermissionDiff, diff_permissions

_MOST_NAMES = 5


def compare_types(
    old: Mapping[str, ContractType], new: Mapping[str, ContractType], sources: tuple[str, str]
) -> PermissionDiff:
    """Compare policy, schema and code. `sources` are the two versions as the user named them."""
    in_code: list[PermissionChange] = []
    moved: dict[str, dict[str, str]] = {}
    for name in [name for name in new if name in old]:
        before, after = _Code(old[name]), _Code(new[name])
        moved[name] = after.moved_from(before)
        in_code += (PermissionChange(name, *each) for each in after.function_changes(before))
        in_code += (PermissionChange(name, "model", *each) for each in after.model_changes(before))
        for file in sorted(before.files & after.files):
            if other := _unloaded_version(file, sources):
                change = f"{file} differs from {other}, but both versions import the first"
                in_code.append(PermissionChange(name, "code", None, change))
    found = diff_permissions(old, new, moved)
    found.wider += in_code
    return found


class _Code:
    """Fingerprints of a type's functions, by `module:name`, and of its pydantic model's checks."""

    def __init__(self, contract_type: ContractType) -> None:
        shape = contract_type.shape
        checks = model_checks(shape._core) if isinstance(shape, ModelShape) else ModelChecks()
        models = tuple(checks.classes)
        self.is_model = isinstance(shape, ModelShape)
        self.keys: dict[str, str] = {}
        self.functions: dict[str, Fingerprint] = {}
        for key, reference, function in _functions(contract_type):
            self.keys[reference] = key
            self.functions[reference] = Fingerprint(function, models)
        self.checks = {
            (place, name): Fingerprint(value, models, method=_runs_code(name, value))
            for (place, name), value in checks.values.items()
        }
        self.runs_code = any(_runs_code(name, value) for (_, name), value in checks.values.items())
        prints = (*self.functions.values(), *self.checks.values())
        self.files = {file for each in prints for file in each.files}

    def moved_from(self, old: "_Code") -> dict[str, str]:
        """Map the new name of each renamed but otherwise unchanged function to its old name."""
        gone = {name: each for name, each in old.functions.items() if name not in self.functions}
        return {
            name: old_name
            for name, each in self.functions.items()
            for old_name, old_code in gone.items()
            if name not in old.functions and each.parts == old_code.parts
        }

    def function_changes(self, old: "_Code") -> Iterator[tuple[str, None, str]]:
        for name, each in self.functions.items():
            if name in old.functions and (parts := each.changed(old.functions[name])):
                yield self.keys[name], None, _changed(name, parts)

    def model_changes(self, old: "_Code") -> Iterator[tuple[str | None, str]]:
        if self.is_model != old.is_model:
            yield None, "a JSON Schema and a pydantic model check different things"
            return
        places: dict[str, list[str]] = {}
        for place, name in old.checks | self.checks:
            before, after = old.checks.get((place, name)), self.checks.get((place, name))
            if before and after:
                if not (parts := after.changed(before)):
                    continue
                change = _changed(name.rstrip("'"), parts)
            elif after and name.startswith("after validator") and not old.runs_code:
                continue  # the model's first validator can only reject more: its result is unused
            else:
                change = f"{'added' if after else 'removed'} {name}".rstrip("'")
            places.setdefault(place, []).append(change)
        for place, changes in places.items():
            # If the whole field was added or removed, say just that, and do not list its checks.
            if len({any(at == place for at, _ in side.checks) for side in (old, self)}) == 2:
                changes = [changes[0].partition(" ")[0]]
            yield place, _listed(changes, "; ")


def _functions(contract_type: ContractType) -> Iterator[tuple[str, str, object]]:
    """Yield (policy key, `module:name`, function) for each function that the type names."""
    spec, policy = contract_type.spec, contract_type.policy
    for name in spec.rules:
        yield "rules", name, contract_type.rules[name]
    yield "loop", "the loop", loop_of(contract_type)
    for key, loaded in (
        ("derived", contract_type.derived),
        ("convert", contract_type.converters),
        ("resolvers", contract_type.resolvers),
    ):
        for pattern, function in loaded.items():
            if not isinstance(function, Table):
                yield f"repair.{key}", getattr(policy, key)[pattern], function


def _runs_code(name: str, value: object) -> bool:
    """Whether a check runs the model's own methods: a validator, `__init__` or a post-init hook."""
    return "validator" in name or (name.rstrip("'").endswith("_init") and bool(value))


def _changed(name: str, parts: list[str]) -> str:
    used = [part for part in parts if part]
    return f"{name} changed" + (f", in {_listed(used, ', ')}" if used else "")


def _listed(names: list[str], separator: str) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return separator.join(names[:_MOST_NAMES]) + more


def _unloaded_version(file: Path, sources: tuple[str, str]) -> Path | None:
    """Find the other checkout's copy of a file that both versions import, if it differs.

    Python imports `myapp.checks` only once, so both versions get the first checkout's code. Without
    this check, a change in that file would go unnoticed.
    """
    one, other = (Path(source).resolve() for source in sources)
    for roots in zip((one, *one.parents), (other, *other.parents), strict=False):
        for here, there in (roots, roots[::-1]):
            copy = there / file.relative_to(here) if file.is_relative_to(here) else file
            if copy.is_file() and module_digest(str(copy)) != module_digest(str(file)):
                return copy
    return None
