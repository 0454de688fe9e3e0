"""One round of the critic loop, as the loop's parts and a store see it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

from ..schemas.case import Case
from ..schemas.contract_type import ContractType
from ..schemas.issue import Issue
from ..schemas.json.values import Context, Json, as_json, parse_trusted
from ..schemas.patch import Attempt


class Round:
    """A contract under repair. `contract` and `context` are copies: editing them changes nothing.

    `issues` are those that the part is to deal with. `attempts` are those made so far: by one
    tier, for a convergence policy, and otherwise by all. `contract_type`, `case` and
    `second`, which marks the `second_question` guard's turn, are private.
    """

    def __init__(
        self,
        contract_type: ContractType,
        case: Case,
        issues: Sequence[Issue] | None = None,
        attempts: Sequence[Attempt] | None = None,
        *,
        second: bool = False,
    ) -> None:
        self.second = second
        self.contract_type, self.case = contract_type, case
        self.id, self.type = case.id, case.type
        self.number = len(case.attempts) + 1
        self.issues = tuple(case.issues if issues is None else issues)
        self.attempts = tuple(case.attempts if attempts is None else attempts)

    @cached_property
    def contract(self) -> Json:
        """The contract as it stands, or None while its text is not yet JSON."""
        return parse_trusted(self.case.text) if self.case.readable else None

    @cached_property
    def context(self) -> Context:
        copy: Context = as_json(self.case.input.context)
        return copy

    def to_json(self) -> bytes:
        """All of the round as one line: the very message that the router reads on Kafka."""
        return self.case.to_json()


class RoundStore(Protocol):
    """Any callable that takes each round as it begins, such as a list's `append`."""

    def __call__(self, round: Round, /) -> object: ...
