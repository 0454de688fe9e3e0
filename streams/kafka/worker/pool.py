"""The pool of child processes: keeping them running, and choosing a child for each task.

No pool library does what we need. concurrent.futures and loky fail every task when one process
dies, and cannot end a process that hangs. pebble can, but only by a wall-clock timeout on the whole
task. None of them says which record of a batch was at fault, or can send a task back to the process
where its step is waiting for a model.
"""

import asyncio
import contextlib
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from operator import attrgetter

from ....schemas.errors import MicropatchError
from .monitor import log
from .outbox import Outbox
from .process import CHECK_SECONDS, ChildProcess, ProcessExit, ProcessLimits
from .protocol import ChildSetup, ChildTask, LoadedTypes, ModelCall

SLOW_SECONDS = 0.5
"""A task that runs longer than this is slow, and we expect its partition's next to be slow too."""
LOAD_SECONDS = 600
_SECONDS_PER_BYTE = 1e-6
"""A rough guess at processing speed, so that a very large record is known to be slow in advance."""
_GROWN = attrgetter("grown")
_NO_CONTRACT_FAILED = "no contract was failed for this"

_REAPER = """
import os, sys  # micropatch's reaper
for pid in ["", *sys.stdin][-1].split():
    try: os.killpg(int(pid), 9)
    except OSError: pass
"""
"""A tiny program that kills the children if the worker dies, which it notices as stdin closing.

A child that is stuck in native code could not notice that by itself. Each line that the worker
writes to the reaper lists the ids of all current children.
"""


@dataclass(eq=False, slots=True)
class _QueuedTask:
    """A queued task. The queue is ordered by `due`: its arrival time plus its expected duration."""

    task: ChildTask
    due: float
    is_slow: bool
    fresh: bool
    result: asyncio.Future[Outbox | ModelCall | ProcessExit]
    began: float = 0.0


