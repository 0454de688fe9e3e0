"""Where in a contract a fix may act: only on values that an issue points at."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from ....schemas.contract_type import ContractType
from ....schemas.issue import Issue
from ....schemas.json.pointer import child, find, leaves, members, parent
from ....schemas.json.values import Json


class Site:
    """A contract with the issues that code may take on. The others need a model or a person."""

    def __init__(
        self, contract_type: ContractType, contract: Json, issues: Sequence[Issue]
    ) -> None:
        self.contract_type = contract_type
        self.contract = contract
        held = {issue.target for issue in issues if issue.kind != "local"}
        self.issues = [issue for issue in issues if issue.target not in held]
        self.targets = {issue.target for issue in self.issues}

    @cached_property
    def stray_keys(self) -> dict[str, set[str]]:
        """The keys that the schema does not name, by the pointer of the object that has them."""
        found = {}
        pending = [("", self.contract)]
        while pending:
            here, value = pending.pop()
            inner = ((k, item) for k, item in members(value) if isinstance(item, dict | list))
            pending += [(child(here, key), item) for key, item in inner]
            if isinstance(value, dict) and value:
                found[here] = value.keys() - self.contract_type.outline.names(here, self.contract)
        return {here: keys for here, keys in found.items() if keys}

    def is_failing(self, path: str) -> bool:
        """Whether an issue points at `path` or at something that holds it."""
        while path not in self.targets:
            if not path:
                return False
            path = parent(path)
        return True

    def wrong_values(self, patterns: Iterable[str]) -> Iterator[tuple[str, Json]]:
        """The scalars that the patterns cover and that are themselves wrong.

        An issue on a whole object, as a union gives, does not make its sound members wrong.
        """
        for pattern in patterns:
            for here, covered in find(self.contract, pattern):
                for path, value in leaves(covered, here):
                    if path in self.targets or (
                        self.is_failing(path)
                        and not self.contract_type.outline.accepts(path, value, self.contract)
                    ):
                        yield path, value
