"""The program that runs in a worker's child process: it loads the types and takes the repair steps.

Each record must get exactly one result, whatever a user's rule raises and whenever it does so (a
signal handler can raise between any two lines). So a result is computed without side effects, and
can be thrown away and computed again. It is then appended to a list, outside any `try`. An
exception there ends this process before it has replied, and the worker sends the records again.

Records are processed in small chunks. All records of a chunk take one step before any takes the
next. That costs a fifth less CPU than finishing one record at a time, as the CPU caches stay warm.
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
from ....schemas.issue import Issue
from ....schemas.json.values import Context, as_json, build, dumps
from ....schemas.model import ModelRequest
from ....schemas.outcome import Reason
from ....schemas.patch import Tier
from ....schemas.references import Matches, Table
from ....schemas.submission import Submission
from ...layout import PLAIN
from ...loader import load_types
from ...topology import MODEL_STAGES, READERS, RESUBMISSIONS
from ...tracing import summary
from ..client.headers import Header, location, submission_in, to_submission
from .outbox import Outbox, RecordResult, ResultEncoder, bare_failure
from .protocol import (
    CALLS,
    FUNCTION,
    LENGTH,
    RECORD,
    ChildSetup,
    ChildTask,
    LoadedTypes,
    ModelCall,
    ModelCallResult,
    RemoteModel,
    encode,
    progress_in,
)
from .traces import RepairSpan, SpanData, carrier_of

TIME_SLICE_SECONDS = 0.25
"""After this long, a child replies with the results so far, so that other partitions get a turn."""
CHUNK_RECORDS = 64
NICENESS = 10
"""Child processes run at a lower priority, so that the worker's commits get the CPU first."""
_VALIDATOR = Stage.VALIDATOR
_ERRORS = (Reason.RULE_ERROR, Reason.INTERNAL_ERROR)


def main() -> None:
    """The entry point. The first two arguments are the socket's and the shared memory's fds."""
    try:
        _serve(*map(int, sys.argv[1:3]))
    except BaseException:
        # A normal exit would wait for any threads that a rule has started.
        os._exit(1)


def _serve(socket: int, memory: int) -> None:
    progress = progress_in(memory)
    os.close(memory)
    os.set_inheritable(socket, False)
    reader, writer = (os.fdopen(socket, mode, closefd=False) for mode in ("rb", "wb"))

    def disconnect() -> None:
        """Runs in any process that a user's rule forks, so that it cannot write to the worker."""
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
        steps = StepRunner(setup, progress)
    except (MicropatchError, OSError) as error:
        return send(MicropatchError(str(error)))
    except Exception as error:
        return send(MicropatchError(f"loading the types raised {describe_error(error)}"))
    os.nice(NICENESS)
    send(steps.loaded)
    # Parsing allocates many objects with hardly any cycles, so collect garbage less often.
    gc.set_threshold(50_000)
    gc.freeze()
    while task := receive():
        send(steps.run(task))


@dataclass(slots=True)
class _TaskRecord:
    """A Kafka record, with its `index` among the records that the worker sent together.

    `stages` has the name, start and end of each stage that the record has passed, for tracing.
    """

    index: int
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: tuple[Header, ...]
    stages: tuple[tuple[str, int, int], ...] = ()


