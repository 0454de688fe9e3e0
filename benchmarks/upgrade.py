"""Does a rolling upgrade from the last release lose or repeat anything?

Three workers of that release run on real brokers, with a scripted model server, and are replaced
one at a time. All the while inputs arrive, and both releases' commands answer questions and redrive
failures. Exit status 1 means that the check failed.
"""

import argparse
import contextlib
import itertools
import json
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from chaos_stream import Stream, longest_stall
from old_release import HELP, LAST_RELEASE, python_of

from micropatch.streams.topology import WRITTEN
from support import kafka_workload as workload
from support.broker import running, running_three
from support.kafka_client import Topics, wait_until
from support.kafka_process import SCRIPTED_MODELS, WorkerProcess, environment, micropatch_of
from support.model_server import ModelServer

WORKERS, PARTITIONS = 3, 6
MOST_INPUTS = 1_000_000
LINK = "micropatch-resubmission"
NEVER_ACCEPTED = ("unreadable", "bad_input")


class Upgrade:
    def __init__(self, options, stack: contextlib.ExitStack) -> None:
        self.options, self.stack = options, stack
        self.old = stack.enter_context(python_of(options.release))
        cluster = stack.enter_context(running_three() if options.brokers == 3 else running())
        self.topics = Topics(cluster.address)
        server = ModelServer(workload.scripted_reply, delay=0.2, keep_requests=False)
        self.models = stack.enter_context(server)
        self.workers = [self.start_worker(self.old) for _ in range(WORKERS)]
        self.await_workers()
        self.kinds = workload.mixed(MOST_INPUTS, options.seed)
        self.stream = stack.enter_context(Stream(self.topics, self.kinds, PARTITIONS))
        self.finished = threading.Event()

    def start_worker(self, python, *flags) -> WorkerProcess:
        env = environment(self.models.environ())
        worker = WorkerProcess(
            self.topics, *SCRIPTED_MODELS, *flags, env=env, python=python, processes=None
        )
        return self.stack.enter_context(worker)

    def await_workers(self) -> None:
        wait_until(lambda: all(each.is_ready() for each in self.workers), "every worker", 180, 0.25)

    def roll(self) -> None:
        with ThreadPoolExecutor() as pool:
            beside = [pool.submit(self.produce), pool.submit(self.operate)]
            try:
                for number, worker in enumerate([*self.workers]):
                    time.sleep(self.options.seconds)
                    say(f"replacing worker {number + 1}, after {self.stream.sent} inputs")
                    worker.signal(signal.SIGKILL if self.options.kill else signal.SIGTERM)
                    status = worker.process.wait(60)
                    assert self.options.kill or status == 0, worker.log[-3000:]
                    self.workers[number] = self.start_worker(sys.executable)
                    self.await_workers()
                time.sleep(self.options.seconds)
            finally:
                self.finished.set()
            for each in beside:
                each.result()
        self.settle()
        # Late, so that a new worker is sure to meet an old command's answers on the input topic.
        self.stream.send(500)
        self.settle()
        self.take_up(self.old)
        self.settle()
        self.take_up(sys.executable)
        self.settle()

    def produce(self) -> None:
        began = time.monotonic()
        while not self.finished.wait(0.05):
            self.stream.send(int((time.monotonic() - began) * self.options.rate) - self.stream.sent)

    def operate(self) -> None:
        for python in itertools.cycle([self.old, sys.executable]):
            if self.finished.wait(1):
                return
            self.take_up(python)

    def take_up(self, python) -> None:
        """Answer every open question and redrive what was cut off, waiting for no verdict."""
        for line in self.command(python, "inbox", "--reason=needs_clarification").splitlines():
            group = json.loads(line)["group"]
            words = ["--group", group, "revenue", "--by=me", "--wait=0"]
            if python == sys.executable:  # earlier releases have no --all
                words.append("--all")
            self.command(python, "answer", *words)
        self.command(python, "redrive", "--reason=unreadable")

    def command(self, python, *words) -> str:
        where = "--broker", self.topics.address, "--prefix", self.topics.prefix
        command = [*micropatch_of(python), *words, *where]
        done = subprocess.run(command, env=environment(), capture_output=True, text=True)
        # A failure that is committed late can make a group's name stale. The next round has it.
        assert done.returncode == 0 or "is stale" in done.stderr, f"{words}: {done.stderr}"
        return done.stdout

    def settle(self) -> None:
        def idle() -> bool:
            before = self.topics.ends(*WRITTEN)
            time.sleep(3)
            self.await_workers()
            return self.stream.caught_up and before == self.topics.ends(*WRITTEN)

        wait_until(idle, "every stage to be idle", 300)

    def replay(self) -> None:
        for worker in self.workers:
            worker.signal(signal.SIGTERM)
            worker.process.wait(60)
        group = f"micropatch.{self.topics.prefix}.validator"
        self.topics.admin.delete_consumer_groups([group])[group].result(30)
        self.workers = [self.start_worker(sys.executable, "--start=oldest")]
        self.await_workers()
        self.settle()

    def audit(self) -> bool:
        """An input has one verdict, and one more for each resubmission. At most one accepts it."""
        names = "generated", "resubmissions", "accepted", "failed", "receipts"
        found = self.topics.read(*names, seconds=180)
        count = {name: Counter(int(each.id) for each in found[name]) for name in names}
        lost, repeated, wrong = set(), set(), set()
        for number, kind in enumerate(self.kinds[: self.stream.sent]):
            due = count["generated"][number] + count["resubmissions"][number]
            accepted, failed = count["accepted"][number], count["failed"][number]
            if accepted + failed < due or (not accepted and kind not in NEVER_ACCEPTED):
                lost.add(number)
            if accepted + failed > due or accepted > 1:
                repeated.add(number)
            if count["receipts"][number] != (accepted if kind != "none" else 0):
                wrong.add(number)
        for name in ("accepted", "failed"):
            wrong |= {int(each.id) for each in found[name] if not self.is_right(name, each)}

        by_old = Counter(int(each.id) for each in found["generated"] if LINK in each.headers)
        questions = [n for n in count["failed"] if self.kinds[n] == "needs_clarification"]
        again = sum(count["failed"][n] > 1 for n in questions)
        stream = self.stream
        stall = longest_stall(range(stream.sent), stream.stored, stream.judged, PARTITIONS)
        say(f"\n{stream.sent} inputs, {len(found['receipts'])} of them repaired or answered")
        say(
            f"resubmissions: {by_old.total()} by old commands, {len(found['resubmissions'])} by new"
        )
        say(f"questions: {len(questions)}, of which {again} were asked a second time")
        say(f"longest stall: {stall:.0f} s")
        say(f"lost {len(lost)}, repeated {len(repeated)}, wrong {len(wrong)}")
        return not (lost or repeated or wrong)

    def is_right(self, topic: str, verdict) -> bool:
        number = int(verdict.id)
        if (verdict.key, verdict.partition) != (b"key-%d" % number, number % PARTITIONS):
            return False
        if topic == "failed":
            return json.loads(verdict.value)["reason"] == self.kinds[number]
        expected = json.loads(workload.record(number)["value"])
        return self.kinds[number] not in NEVER_ACCEPTED and json.loads(verdict.value) == expected


def say(text: str) -> None:
    print(text, flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("release", nargs="?", default=LAST_RELEASE, help=HELP)
    add("--rate", type=int, default=200, help="inputs a second")
    add("--seconds", type=int, default=20, help="between one replacement and the next")
    add("--brokers", type=int, choices=(1, 3), default=3)
    add("--seed", type=int, default=0)
    add("--kill", action="store_true", help="stop the old workers with SIGKILL")
    add("--replay", action="store_true", help="show that the check can fail")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        upgrade = Upgrade(options, stack)
        upgrade.roll()
        if options.replay:
            upgrade.replay()
        return 0 if upgrade.audit() else 1


if __name__ == "__main__":
    sys.exit(main())
