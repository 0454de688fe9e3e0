"""How a model tier talks without doing I/O: it yields requests and is sent the replies."""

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
from ...schemas.json_schema.schema_index import Outline
from ...schemas.model import ModelReply, ModelRequest, Target
from ...schemas.patch import Attempt, Operation, Tier
from ..deterministic.framing import frame

ANY_OBJECT = Outline({"type": "object"})
_NOT_ACCEPTED = "Your last answer was not accepted:"
_MAX_LINES, _MAX_LINE = 2, 140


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
        """All of the round as one line: the very message that the router reads on Kafka."""
        return self.case.to_json()


class RoundStore(Protocol):
    """Any callable that takes each round as it begins, such as a list's `append`."""

    def __call__(self, round: Round, /) -> object: ...


@dataclass(frozen=True, slots=True)
class Abstained:
    """The model could not tell. `issues` are those it was asked about, put as questions.

    `why` is for where it was not the model that gave up.
    """

    issues: tuple[Issue, ...]
    why: str | None = None


Answer: TypeAlias = list[Operation] | Abstained | Refused
T = TypeVar("T")
Talk: TypeAlias = Generator[ModelRequest, ModelReply, T]
Dialogue: TypeAlias = Talk[Answer]


def requests_only(talk: Generator[Json, ModelReply, T]) -> Talk[T]:
    """The talk of a user's own part, checked to yield nothing but requests."""
    try:
        said = next(talk)
        while isinstance(said, ModelRequest):
            said = talk.send((yield said))
    except StopIteration as end:
        result: T = end.value
        return result
    raise BadResult(f"expected it to yield a ModelRequest, got {type(said).__name__}")


def abstained(targets: Sequence[Target], why: str | None = None) -> Abstained:
    issues = (
        replace(issue, candidates=issue.candidates or target.choices)
        for target in targets
        for issue in target.issues
    )
    return Abstained(tuple(issues), why)


def read_reply(reply: ModelReply, outline: Outline) -> Json | Refused:
    """The one JSON document in a finished reply."""
    if reply.finish == "length":
        return Refused((Issue("cut_off", "", "the reply was cut off at its token limit"),))
    if reply.finish == "refusal":
        return Refused((Issue("model_refusal", "", "the model refused to answer"),))
    try:
        return parse_exact(reply.text.encode())
    except ValueError:
        framed = frame(reply.text, outline, None)
    if isinstance(framed, Issue):
        return Refused((Issue("bad_reply", "", f"the reply is not usable: {framed.message}"),))
    return parse_trusted(framed.text)


def is_scored(reply: ModelReply) -> bool:
    """Whether the tokens spell the text. Servers garble spaces and other scripts, so those pass."""
    said = iter("".join(token for token, _ in reply.logprobs or ()))
    return bool(reply.logprobs) and all(
        c in said for c in reply.text if c.isascii() and c.isalnum()
    )


def feedback(case: Case, tier: Tier) -> list[str]:
    """Lines that tell the model why its last answer failed, so that a retry is not blind."""
    faults = [attempt.faults for attempt in case.tries(tier)]
    if not faults or not faults[-1]:
        return []
    told = faults[-1]
    if tier is Tier.RECONSIDERATION:
        return [_NOT_ACCEPTED, *map(failure_line, told)]
    # An undone patch leaves all of the contract's issues as its faults; the new ones say why.
    known = {issue.key for issue in case.issues}
    told = tuple(fault for fault in told if fault.key not in known) or told
    return [_NOT_ACCEPTED, *(cut(failure_line(fault), _MAX_LINE) for fault in told[:_MAX_LINES])]


def failure_line(issue: Issue) -> str:
    """One line, whatever the contract put in the path or the message, so it forges no other."""
    return " ".join(f"- {label(issue.path)}: {issue.message}".splitlines())


# Size limits

MAX_TARGET_BYTES = 1200  # about one value: its facts, its choices and its schema together


def size_of(value: Json) -> int:
    return len(dumps(value))


def cut(text: str, size: int) -> str:
    """The text in at most `size` bytes of JSON, marked where its end is missing."""
    if size_of(text) <= size:
        return text
    text = text[:size]
    while text and (over := size_of(text + "...") - size) > 0:
        text = text[: -max(1, over // 6)]
    return text + "..."