class ProcessPool:
    """Runs tasks on `size` child processes. The task that is expected to finish first goes first.

    With several children, one is kept free of slow tasks, so that a partition with heavy contracts
    cannot hold up the others.
    """

    def __init__(self, setup: ChildSetup, size: int, limits: ProcessLimits) -> None:
        self._setup, self.size, self._limits = setup, size, limits
        self._first: LoadedTypes | None = None
        self._started: set[ChildProcess] = set()
        self._loaded: list[ChildProcess] = []
        self._waiting: list[_QueuedTask] = []
        self._running: dict[ChildProcess, _QueuedTask] = {}
        self._paused_in: dict[int, ChildProcess] = {}
        self._last_seconds: dict[tuple[str, int], float] = {}
        self._reaper: subprocess.Popen[bytes] | None = None
        self._has_one, self._has_all = asyncio.Event(), asyncio.Event()

    async def types(self) -> list[str]:
        """Wait until the first child has loaded the types, and return their names."""
        await self._has_one.wait()
        assert self._first
        return list(self._first.types)

    async def started(self) -> None:
        """Wait until every child has loaded the types."""
        await self._has_all.wait()

    async def run(self) -> None:
        """Run until cancelled. If a child cannot start, raises an ExceptionGroup with the cause."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._watch())
                tasks.create_task(self._keep_one_running())
                # Start the others after the first has loaded, so that a bad type is reported once.
                await self.types()
                for _ in range(self.size - 1):
                    tasks.create_task(self._keep_one_running())
        finally:
            if self._reaper:
                self._reaper.communicate()

    async def do(self, task: ChildTask, *, fresh: bool = False) -> Outbox | ModelCall | ProcessExit:
        """Run a task in a child process. Cancelling the caller does not stop a task that has begun.

        With `fresh`, wait for a child that has done no task yet. Pass it only just after receiving
        a ProcessExit, since the dead child's replacement may be the only fresh child there will be.
        """
        size = max(map(len, filter(None, task.values)), default=0)
        expected = max(
            self._last_seconds.get((task.topic, task.partition), 0), size * _SECONDS_PER_BYTE
        )
        due = 0 if fresh else time.monotonic() + expected
        result = asyncio.get_running_loop().create_future()
        self._waiting.append(_QueuedTask(task, due, expected > SLOW_SECONDS, fresh, result))
        self._dispatch()
        return await result  # type: ignore[no-any-return]

    def forget(self, task: ChildTask) -> None:
        """Let the child drop any step of this task that is paused for a model call."""
        self._paused_in.pop(task.number, None)

    def _dispatch(self) -> None:
        self._waiting = [queued for queued in self._waiting if not queued.result.cancelled()]
        for queued in sorted(self._waiting, key=attrgetter("due")):
            if not (free := [each for each in self._loaded if each not in self._running]):
                return
            if process := self._choose(queued, free):
                self._waiting.remove(queued)
                self._running[process], queued.began = queued, time.monotonic()
                paused = [number for number, at in self._paused_in.items() if at is process]
                process.send(replace(queued.task, paused=paused))

    def _choose(self, queued: _QueuedTask, free: list[ChildProcess]) -> ChildProcess | None:
        """Pick one of the `free` children for a task, or return None if the task should wait."""
        if queued.fresh:
            return next((each for each in free if each.is_fresh), None)
        long_ago = time.monotonic() - SLOW_SECONDS
        slow = [each for each, has in self._running.items() if has.is_slow or has.began < long_ago]
        if queued.is_slow and len(slow) >= max(1, self.size - 1):
            return None
        # If the task is back with a model's reply, prefer the child process where its step is
        # waiting. If that child is busy with a slow task, another one redoes the step from the
        # saved replies.
        holder = self._paused_in.get(queued.task.number)
        if holder in self._loaded and holder not in slow:
            return holder if holder in free else None
        return free[0]

    def _finish(self, process: ChildProcess, result: Outbox | ModelCall | ProcessExit) -> None:
        if queued := self._running.pop(process, None):
            self._last_seconds[queued.task.topic, queued.task.partition] = process.worked
            if not queued.result.cancelled():
                queued.result.set_result(result)
                if isinstance(result, ModelCall):
                    self._paused_in[queued.task.number] = process
        self._dispatch()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            for process in self._started:
                process.check()
            self._limit_total_memory()
            if self._reaper and self._reaper.poll() is not None:
                self._tell_reaper()
            # A task may have become slow since the last check. If so, the tasks that were waiting
            # for the same child process can now go to another.
            self._dispatch()

    def _limit_total_memory(self) -> None:
        """Kill a child if together they use too much memory, before the whole container is killed.

        The largest busy child is spared, so that it either finishes or reaches its own limit.
        """
        if sum(map(_GROWN, self._loaded)) > self._limits.shared_megabytes:
            kept = max(self._running, key=_GROWN, default=None)
            if others := [each for each in self._loaded if each is not kept and each.grown]:
                max(others, key=_GROWN).evict()

    async def _keep_one_running(self) -> None:
        while True:
            process, loaded = ChildProcess(self._limits), False
            try:
                self._started.add(process)
                self._tell_reaper()
                loaded = await self._load(process)
                while loaded and (result := await process.receive()):
                    self._finish(process, result)
                    # Otherwise the result would stay in memory for as long as the child is idle.
                    del result
            finally:
                if loaded:
                    self._loaded.remove(process)
                ended = await process.close()
                self._started.remove(process)
                self._tell_reaper()
            if not loaded and not ended.killed:
                raise MicropatchError(f"loading the types {ended.what}")
            busy = process in self._running
            log("warning", "process_ended", pid=process.pid, busy=busy, why=f"it {ended.what}")
            self._finish(process, ended)

    async def _load(self, process: ChildProcess) -> bool:
        """Have a new child load the types, and return False if it died.

        Raises MicropatchError if the types fail to load, or differ from those that the first child
        loaded.
        """
        try:
            async with asyncio.timeout(LOAD_SECONDS):
                loaded = await process.load(self._setup)
        except TimeoutError:
            raise MicropatchError(f"loading the types took over {LOAD_SECONDS} seconds") from None
        except MicropatchError as error:
            if self._first is None:
                raise
            raise MicropatchError(
                f"a new child process cannot start ({_NO_CONTRACT_FAILED}): {error}"
            ) from None
        if loaded is None:
            return False
        self._first = self._first or loaded
        if changed := _changed(self._first, loaded):
            raise MicropatchError(
                f"{changed} has changed since this worker first loaded it ({_NO_CONTRACT_FAILED}). "
                "If it was edited, start the worker again. If not, look for a part of a schema "
                "that differs each time it is loaded, such as a default of datetime.now()"
            )
        self._loaded.append(process)
        self._has_one.set()
        if len(self._loaded) == self.size:
            self._has_all.set()
        self._dispatch()
        return True

    def _tell_reaper(self) -> None:
        """Send the children's ids to the process that kills them if we die. Start it if need be."""
        if self._reaper is None or self._reaper.poll() is not None:
            command = [sys.executable, "-I", "-S", "-c", _REAPER]
            self._reaper = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, start_new_session=True
            )
        assert self._reaper.stdin
        with contextlib.suppress(BrokenPipeError):  # `_watch` will start another
            self._reaper.stdin.write(b" ".join(b"%d" % each.pid for each in self._started) + b"\n")


def _changed(first: LoadedTypes, now: LoadedTypes) -> str | None:
    """Name a type or source file that two child processes loaded differently, or return None."""
    if sorted(now.types) != sorted(first.types):
        return "the list of types"
    differ = (name for name, was in first.versions.items() if now.versions.get(name, was) != was)
    return next(differ, None)
