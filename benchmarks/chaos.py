"""Does every input get exactly one verdict, and the right one, while things break?

Three workers run on a real broker, with a scripted model server. Each fault strikes just after a
burst of inputs, while the workers are busy. Exit status 1 means that the check failed.
"""

import argparse
import contextlib
import functools
import random
import signal
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from micropatch.schemas.case import Stage
from micropatch.streams.topology import READS, WRITTEN
from support import kafka_workload as workload
from support.broker import Broker, running
from support.kafka_client import Topics, wait_until
from support.kafka_process import SCRIPTED_MODELS, WorkerProcess, environment
from support.model_server import ModelServer

WORKERS = 3


class Chaos:
    def __init__(self, options, broker: Broker, models: ModelServer, stack) -> None:
        self.options, self.broker, self.stack = options, broker, stack
        self.random = random.Random(options.seed)
        self.topics = Topics(broker.address)
        self.kinds = workload.mixed(options.inputs, options.seed)
        self.env = environment(models.environ())
        self.recoveries: list[float] = []
        self.started: list[WorkerProcess] = []
        self.workers = [self.start() for _ in range(WORKERS)]
        self.settle()

    def start(self) -> WorkerProcess:
        fault = "no-transactions" if self.options.no_transactions else None
        flags = (*SCRIPTED_MODELS, "--partitions", self.options.partitions)
        worker = WorkerProcess(self.topics, *flags, env=self.env, fault=fault)
        self.started.append(self.stack.enter_context(worker))
        return worker

    def settle(self) -> None:
        wait_until(lambda: all(w.is_ready() for w in self.workers), "every worker", 120, 0.2)

    def run(self) -> None:
        pairs = self.options.kills // 3
        victims = [2] * pairs + [1] * (self.options.kills - 2 * pairs)
        faults = [functools.partial(self.kill, count) for count in victims]
        faults += [self.freeze, self.restart_broker]
        self.random.shuffle(faults)
        for turn, fault in enumerate(faults):
            numbers = range(turn, len(self.kinds), len(faults))
            burst = [workload.record(number, self.kinds[number]) for number in numbers]
            with ThreadPoolExecutor(1) as pool:
                published = pool.submit(self.publish, burst)
                time.sleep(self.random.uniform(0.3, 0.8))
                fault()
            published.result()  # an input that was never published must not count as lost
            self.settle()

    def publish(self, burst: list[dict]) -> None:
        def over_a_second():
            for count, record in enumerate(burst):
                if count % max(1, len(burst) // 100) == 0:
                    time.sleep(0.01)
                yield record

        self.topics.send(over_a_second())

    def kill(self, count: int) -> None:
        victims = self.random.sample(range(WORKERS), count)
        struck = time.monotonic()
        for index in victims:
            self.workers[index].kill()
            self.workers[index] = self.start()
        self.settle()
        self.recoveries.append(time.monotonic() - struck)
        say(f"kill -9 of {count}: every partition claimed after {self.recoveries[-1]:.1f} s")

    def freeze(self) -> None:
        victim = self.random.choice(self.workers)
        others = [worker for worker in self.workers if worker is not victim]
        victim.signal(signal.SIGSTOP)

        def dropped() -> bool:
            names = [member.client_id for stage in Stage for member in self.topics.members(stage)]
            gone = not any(name.endswith(f"-{victim.pid}") for name in names)
            return gone and all(worker.is_ready() for worker in others)

        wait_until(dropped, "the groups to drop the frozen worker", 60, 0.5)
        time.sleep(2)
        victim.signal(signal.SIGCONT)
        time.sleep(3)
        errors = [event["error"] for event in victim.events("partition_restarting")]
        fenced = sum("Fenced" in error or "Epoch" in error for error in errors)
        say(f"froze a worker until it was dropped, and woke it; fenced so far: {fenced} partitions")

    def restart_broker(self) -> None:
        self.broker.kill()
        time.sleep(2)
        self.broker.start()
        say("killed the broker with -9, and restarted it")

    def drain(self) -> None:
        """Until the verdicts are in and every stage is idle, so that a late double is seen too."""
        with contextlib.suppress(TimeoutError):  # the audit then says what was lost
            self.topics.await_verdicts(len(self.kinds), 180)
        ends = None
        while ends != (ends := self.topics.ends(*WRITTEN)):
            time.sleep(3)
        self.settle()

    def aborted(self) -> int:
        """How many records were written and then undone: proof that the faults hit open work."""
        names = [name for name in READS.values() if name in WRITTEN] + ["accepted", "failed"]
        counts = [
            sum(map(len, self.topics.read(*names, isolation=level, seconds=180).values()))
            for level in ("read_uncommitted", "read_committed")
        ]
        return counts[0] - counts[1]


def say(text: str) -> None:
    print(text, flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, default=50_000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--partitions", type=int, default=6)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--no-transactions", action="store_true", help="show that the check can fail"
    )
    options = parser.parse_args()
    began = time.monotonic()
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(running())
        models = stack.enter_context(ModelServer(workload.scripted_reply, delay=0.02))
        chaos = Chaos(options, broker, models, stack)
        chaos.run()
        chaos.drain()
        found = workload.audit(chaos.topics, chaos.kinds)
        needed = sum(kind in ("micro_patch", "reconsideration") for kind in chaos.kinds)
        say(f"\n{options.inputs} inputs, {options.kills} kills, 1 freeze, 1 broker restart")
        say(f"lost {len(found.lost)}, duplicated {len(found.duplicated)}, wrong {len(found.wrong)}")
        say(f"records in aborted transactions: {chaos.aborted()}")
        say(f"scripted model calls: {models.calls}, for {needed} inputs that need one")
        if times := chaos.recoveries:
            median, most = statistics.median(times), max(times)
            say(f"recovery from a kill: median {median:.1f} s, most {most:.1f} s")
        say(f"took {time.monotonic() - began:.0f} s")
    return 0 if found.clean else 1


if __name__ == "__main__":
    sys.exit(main())