class StepRunner:
    """Runs the repair steps on Kafka records. A failure in one record never affects another."""

    def __init__(self, setup: ChildSetup, progress: memoryview) -> None:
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
        self.loaded = LoadedTypes([str(name) for name in types], versions, self._functions)

    def run(self, task: ChildTask) -> Outbox | ModelCall:
        """Process as many of the task's records as time allows, and return their results.

        If the first record needs a model, return that call for the worker to make instead.
        """
        setup = self._setup
        self._task, self._stage = task, READERS[task.role]
        self._encoder = ResultEncoder(
            task.limits, task.partition, setup.hides_value_headers, setup.keeps_time
        )
        self._paused = {n: step for n, step in self._paused.items() if n in task.paused}
        self._deadline = time.perf_counter() + TIME_SLICE_SECONDS
        results: list[RecordResult] = []
        for result in self._in_chunks(task):
            if isinstance(result, RecordResult):
                results.append(result)
            elif results:
                # Reply with the results so far. This record will ask for its model call again when
                # it is first in a later task.
                break
            else:
                return result
        return self._encoder.collect(results, task.values)

    def _in_chunks(self, task: ChildTask) -> Iterator[RecordResult | ModelCall]:
        """Yield each record's result until the deadline. Chunks grow while they finish quickly."""
        records = (
            _TaskRecord(n, task.topic, task.partition, *row) for n, row in enumerate(task.rows)
        )
        if task.failure:
            yield self._encode(record := next(records), self._give_up(record, *task.failure))
            return
        size, began = 1, time.perf_counter()
        while chunk := list(islice(records, size)):
            results = self._results(chunk, [*task.answers])
            for record, result in zip(chunk, results, strict=False):
                if (
                    isinstance(result, RecordResult)
                    and result.verdict
                    and result.verdict.reason in _ERRORS
                ):
                    result = self._retry_error(record, result)
                yield result
            if len(results) < len(chunk) or (now := time.perf_counter()) > self._deadline:
                return
            was_fast = now - began < TIME_SLICE_SECONDS / 8
            size, began = min(4 * size, CHUNK_RECORDS) if was_fast else 1, now

    def _retry_error(self, record: _TaskRecord, error: RecordResult) -> RecordResult | ModelCall:
        """Run a record again after a rule error or an internal error, and return the second result.

        The first error may have been caused by another contract's rule, through a signal handler or
        a thread.
        """
        for timer in (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF):
            signal.setitimer(timer, 0)
        (result,) = self._results([record], unused := [*self._task.answers])
        # If the retry left saved model replies unused and asks for a new one, its requests differ
        # on each run, and it would call the model for ever. Keep the first error in that case.
        return error if unused and isinstance(result, ModelCall) else result

    def _results(
        self, chunk: list[_TaskRecord], answers: list[ModelCallResult]
    ) -> list[RecordResult | ModelCall]:
        """Process a few records. Stop early if one needs a model, or when the time slice is up."""
        steps: list[Step | ModelCall] = []
        take_step = self._take_timed if self._setup.traces else self._take_safely
        for record in chunk:
            steps.append(step := take_step(self._first_step, record, answers))
            if isinstance(step, ModelCall) or time.perf_counter() > self._deadline:
                break
        unfinished: Sequence[int] = range(len(steps))
        while unfinished := [at for at in unfinished if self._continues_inline(steps[at])]:
            for at in unfinished:
                steps[at] = take_step(self._next_step, chunk[at], steps[at])
        return [
            self._encode(record, step) if isinstance(step, Step) else step
            for record, step in zip(chunk, steps, strict=False)
        ]

    def _take_timed(
        self, take: Callable[[_TaskRecord, Any], Step | Ask], record: _TaskRecord, before: object
    ) -> Step | ModelCall:
        """Like `_take_safely`, and also record the stage's start and end for tracing.

        If the stage waited for a model, its start is the time of its first model request.
        """
        stage, began = self._stage, time.time_ns()
        if isinstance(before, Step) and isinstance(before.result, Case):
            stage = before.result.stage
        else:
            record.stages = ()
            began = self._task.answers[0].asked_at if self._task.answers else began
        step = self._take_safely(take, record, before)
        record.stages += ((stage.value, began, time.time_ns()),)
        return step

    def _take_safely(
        self, take: Callable[[_TaskRecord, Any], Step | Ask], record: _TaskRecord, argument: object
    ) -> Step | ModelCall:
        """Take one repair step. An exception fails this record only.

        The record's index goes into shared memory first, so the worker knows which one caused a
        crash.
        """
        progress = self._progress
        progress[RECORD], progress[FUNCTION] = record.index, -1
        progress[CALLS] += 1
        try:
            step = take(record, argument)
            # Cancel any alarm that a rule left set, or it would go off during a later contract.
            signal.alarm(0)
            if isinstance(step, Step):
                return step
            model_call = _model_call(step)
        except BaseException as error:
            return self._give_up(record, *_internal_error(record, error))
        self._paused[self._task.number] = step, self._clock()
        return model_call

    def _first_step(self, record: _TaskRecord, answers: list[ModelCallResult]) -> Step | Ask:
        """Resume the step that was waiting here for a model's reply, or else start afresh."""
        if answers and (paused := self._paused.pop(self._task.number, None)):
            return self._resume(*paused, answers[-1])
        step = self._read_and_step(record)
        return self._replay(step, answers) if answers else step

    def _read_and_step(self, record: _TaskRecord) -> Step | Ask:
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

    def _next_step(self, _: _TaskRecord, before: Step) -> Step:
        """Take the step that follows `before`, and keep the events of both in order."""
        assert isinstance(before.result, Case)
        step = self._flow.step(before.result)
        assert isinstance(step, Step), "a step that is taken inline may not ask for a model"
        step.events = [*before.events, *step.events]
        return step

    def _continues_inline(self, step: Step | ModelCall) -> bool:
        """Whether to take the next step in this process too, without going through its topic."""
        case = step.result if isinstance(step, Step) else None
        if not isinstance(case, Case) or case.stage in MODEL_STAGES:
            return False
        # Even without --inline, the applier takes the next steps itself after a tier 1 repair. For
        # example, once a code fence is removed, it goes straight on to correct `"HIGH"` to
        # `"high"`.
        last = case.attempts[-1].tier if case.attempts else None
        return self._setup.inline or (self._stage is Stage.APPLIER and last is Tier.DETERMINISTIC)

    def _replay(self, step: Step | Ask, answers: list[ModelCallResult]) -> Step | Ask:
        """Give a rerun step the model replies saved earlier, removing each from `answers`."""
        while isinstance(step, Ask):
            keys, key = [each.key for each in answers], _model_call(step).key
            if key not in keys:
                break
            step = self._resume(step, self._clock(), answers.pop(keys.index(key)))
        return step

    def _resume(self, ask: Ask, paused_at: float, answer: ModelCallResult) -> Step | Ask:
        """Give a waiting step the model's reply.

        The step's clock is adjusted so that its time budget pays for the call, but not for
        queueing.
        """
        self._clock_offset = paused_at + answer.seconds - time.perf_counter()
        return ask.resume(answer.reply)

    def _clock(self) -> float:
        return time.perf_counter() + self._clock_offset

    def _give_up(
        self, record: _TaskRecord, reason: Reason, issue: Issue, seconds: float = 0
    ) -> Step:
        """Fail a record closed when its step could not finish, keeping what `redrive` will need."""
        try:
            if self._stage is _VALIDATOR:
                resubmitted = self._task.role == RESUBMISSIONS
                work: Submission | Case = submission_in(record, self._layout, resubmitted)
            else:
                work = Case.from_json(record.value or b"")
            return self._flow.give_up(work, reason, issue, seconds)
        except Exception:  # even reading this record fails
            return Step(bare_failure(record, reason, issue))

    def _encode(self, record: _TaskRecord, step: Step) -> RecordResult:
        """Turn a step into records to publish. If that raises, fail the record closed instead."""
        self._progress[RECORD], self._progress[FUNCTION] = record.index, -1
        encode = self._encode_traced if self._setup.traces else self._encoder.encode
        try:
            return encode(record, step)
        except Exception as error:
            failure = _internal_error(record, error)
        try:
            return encode(record, self._give_up(record, *failure))
        except Exception:  # even its failure record cannot be written
            return self._encoder.encode(record, Step(bare_failure(record, *failure)))

    def _encode_traced(self, record: _TaskRecord, step: Step) -> RecordResult:
        now = time.time_ns()
        # The record has no stage times if it is being failed for crashing an earlier child process.
        stages = record.stages or ((self._stage.value, now, now),)
        # Ignore a trace header on an input record, since we cannot have written it.
        ours = () if self._stage is _VALIDATOR else record.headers
        repair_span = RepairSpan.of(location(record), record.timestamp, ours, stages[0][1])
        result = self._encoder.encode(record, step, [repair_span.header])
        verdict = None if result.verdict is None else summary(result.verdict, self._flow.types)
        result.trace = SpanData(repair_span, carrier_of(record.headers), stages, verdict)
        return result

    def _tracked_type(self, original: ContractType) -> ContractType:
        """Copy a type, with each user function wrapped to note its calls in shared memory.

        That lets the worker time each call, and name the function if the child hangs or crashes.
        """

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
    """A lookup table with its calls tracked. Prompts and guards need it to remain a `Table`."""

    def __init__(self, table: Table, call: Callable[[str, Context], Matches]) -> None:
        vars(self).update(vars(table))
        self._call = call

    def __call__(self, name: str, context: Context, /) -> Matches:
        return self._call(name, context)


def _internal_error(record: _TaskRecord, error: BaseException) -> tuple[Reason, Issue]:
    detail = f"a step for {location(record)} raised {describe_error(error)}"
    return Reason.INTERNAL_ERROR, Issue(Reason.INTERNAL_ERROR.value, "", detail)


def _model_call(ask: Ask) -> ModelCall:
    assert isinstance(ask.model, RemoteModel)
    # Copy the request through JSON, because one from a user's patcher may hold the user's classes,
    # which the worker must not unpickle.
    request = build(ModelRequest, as_json(ask.request), "a request")
    content = dumps([ask.model.keyword, replace(request, timeout=0, spare_seconds=0)])
    return ModelCall(ask.model.keyword, request, hashlib.sha256(content).digest())


def _versions(types: Mapping[str, ContractType], modules: Iterable[str]) -> dict[str, str]:
    """Hash each type and each newly imported source file, so that the worker can notice an edit."""
    versions = {f"the type `{n}`": t.schema_hash + t.policy_hash for n, t in types.items()}
    for module in modules:
        file = Path(str(getattr(sys.modules[module], "__file__", None)))
        if file.suffix == ".py" and file.is_file():
            versions[str(file)] = hashlib.sha256(file.read_bytes()).hexdigest()
    return versions
