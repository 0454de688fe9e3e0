"""A child process of a worker. It loads the types, and takes the steps of the records it is sent.

Each record gets exactly one result, whatever is raised and wherever. A result is computed without
changing anything, so it can be thrown away and computed again. It is then added to a list, outside
any `try`. An exception there, or anywhere else, ends this process before it has answered, and the
worker has the whole task done again.
"""

import gc
import hashlib
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from ....router.flow import Flow
from ....router.steps import Ask, Step
from ....schemas.case import Case, Stage
from ....schemas.contract_type import ContractType
from ....schemas.errors import FormatError, MicropatchError, describe_error
from ....schemas.identity import Matches, Table
from ....schemas.issue import Issue
from ....schemas.json.values import Context, as_json, dumps
from ....schemas.model import ModelRequest
from ....schemas.outcome import Reason
from ....schemas.patch import Tier
from ....schemas.stored import build
from ....schemas.submission import Submission
from ...layout import PLAIN
from ...loader import load_types
from ...topology import MODEL_STAGES, READERS, RESUBMISSIONS
from ...tracing import summary
from ..client.headers import Header, location, submission_in, to_submission
from .outbox import Encoder, Outbox, Result, bare_failure
from .protocol import (
    CALLS,
    FUNCTION,
    LENGTH,
    RECORD,
    Answer,
    Loaded,
    Question,
    RemoteModel,
    Setup,
    Task,
    encode,
    progress_in,
)
from .traces import Notes, Origin, carrier_of

TURN_SECONDS = 0.25
"""After this long, a child answers with what it has done, so that other partitions get a turn."""
WAVE_RECORDS = 64
NICENESS = 10
"""Where cores are short, the worker must go first, since every partition waits for its commits."""
_VALIDATOR = Stage.VALIDATOR
_ERRORS = (Reason.RULE_ERROR, Reason.INTERNAL_ERROR)


def main() -> None:
    """The first arguments are the descriptors of the worker's socket and of the shared memory."""
    try:
        _serve(*map(int, sys.argv[1:3]))
    except BaseException:
        os._exit(1)  # a normal exit would wait for the threads that a rule has started


def _serve(socket: int, memory: int) -> None:
    progress = progress_in(memory)
    os.close(memory)
    os.set_inheritable(socket, False)
    reader, writer = (os.fdopen(socket, mode, closefd=False) for mode in ("rb", "wb"))

    def disconnect() -> None:
        """A copy of this process that a rule forks must not answer for it."""
        os.dup2(os.open(os.devnull, os.O_RDWR), socket)
        progress.release()

    def receive() -> Any:
        length = reader.read(LENGTH.size)
        return pickle.loads(reader.read(*LENGTH.unpack(length))) if length else None

    def send(message: object) -> None:
        writer.write(encode(message))
        writer.flush()

    os.register_at_fork(after_in_child=disconnect)
    setup = receive()
    try:
        steps = Steps(setup, progress)
    except (MicropatchError, OSError) as error:
        return send(MicropatchError(str(error)))
    except Exception as error:
        return send(MicropatchError(f"loading the types raised {describe_error(error)}"))
    os.nice(NICENESS)
    send(steps.loaded)
    gc.set_threshold(50_000)  # records are many objects, and hardly any are in cycles
    gc.freeze()
    while task := receive():
        send(steps.run(task))


@dataclass(slots=True)
class _Record:
    """A `Record`, its place in its task and, if the worker traces, its `stages` so far."""

    index: int
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: tuple[Header, ...]
    stages: tuple[tuple[str, int, int], ...] = ()


