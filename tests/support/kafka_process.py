"""`micropatch worker` as a process of its own, to be signalled and killed."""

import contextlib
import http.client
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import psutil

from support.broker import HOST, free_port
from support.kafka_client import Topics, wait_until

MICROPATCH = [sys.executable, "-c", "from micropatch.cli.main import main; main()"]
SCRIPTED_MODELS = ("--patch-model", "openai:scripted", "--primary-model", "openai:scripted")
"""With the environment of a `ModelServer`."""


def micropatch_of(python: object) -> list[object]:
    """The command in another environment, whose release may keep `main` in another module."""
    return MICROPATCH if python == sys.executable else [Path(python).with_name("micropatch")]


def environment(base: Mapping[str, str] | None = None, **more: str) -> dict[str, str]:
    """Without the caller's own MICROPATCH_* settings, which could name a real cluster."""
    given = os.environ if base is None else base
    return {k: v for k, v in given.items() if not k.startswith("MICROPATCH_")} | more


def is_running(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class WorkerProcess:
    """`fault` names one in `kafka_faults.py`. With `http=False` it is given no port.

    It has one child process, which is the quickest to start. With `processes=None` it chooses.
    """

    def __init__(
        self,
        topics: Topics,
        *args: object,
        type: object = "analysis",
        env: Mapping[str, str] | None = None,
        fault: str | None = None,
        http: bool = True,
        processes: int | None = 1,
        python: object = sys.executable,
    ) -> None:
        # -P, or the modules beside that file would shadow the standard library.
        faulty = [sys.executable, "-P", Path(__file__).with_name("kafka_faults.py"), fault]
        where = ["--broker", topics.address, "--prefix", topics.prefix]
        self.port = free_port()
        self._folder = tempfile.TemporaryDirectory(prefix="micropatch-worker-")
        self._log = Path(self._folder.name, "log")
        program = faulty if fault else micropatch_of(python)
        command = [*program, "worker", "--type", type, *where, *args]
        command += ["--processes", processes] if processes else []
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*map(str, command), *(["--http", str(self.port)] if http else [])],
                stdout=log,
                stderr=log,
                env=environment() if env is None else env,
            )
        self.pid = self.process.pid

    def __enter__(self) -> "WorkerProcess":
        return self

    def __exit__(self, *_) -> None:
        self.kill()
        self._folder.cleanup()

    @property
    def log(self) -> str:
        return self._log.read_text()

    def events(self, name: str) -> list[dict]:
        lines = [json.loads(line) for line in self.log.split("\n")[:-1]]
        return [line for line in lines if line["event"] == name]

    def get(self, path: str) -> tuple[int, str]:
        """The status and the body, or 0 if nothing answers."""
        link = http.client.HTTPConnection(HOST, self.port, timeout=5)
        try:
            link.request("GET", path)
            response = link.getresponse()
            return response.status, response.read().decode()
        except OSError:
            return 0, ""
        finally:
            link.close()

    def check(self) -> None:
        assert self.process.poll() is None, f"the worker exited:\n{self.log[-3000:]}"

    def is_ready(self) -> bool:
        self.check()
        return self.get("/readyz")[0] == 200

    def await_ready(self) -> "WorkerProcess":
        wait_until(lambda: self.check() or '"event":"ready"' in self.log, "the worker", 90)
        return self

    def children(self) -> list[psutil.Process]:
        return [each for each in psutil.Process(self.pid).children() if is_running(each)]

    def signal(self, number: signal.Signals) -> None:
        self.process.send_signal(number)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
