"""A flow that can repeat its cases under another policy, and pays for no reply twice."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from ...router.flow import Flow
from ...router.model_repair.budget import usage_of
from ...router.model_repair.thinking import starved, with_room
from ...router.steps import Ask, Step
from ...schemas.case import Case
from ...schemas.contract_type import ContractType
from ...schemas.errors import ModelUnavailable
from ...schemas.json.values import dumps
from ...schemas.model import ModelReply
from ...schemas.patch import Usage
from ...schemas.submission import Submission

Reply: TypeAlias = ModelReply | ModelUnavailable


@dataclass(slots=True)
class _Tape:
    """One case's replies to each request, in order. Cases share none, so they stay independent."""

    replies: dict[bytes, list[Reply]] = field(default_factory=dict)
    played: Counter[bytes] = field(default_factory=Counter)
    paid: Usage = field(default_factory=Usage)
    scored: bool = False

    def play(self, step: Step | Ask) -> Step | Ask:
        if isinstance(step, Step):
            return step
        asked = with_room(step.request, 0)
        key = dumps([step.model.name, asked.system, asked.prompt, asked.schema, asked.max_tokens])
        known = self.replies.setdefault(key, [])
        if self.played[key] < len(known):
            self.played[key] += 1
            return self.play(step.resume(known[self.played[key] - 1]))

        def resume(reply: Reply) -> Step | Ask:
            said = reply if isinstance(reply, ModelReply) else ModelReply("")
            self.paid += usage_of(step.model, said)
            self.scored |= asked.logprobs and bool(said.logprobs)
            if step.request.thinking_tokens or not starved(said):  # else it is asked with room
                known.append(reply)
                self.played[key] += 1
            return self.play(step.resume(reply))

        return Ask(step.model, step.request, resume)


class TapedFlow(Flow):
    """The models of `flow`, with its types or others. A TapedFlow hands on its replies too.

    A case is known by its very Submission, since ids may repeat: the caller keeps those alive.
    """

    def __init__(self, flow: Flow, types: Mapping[str, ContractType] | None = None) -> None:
        models = flow.patch_model, flow.primary_model, flow.second_model
        super().__init__(types or flow.types, *models, with_events=False)
        self._tapes: dict[int, _Tape] = flow._tapes if isinstance(flow, TapedFlow) else {}

    def admit(self, submission: Submission) -> Step:
        self._tapes.setdefault(id(submission), _Tape()).played.clear()
        return super().admit(submission)

    def step(self, case: Case) -> Step | Ask:
        return self._tapes[id(case.input)].play(super().step(case))

    def scored(self, submission: Submission) -> bool:
        """Whether a model gave log-probabilities for this case, without which no floor acts."""
        return self._tapes[id(submission)].scored

    @property
    def paid(self) -> Usage:
        return sum((tape.paid for tape in self._tapes.values()), Usage())
