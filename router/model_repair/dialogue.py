"""How the model tiers talk to a model without doing I/O.

Code that needs a model is written as a generator, which we call a `Talk`:

    reply = yield ModelRequest(system=..., prompt=...)
    return read_reply(reply, ANY_OBJECT)

Such a generator never learns which model answered, what the call cost or whether it was retried.
`calls.py` takes care of that. This file has the types and helpers that these generators share.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, TypeAlias, TypeVar

from ...schemas.case import Case
from ...schemas.contract_type import ContractType
from ...schemas.errors import BadResult
from ...schemas.issue import Issue, Refused
from ...schemas.json.pointer import label
from ...schemas.json.values import Context, Json, as_json, dumps, parse_exact, parse_trusted
from ...schemas.json_schema.index import SchemaIndex
from ...schemas.model import ModelReply, ModelRequest, Target
from ...schemas.patch import Attempt, Operation, Tier
from ..deterministic.framing import frame

ANY_OBJECT = SchemaIndex({"type": "object"})
_NOT_ACCEPTED = "Your last answer was not accepted:"
_MAX_LINES, _MAX_LINE = 2, 140


class Round:
    """A contract under repair, as it is passed to the parts of a user's `Loop` and to a `store`.

    `contract` and `context` are copies, so editing them changes nothing. `issues` are the issues
    that the calling part should deal with. `attempts` are those made so far; a convergence policy
    sees only its own tier's. `contract_type` and `case` are for internal use.
    """

    def __init__(
        self,
        contract_type: ContractType,
        case: Case,
        issues: Sequence[Issue] | None = None,
        attempts: Sequence[Attempt] | None = None,
    ) -> None:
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
        """The whole round as one line of JSON. This is the message on `contracts.issues`."""
        return self.case.to_json()


class RoundStore(Protocol):
    """Any callable that takes each round as it begins, such as a list's `append`."""

    def __call__(self, round: Round, /) -> object: ...


@dataclass(frozen=True, slots=True)
class Abstained:
    """The result when a model tier has no answer. A person may be asked about `issues`.

    `why` is None if the model itself gave up, and otherwise says what stopped it, such as a guard.
    """

    issues: tuple[Issue, ...]
    why: str | None = None


Answer: TypeAlias = list[Operation] | Abstained | Refused
T = TypeVar("T")
Talk: TypeAlias = Generator[ModelRequest, ModelReply, T]
Dialogue: TypeAlias = Talk[Answer]
"""A generator that yields model requests and returns the result of one repair attempt."""


def requests_only(talk: Generator[Json, ModelReply, T]) -> Talk[T]:
    """Run a user's generator, and raise BadResult if it yields anything but a request."""
    try:
        said = next(talk)
        while isinstance(said, ModelRequest):
            said = talk.send((yield said))
    except StopIteration as end:
        result: T = end.value
        return result
    raise BadResult(f"expected it to yield a ModelRequest, got {type(said).__name__}")


def object_of(properties: dict[str, Json]) -> Json:
    """The schema of a reply that is an object with exactly these properties."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def abstained(targets: Sequence[Target], why: str | None = None) -> Abstained:
    """Give up on these targets. Their options become the candidates that a person is offered."""
    issues = (
        replace(issue, candidates=issue.candidates or target.choices)
        for target in targets
        for issue in target.issues
    )
    return Abstained(tuple(issues), why)


def read_reply(reply: ModelReply, index: SchemaIndex) -> Json | Refused:
    """The JSON document in a reply, or Refused if the reply is cut off, a refusal or not JSON."""
    if reply.finish == "length":
        return Refused((Issue("cut_off", "", "the reply was cut off at its token limit"),))
    if reply.finish == "refusal":
        return Refused((Issue("model_refusal", "", "the model refused to answer"),))
    try:
        return parse_exact(reply.text.encode())
    except ValueError:
        framed = frame(reply.text, index, None)
    if isinstance(framed, Issue):
        return unusable(framed.message)
    return parse_trusted(framed.text)


def unusable(why: str) -> Refused:
    return Refused((Issue("bad_reply", "", f"the reply is not usable: {why}"),))


def is_scored(reply: ModelReply) -> bool:
    """Whether the reply has log-probabilities that belong to its text.

    Only ASCII letters and digits are compared, since servers garble other characters in tokens.
    """
    said = iter("".join(token for token, _ in reply.logprobs or ()))
    return bool(reply.logprobs) and all(
        c in said for c in reply.text if c.isascii() and c.isalnum()
    )


def feedback(case: Case, tier: Tier) -> list[str]:
    """Lines that tell the model why its last answer was not accepted."""
    faults = [attempt.faults for attempt in case.tries(tier)]
    if not faults or not faults[-1]:
        return []
    told = faults[-1]
    if tier is Tier.RECONSIDERATION:
        return [_NOT_ACCEPTED, *map(failure_line, told)]
    # The faults of an undone patch include the issues that the contract already had. Only the new
    # ones explain what was wrong with the patch.
    known = {issue.key for issue in case.issues}
    told = tuple(fault for fault in told if fault.key not in known) or told
    return [_NOT_ACCEPTED, *(cut(failure_line(fault), _MAX_LINE) for fault in told[:_MAX_LINES])]


def failure_line(issue: Issue) -> str:
    """An issue without line breaks, so that text from the contract cannot pose as a new line."""
    return " ".join(f"- {label(issue.path)}: {issue.message}".splitlines())


# Measuring and cutting text to fit in a prompt

MAX_TARGET_BYTES = 1200  # for one target's facts, choices and schema together


def size_of(value: Json) -> int:
    return len(dumps(value))


def cut(text: str, size: int) -> str:
    """Shorten a text to at most `size` bytes of JSON, ending it with "..." if it was cut."""
    if size_of(text) <= size:
        return text
    text = text[:size]
    while text and (over := size_of(text + "...") - size) > 0:
        text = text[: -max(1, over // 6)]
    return text + "..."
