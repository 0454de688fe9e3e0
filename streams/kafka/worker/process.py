"""One child process, seen from the worker: starting it, talking to it, and enforcing its limits."""

import asyncio
import contextlib
import math
import os
import pickle
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import psutil

from ....schemas.outcome import Reason
from .protocol import (
    CALLS,
    FUNCTION,
    LENGTH,
    PROGRESS_BYTES,
    RECORD,
    ChildSetup,
    ChildTask,
    LoadedTypes,
    encode,
    progress_in,
)

CHECK_SECONDS = 0.05
TIMEOUTS_PER_RECORD = 20
"""The time limit for a whole record, as a multiple of the limit for one user function call."""
EXIT_SECONDS = 1
MAX_MEGABYTES = 2048
"""The default limit on how much one child process may grow, on a machine with plenty of memory."""
CGROUP = Path("/sys/fs/cgroup")
_MAIN = f"import sys; sys.path[:] = sys.argv[3:]; from {__package__}.child import main; main()"
_HASH_SEED = str(secrets.randbits(32))
"""All children share a hash seed, so that a schema built from a set has the same order in each."""
_BUFFER_BYTES = 2 * 1024 * 1024


@dataclass(frozen=True, slots=True)
class ProcessLimits:
    """The time and memory that child processes may use.

    `seconds` is the timeout for one call of a user's function, and grows by as much again for each
    MiB of input. `megabytes` is how much one child may grow after it has loaded the types, and
    `shared_megabytes` is how much all children may grow together.
    """

    seconds: float
    megabytes: int
    shared_megabytes: int


@dataclass(frozen=True, slots=True)
class ProcessExit:
    """Why a child process ended, and what it was doing.

    `what` completes a sentence that begins "it", such as "ran for over 30 seconds". `killed` means
    SIGKILL or SIGTERM, which may have come from outside. `record` is the index in its task of the
    last record that the child began, and `function` names the last user function that it called.
    """

    reason: Reason
    code: str
    what: str
    killed: bool = False
    record: int | None = None
    function: str | None = None
    seconds: float = 0


class _Sample(NamedTuple):
    """A child's progress counters and CPU time at one moment."""

    record: int
    calls: int
    cpu: float
    time: float


