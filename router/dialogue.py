"""How a model tier talks without doing I/O: it yields requests and is sent the replies."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import TypeAlias

from ..schemas.case import Case
from ..schemas.issue import Issue
from ..schemas.model import ModelReply, ModelRequest
from ..schemas.outline import Outline
from ..schemas.patch import Operation, Tier
from ..schemas.pointer import label
from ..schemas.values import Json, parse_checked, parse_exact
from .apply import Refused
from .framing import frame


@dataclass(frozen=True, slots=True)
class Abstained:
    """The model could not tell. `issues` are those it was asked about, put as questions."""

    issues: tuple[Issue, ...]


Answer: TypeAlias = list[Operation] | Abstained | Refused
Dialogue: TypeAlias = Generator[ModelRequest, ModelReply, Answer]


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
    return parse_checked(framed.text)


def feedback(case: Case, tier: Tier) -> list[str]:
    """Lines that tell the model why its last answer failed, so that a retry is not blind."""
    faults = [attempt.faults for attempt in case.tries(tier)]
    if not faults or not faults[-1]:
        return []
    lines = [f"- {label(fault.path)}: {fault.message}" for fault in faults[-1]]
    return ["Your last answer was not accepted:", *lines]
