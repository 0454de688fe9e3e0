"""Runs the repair steps in this process, and makes the model calls that they ask for.

These are the same steps that the Kafka workers run. `advance` takes steps until it has a verdict or
needs a model. `finish` and `finish_blocking` call the model and continue to the verdict.

Network calls run on one background event loop with its own thread. An HTTP connection belongs to
the loop that opened it, and the caller may have a short-lived loop or none at all. With a loop of
our own, a model can keep its connections open and serve any thread. Steps never run on that loop,
so a slow rule cannot delay a call.
"""

import asyncio
import contextlib
import contextvars
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from ..router.flow import Flow
from ..router.model_repair.dialogue import Round, RoundStore
from ..router.steps import Ask, Step, verdict_events
from ..schemas.case import Stage
from ..schemas.errors import ModelUnavailable, NoAnswer, Postponed
from ..schemas.model import Model, ModelReply, ModelRequest
from ..schemas.outcome import EventSink, Outcome
from .tracing import model_span, parent_in, traced

if TYPE_CHECKING:
    from opentelemetry.context import Context

_WINDOW = 256  # the most finished verdicts that may wait behind a slow one
_GRACE_SECONDS = 0.01

T = TypeVar("T")
_THREAD = "micropatch-models"
_running: dict[int, asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()


async def call(
    model: Model, request: ModelRequest, parent: "Context | None" = None
) -> ModelReply | ModelUnavailable:
    """Make one model call. If `parent` is given, the call is traced as a child of that span."""
    if parent is None:
        return await _call_with_retries(model, request)
    with model_span(model, request, parent) as note:
        note(reply := await _call_with_retries(model, request))
    return reply


async def _call_with_retries(model: Model, request: ModelRequest) -> ModelReply | ModelUnavailable:
    """Retry a call that the provider asked us to postpone, while the time budget allows.

    Each retry gets a fresh timeout, so time spent waiting does not count against it.
    """
    end = time.monotonic() + request.timeout + request.spare_seconds
    while isinstance(reply := await _call_with_timeout(model, request), Postponed):
        left = end - time.monotonic() - reply.seconds
        if left <= 0:
            break
        await asyncio.sleep(reply.seconds)
        request = replace(request, timeout=min(request.timeout, left))
    return reply


async def _call_with_timeout(model: Model, request: ModelRequest) -> ModelReply | ModelUnavailable:
    name = model.name
    try:
        async with asyncio.timeout(None) as limit:
            # The timeout fires after a short grace period. If the loop was blocked and the reply
            # arrived in the meantime, the reply is then still read.
            loop = asyncio.get_running_loop()
            timer = loop.call_later(
                request.timeout, lambda: limit.reschedule(loop.time() + _GRACE_SECONDS)
            )
            try:
                return await model.complete(request)
            finally:
                timer.cancel()
    except ModelUnavailable as error:
        return error
    except TimeoutError:
        return NoAnswer(f"{name} did not answer within {request.timeout:.3g} s")
    except Exception as error:  # the message could contain an API key, so report only the type
        return ModelUnavailable(f"{name} raised {type(error).__name__}")


def advance(
    flow: Flow, step: Step | Ask, sinks: Sequence[EventSink], store: RoundStore | None = None
) -> Outcome | Ask:
    """Take steps until there is a verdict, or a model is needed."""
    while isinstance(step, Step):
        _report(flow, step, sinks, store)
        if isinstance(step.result, Outcome):
            return step.result
        step = flow.step(step.result)
    return step


def _report(flow: Flow, step: Step, sinks: Sequence[EventSink], store: RoundStore | None) -> None:
    result = step.result
    if sinks:
        last = verdict_events(result) if isinstance(result, Outcome) else ()
        for event in (*step.events, *last):
            for sink in sinks:
                sink(event)
    if store is not None and not isinstance(result, Outcome) and result.stage is Stage.ROUTER:
        store(Round(flow.types[result.type], result))


async def finish(
    flow: Flow,
    state: Step | Ask | Outcome,
    sinks: Sequence[EventSink],
    store: RoundStore | None = None,
    *,
    in_thread: bool = False,
) -> Outcome:
    """Take the remaining steps and model calls, and return the verdict.

    With `in_thread`, the steps run on a thread and do not block the caller's event loop. The model,
    sinks and store are still called on that loop, since they may be tied to it.
    """
    while not isinstance(state, Outcome):
        if isinstance(state, Ask):
            take = partial(state.resume, await call(state.model, state.request, parent_in(flow)))
        else:
            _report(flow, state, sinks, store)
            if isinstance(state.result, Outcome):
                return state.result
            take = partial(flow.step, state.result)
        state = await asyncio.to_thread(take) if in_thread else take()
    return state


def finish_blocking(
    flow: Flow, state: Outcome | Ask, sinks: Sequence[EventSink], store: RoundStore | None = None
) -> Outcome:
    """The blocking form of `finish`. It works even inside a running event loop."""
    while isinstance(state, Ask):
        reply = in_background(call(state.model, state.request, parent_in(flow))).result()
        state = advance(flow, state.resume(reply), sinks, store)
    return state


def run_in_order(
    flow: Flow, steps: Iterable[Step | Ask], sinks: Sequence[EventSink], concurrency: int
) -> Iterator[Outcome]:
    """Yield each input's verdict in input order, with up to `concurrency` model calls at once.

    `steps` has the first step of each input.
    """
    window: deque[Outcome | Future[Outcome]] = deque()
    calling = 0
    for step in chain(steps, [None]):
        if step is not None:
            own = traced(flow, step)
            state = advance(own, step, sinks)
            if isinstance(state, Ask):
                calling += 1
                window.append(on_own_thread(partial(finish_blocking, own, state, sinks)))
            else:
                window.append(state)
        while window:
            head = window[0]
            must_wait = step is None or calling >= concurrency or len(window) >= _WINDOW
            if isinstance(head, Future) and not (must_wait or head.done()):
                break
            window.popleft()
            calling -= isinstance(head, Future)
            yield head.result() if isinstance(head, Future) else head


def in_background(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Run a coroutine on the event loop for model calls, which is started on first use.

    Loops are kept by process id, because a forked child does not inherit its parent's threads.
    """
    pid = os.getpid()
    if pid not in _running:
        with _starting:
            if pid not in _running:
                loop = asyncio.new_event_loop()
                threading.Thread(target=loop.run_forever, name=_THREAD, daemon=True).start()
                _running[pid] = loop
    return asyncio.run_coroutine_threadsafe(work, _running[pid])


def on_own_thread(work: Callable[[], T]) -> Future[T]:
    """Run a blocking function on a daemon thread. The returned future cannot be cancelled.

    A thread pool would keep the process from exiting while a function hangs.
    """
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return result


def close_on(
    loop: asyncio.AbstractEventLoop, close: Callable[[], Coroutine[Any, Any, None]]
) -> None:
    """Close a client on the loop that owns its connections. Safe in a finalizer, on any thread."""
    if _running.get(os.getpid()) is not loop:
        return  # this is a forked child, and the connections belong to its parent
    closing = in_background(close())
    # Wait only if the program is exiting, because the loop's thread is then about to be stopped.
    if not threading.main_thread().is_alive() and threading.current_thread().name != _THREAD:
        with contextlib.suppress(Exception):
            closing.result(timeout=2)