class ChildProcess:
    """A child process, which does one task at a time.

    - `is_fresh` means that it has not been sent a task yet.
    - `grown` is how many megabytes it has added since it loaded the types, as of the last `check`.
    - `worked` is how many seconds its last task took, without waits for a core or for the worker.
    """

    def __init__(self, limits: ProcessLimits) -> None:
        self.is_fresh, self.grown, self.worked = True, 0.0, 0.0
        self._bytes_loaded = math.inf
        self._limits = limits
        self._task: ChildTask | None = None
        self._writer: asyncio.StreamWriter | None = None
        self._overrun: ProcessExit | None = None
        self._last: _Sample | None = None
        self._in_record = self._in_call = 0.0
        self._socket, theirs = socket.socketpair()
        with theirs, _nameless_file() as memory:
            for end in (self._socket, theirs):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
            memory.truncate(PROGRESS_BYTES)
            self._progress = progress_in(memory.fileno())
            descriptors = theirs.fileno(), memory.fileno()
            self._popen = subprocess.Popen(
                [sys.executable, "-u", "-c", _MAIN, *map(str, [*descriptors, *sys.path])],
                pass_fds=descriptors,
                env={"PYTHONHASHSEED": _HASH_SEED, **os.environ},
                stdin=subprocess.DEVNULL,
                # Discard stderr, because a traceback or a native library may quote a contract.
                stderr=subprocess.DEVNULL,
                # In its own process group, the child does not get the worker's Ctrl-C, and we can
                # kill it along with any processes that it starts. We avoid a new session, because
                # Linux shares CPU equally between sessions, which would undo the child's lower
                # priority.
                process_group=0,
            )
        self.pid = self._popen.pid
        self._stats = psutil.Process(self.pid)

    async def load(self, setup: ChildSetup) -> LoadedTypes | None:
        """Have the child load the types. Return None if it died, or raise the error it reports."""
        self._reader, self._writer = await asyncio.open_connection(
            sock=self._socket, limit=_BUFFER_BYTES
        )
        self._writer.write(encode(setup))
        loaded: LoadedTypes | Exception | None = await self.receive()
        if isinstance(loaded, Exception):
            raise loaded
        if loaded:
            self._functions = loaded.functions
            self._bytes_loaded = self._usage()[1]
        return loaded

    def send(self, task: ChildTask) -> None:
        assert self._writer and self._task is None
        self.is_fresh, self._task, self._last, self.worked = False, task, None, 0.0
        self._progress[RECORD] = self._progress[FUNCTION] = -1
        self._writer.write(encode(task))

    async def receive(self) -> Any:
        """Return the child's next message. If the stream breaks, kill the child and return None."""
        try:
            length = LENGTH.unpack(await self._reader.readexactly(LENGTH.size))
            message = pickle.loads(await self._reader.readexactly(*length))
        except Exception:  # this includes garbage that a user's rule has written to the socket
            self._kill()
            return None
        self._task = None
        return message

    def check(self) -> None:
        """Kill the child if it is over its time or memory limit. Call this every CHECK_SECONDS."""
        if self._popen.poll() is not None:
            # Kill its process group too, as a process that a rule started may keep the socket open.
            self._kill()
            return
        cpu, size = self._usage()
        self.grown, task = max(0, size - self._bytes_loaded) / 1e6, self._task
        # The memory limit does not apply while the child is receiving a task or failing a record
        # closed. Those must succeed however large the record is.
        exempt = task and (task.failure or self._progress[RECORD] < 0)
        if self.grown > (most := self._limits.megabytes) and not exempt:
            self._end("memory_limit", f"took over {most} MB of memory (--rule-memory)")
        elif task and (overrun := self._exceeded_timeout(task, cpu)):
            self._end("timeout", f"ran for over {overrun} (--rule-timeout)")

    def evict(self) -> None:
        """Kill the child to free its memory, without blaming any of its records."""
        self._task = None
        self._end("memory_limit", "was ended to leave memory for another child")

    async def close(self) -> ProcessExit:
        """End the child and say how it ended. An idle child may first run its `atexit` hooks."""
        try:
            if self._writer and self._task is None:
                self._writer.close()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    await asyncio.to_thread(self._popen.wait, EXIT_SECONDS)
        finally:
            self._kill()
        status = await asyncio.to_thread(self._popen.wait)
        self._socket.close()
        ended = self._overrun or _crash(status)
        record, function = self._progress[RECORD], self._progress[FUNCTION]
        if self._task is None or record < 0:
            return ended
        name = self._functions[function] if function >= 0 else None
        return replace(ended, record=record, function=name, seconds=self._in_record)

    def _exceeded_timeout(self, task: ChildTask, cpu: float) -> str | None:
        """Add up the time spent on the current call and record, and name any limit exceeded."""
        now = _Sample(self._progress[RECORD], self._progress[CALLS], cpu, time.monotonic())
        last, self._last = self._last, now
        own = self._time_used(last, now) if last else 0
        self.worked += own
        if last is None or now.record != last.record:
            self._in_record = self._in_call = 0.0
        else:
            self._in_record += own
            self._in_call = self._in_call + own if now.calls == last.calls else 0
        *_, value, _ = task.rows[now.record]
        seconds = self._limits.seconds * (1 + len(value or b"") / 2**20)
        if self._in_call > seconds:
            return f"{seconds:.0f} seconds"
        if self._in_record > TIMEOUTS_PER_RECORD * seconds:
            return f"{self._in_record:.0f} seconds in all"
        return None

    def _time_used(self, last: _Sample, now: _Sample) -> float:
        """The time to count against a child between two samples.

        That is its CPU time, or one check interval if it was blocked. We do not use the wall clock,
        because a busy or frozen machine could then turn a good contract into a timeout.
        """
        used = now.cpu - last.cpu or (0 if self._waits_for_a_core() else CHECK_SECONDS)
        return min(used, now.time - last.time)

    def _waits_for_a_core(self) -> bool:
        """Whether the child is ready to run. Linux only: macOS reports blocked ones as running."""
        with contextlib.suppress(psutil.Error):
            return bool(psutil.LINUX and self._stats.status() == psutil.STATUS_RUNNING)
        return False

    def _usage(self) -> tuple[float, int]:
        """The child's CPU time in seconds, and its resident memory in bytes."""
        try:
            return sum(self._stats.cpu_times()[:2]), self._stats.memory_info().rss
        except psutil.Error:  # the child has just died
            return 0, 0

    def _end(self, code: str, what: str) -> None:
        self._overrun = ProcessExit(Reason.BUDGET_EXHAUSTED, code, what)
        self._kill()

    def _kill(self) -> None:
        self.grown = 0
        # macOS raises PermissionError if the child is a zombie.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        if self._writer:
            self._writer.transport.abort()


def memory_limits(each: int | None) -> tuple[int, int]:
    """Return the memory growth limits in MB: for one child (`each`, if given), and for them all.

    The defaults stay well under a container's limit, where the kernel may kill the whole worker.
    """
    total: int = psutil.virtual_memory().total
    for file in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):  # there is no such file, or it says "max"
            total = min(total, int((CGROUP / file).read_text()))
    each = each or min(total // 3_000_000, MAX_MEGABYTES)
    return each, max(total // 2_000_000, each * 3 // 2)


def _nameless_file() -> IO[bytes]:
    # Prefer memory to a temporary file, since a container may have no writable folder.
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("progress"), "r+b")
    return tempfile.TemporaryFile()


def _crash(status: int) -> ProcessExit:
    if status >= 0:
        return ProcessExit(
            Reason.RULE_ERROR, "crash", f"ended its process with exit status {status}"
        )
    if -status in (signal.SIGKILL, signal.SIGTERM):
        what = f"was killed by signal {-status}, as happens when the machine is out of memory"
        return ProcessExit(Reason.RULE_ERROR, "crash", what, killed=True)
    what = f"crashed its process with signal {-status} ({signal.strsignal(-status)})"
    return ProcessExit(Reason.RULE_ERROR, "crash", what)
