"""What the jobs of one stage share: how a record is read or given up, and whose turn it is."""

import time
from collections.abc import Callable

from ....router.flow import Flow
from ....router.steps import Ask, Step
from ....schemas.case import Case, Stage
from ....schemas.errors import FormatError
from ....schemas.issue import Issue
from ....schemas.outcome import Reason
from ....schemas.submission import Submission
from ..client.headers import Record, to_submission
from .outage import Backoff
from .watchdog import Pace

SLICE_SECONDS = 0.002
"""How long an agent computes before it lets other stages, and the heartbeats, have a turn."""
LONGEST_SLICE_SECONDS = 0.015
"""The validator has priority: it computes for as long as it just waited, up to this."""


class Work:
    def __init__(self, flow: Flow, stage: Stage, pace: Pace) -> None:
        self.stage = stage
        self.pace = pace
        self.backoff = Backoff(stage)
        self._flow = flow

    def on_submission(self, step: Callable[[Submission], Step], record: Record) -> Step:
        submission, fault = to_submission(record)
        if fault is not None:
            return self._flow.refuse(submission, Reason.BAD_INPUT, Issue("bad_header", "", fault))
        return step(submission)

    def on_case(self, step: Callable[[Case], Step | Ask], record: Record) -> Step | Ask:
        try:
            case = Case.from_json(record.value or b"")
        except FormatError as error:
            fault = str(error)
        else:
            if case.stage is self.stage:
                return step(case)
            fault = f"a message for the {case.stage} stage"
        issue = Issue("bad_message", "", f"the record on {record.topic} is {fault}")
        return self._flow.refuse(to_submission(record)[0], Reason.BAD_MESSAGE, issue)

    def give_up(self, record: Record, reason: Reason, issue: Issue, seconds: float) -> Step:
        """The verdict for a record whose step did not end, with all that `redrive` needs."""
        if self.stage is Stage.VALIDATOR:
            return self._flow.give_up(to_submission(record)[0], reason, issue, seconds)
        return self._flow.give_up(Case.from_json(record.value or b""), reason, issue, seconds)

    async def turn(self) -> float:
        """Let the others work. Returns the seconds for which this stage may then compute."""
        left = time.perf_counter()
        await self.pace.turn()
        waited = time.perf_counter() - left if self.stage is Stage.VALIDATOR else 0
        return min(max(waited, SLICE_SECONDS), LONGEST_SLICE_SECONDS)