class Steps:
    """The flow, for records as they are on a topic."""

    def __init__(self, setup: Setup, progress: memoryview) -> None:
        self._setup, self._progress = setup, progress
        self._layout = setup.layout or PLAIN
        self._functions: list[str] = []
        self._paused: dict[int, tuple[Ask, float]] = {}
        self._clock_offset = 0.0
        before = set(sys.modules)
        types = load_types(setup.types)
        self._flow = Flow(
            {name: self._tracked_type(each) for name, each in types.items()},
            **{model.keyword: model for model in setup.models},  # type: ignore[arg-type]
            settings=setup.model_flags,
            clock=self._clock,
        )
        versions = _versions(types, sys.modules.keys() - before)
        self.loaded = Loaded([str(name) for name in types], versions, self._functions)

    def run(self, task: Task) -> Outbox | Question:
        setup = self._setup
        self._task, self._stage = task, READERS[task.role]
        self._encoder = Encoder(task.limits, task.partition, setup.holds_headers, setup.keeps_time)
        self._paused = {n: step for n, step in self._paused.items() if n in task.paused}
        self._deadline = time.perf_counter() + TURN_SECONDS
        results: list[Result] = []
        for result in self._in_waves(task):
            if isinstance(result, Result):
                results.append(result)
            elif results:
                break  # that record will ask again, as the first of the next task
            else:
                return result
        return self._encoder.collect(results, task.values)

    def _in_waves(self, task: Task) -> Iterator[Result | Question]:
        """One for each record, in order, until the deadline. Waves grow while they are quick."""
        records = (_Record(n, task.topic, task.partition, *row) for n, row in enumerate(task.rows))
        if task.failure:
            yield self._encode(record := next(records), self._give_up(record, *task.failure))
            return
        size, began = 1, time.perf_counter()
        while wave := list(islice(records, size)):
            results = self._results(wave, [*task.answers])
            for record, result in zip(wave, results, strict=False):
                if (
                    isinstance(result, Result)
                    and result.verdict
                    and result.verdict.reason in _ERRORS
                ):
                    result = self._confirm(record, result)
                yield result
            if len(results) < len(wave) or (now := time.perf_counter()) > self._deadline:
                return
            size, began = min(4 * size, WAVE_RECORDS) if now - began < TURN_SECONDS / 8 else 1, now

    def _confirm(self, record: _Record, error: Result) -> Result | Question:
        """An error counts only if it happens twice.

        The first may have come from another contract's rule, through a signal handler or a thread.
        """
        for timer in (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF):
            signal.setitimer(timer, 0)
        (result,) = self._results([record], unused := [*self._task.answers])
        # A step that words its requests differently each time would otherwise ask without end.
        return error if unused and isinstance(result, Question) else result

    def _results(self, wave: list[_Record], answers: list[Answer]) -> list[Result | Question]:
        """For the first record at least. Each takes one step before any takes the next.

        That costs a fifth less than finishing one record at a time, as the CPU's caches stay warm.
        """
        steps: list[Step | Question] = []
        guard = self._timed_guard if self._setup.traces else self._guard
        for record in wave:
            steps.append(step := guard(self._first_step, record, answers))
            if isinstance(step, Question) or time.perf_counter() > self._deadline:
                break
        going: Sequence[int] = range(len(steps))
        while going := [at for at in going if self._goes_on(steps[at])]:
            for at in going:
                steps[at] = guard(self._next_step, wave[at], steps[at])
        return [
            self._encode(record, step) if isinstance(step, Step) else step
            for record, step in zip(wave, steps, strict=False)
        ]

    def _timed_guard(
        self, take: Callable[[_Record, Any], Step | Ask], record: _Record, before: object
    ) -> Step | Question:
        """As `_guard`, noting the stage's times. One that waited for a model began before that."""
        stage, began = self._stage, time.time_ns()
        if isinstance(before, Step) and isinstance(before.result, Case):
            stage = before.result.stage
        else:
            record.stages = ()
            began = self._task.answers[0].asked_at if self._task.answers else began
        step = self._guard(take, record, before)
        record.stages += ((stage.value, began, time.time_ns()),)
        return step

    def _guard(
        self, take: Callable[[_Record, Any], Step | Ask], record: _Record, argument: object
    ) -> Step | Question:
        """Take one step where the worker can see it. Whatever it raises fails this record only."""
        progress = self._progress
        progress[RECORD], progress[FUNCTION] = record.index, -1
        progress[CALLS] += 1
        try:
            step = take(record, argument)
            signal.alarm(0)  # an alarm that a rule left set would ring in a later contract
            if isinstance(step, Step):
                return step
            question = _question(step)
        except BaseException as error:
            return self._give_up(record, *_raised(record, error))
        self._paused[self._task.number] = step, self._clock()
        return question

    def _first_step(self, record: _Record, answers: list[Answer]) -> Step | Ask:
        if answers and (paused := self._paused.pop(self._task.number, None)):
            return self._resume(*paused, answers[-1])
        step = self._read_and_step(record)
        return self._replay(step, answers) if answers else step

    def _read_and_step(self, record: _Record) -> Step | Ask:
        flow = self._flow
        if self._stage is _VALIDATOR:
            submission, fault = to_submission(record, self._task.role == RESUBMISSIONS)
            if fault is not None:
                return flow.refuse(submission, Reason.BAD_INPUT, Issue("bad_header", "", fault))
            return self._layout.admit(flow, submission, record.headers)
        try:
            case = Case.from_json(record.value or b"")
        except FormatError as error:
            fault = str(error)
        else:
            if case.stage is self._stage:
                return flow.step(case)
            fault = f"a message for the {case.stage} stage"
        issue = Issue("bad_message", "", f"the record on {record.topic} is {fault}")
        return flow.refuse(to_submission(record)[0], Reason.BAD_MESSAGE, issue)

    def _next_step(self, _: _Record, before: Step) -> Step:
        """For a step that `_goes_on`. Their events add up, in order."""
        assert isinstance(before.result, Case)
        step = self._flow.step(before.result)
        assert isinstance(step, Step), "a step that is taken inline may not ask for a model"
        step.events = [*before.events, *step.events]
        return step

    def _goes_on(self, step: Step | Question) -> bool:
        """Whether the next step is taken here too, so that its topic is skipped."""
        case = step.result if isinstance(step, Step) else None
        if not isinstance(case, Case) or case.stage in MODEL_STAGES:
            return False
        # The applier takes code's further rounds, such as a fix after a fence.
        last = case.attempts[-1].tier if case.attempts else None
        return self._setup.inline or (self._stage is Stage.APPLIER and last is Tier.DETERMINISTIC)

    def _replay(self, step: Step | Ask, answers: list[Answer]) -> Step | Ask:
        """Give a step that is done again the replies that it has paid for, out of `answers`."""
        while isinstance(step, Ask):
            keys, key = [each.key for each in answers], _question(step).key
            if key not in keys:
                break
            step = self._resume(step, self._clock(), answers.pop(keys.index(key)))
        return step

    def _resume(self, ask: Ask, paused_at: float, answer: Answer) -> Step | Ask:
        """The step's budget pays for the call, but not for any wait before or after it."""
        self._clock_offset = paused_at + answer.seconds - time.perf_counter()
        return ask.resume(answer.reply)

    def _clock(self) -> float:
        return time.perf_counter() + self._clock_offset

    def _give_up(self, record: _Record, reason: Reason, issue: Issue, seconds: float = 0) -> Step:
        """The verdict for a record whose step did not end, with all that `redrive` needs."""
        try:
            if self._stage is _VALIDATOR:
                resubmitted = self._task.role == RESUBMISSIONS
                work: Submission | Case = submission_in(record, self._layout, resubmitted)
            else:
                work = Case.from_json(record.value or b"")
            return self._flow.give_up(work, reason, issue, seconds)
        except Exception:  # the fault lies in reading this very record
            return Step(bare_failure(record, reason, issue))

    def _encode(self, record: _Record, step: Step) -> Result:
        self._progress[RECORD], self._progress[FUNCTION] = record.index, -1
        encode = self._encode_traced if self._setup.traces else self._encoder.encode
        try:
            return encode(record, step)
        except Exception as error:
            failure = _raised(record, error)
        try:
            return encode(record, self._give_up(record, *failure))
        except Exception:  # the fault lies in writing this very record
            return self._encoder.encode(record, Step(bare_failure(record, *failure)))

    def _encode_traced(self, record: _Record, step: Step) -> Result:
        now = time.time_ns()
        stages = record.stages or ((self._stage.value, now, now),)  # its child died in the step
        # On the input, a header of that name would be the producer's and not ours.
        ours = () if self._stage is _VALIDATOR else record.headers
        origin = Origin.of(location(record), record.timestamp, ours, stages[0][1])
        result = self._encoder.encode(record, step, [origin.header])
        verdict = None if result.verdict is None else summary(result.verdict, self._flow.types)
        result.trace = Notes(origin, carrier_of(record.headers), stages, verdict)
        return result

    def _tracked_type(self, original: ContractType) -> ContractType:
        """The type, with each call of a user's function noted in `progress`."""

        def tracked(kind: str, functions: Mapping[str, Any], names: Mapping[str, str]) -> Any:
            return {
                key: self._tracked(f"the {kind} {names.get(key, key)}", function)
                for key, function in functions.items()
            }

        policy = original.policy
        return replace(
            original,
            rules=tracked("rule", original.rules, {}),
            resolvers=tracked("resolver", original.resolvers, policy.resolvers),
            derived=tracked("derived field", original.derived, policy.derived),
            converters=tracked("converter", original.converters, policy.convert),
        )

    def _tracked(self, name: str, function: Callable[[Any, Context], Any]) -> Any:
        progress, number = self._progress, len(self._functions)
        self._functions.append(name)

        def call(value: Any, context: Context) -> Any:
            progress[FUNCTION] = number
            progress[CALLS] += 1
            return function(value, context)

        return _TrackedTable(function, call) if isinstance(function, Table) else call


class _TrackedTable(Table):
    """It stays a Table, since prompts and guards read a table's identities."""

    def __init__(self, table: Table, call: Callable[[str, Context], Matches]) -> None:
        vars(self).update(vars(table))
        self._call = call

    def __call__(self, name: str, context: Context, /) -> Matches:
        return self._call(name, context)


def _raised(record: _Record, error: BaseException) -> tuple[Reason, Issue]:
    detail = f"a step for {location(record)} raised {describe_error(error)}"
    return Reason.INTERNAL_ERROR, Issue(Reason.INTERNAL_ERROR.value, "", detail)


def _question(ask: Ask) -> Question:
    assert isinstance(ask.model, RemoteModel)
    # Through JSON, since a request from a user's own patcher may hold that user's classes.
    request = build(ModelRequest, as_json(ask.request), "a request")
    content = dumps([ask.model.keyword, replace(request, timeout=0, spare_seconds=0)])
    return Question(ask.model.keyword, request, hashlib.sha256(content).digest())


def _versions(types: Mapping[str, ContractType], modules: Iterable[str]) -> dict[str, str]:
    versions = {f"the type `{n}`": t.schema_hash + t.policy_hash for n, t in types.items()}
    for module in modules:
        file = Path(str(getattr(sys.modules[module], "__file__", None)))
        if file.suffix == ".py" and file.is_file():
            versions[str(file)] = hashlib.sha256(file.read_bytes()).hexdigest()
    return versions
