"""A real Apache Kafka broker without Docker, on loopback only: one KRaft node, or three.

`make broker` runs one until it is interrupted, and then deletes its data.
It needs Java 17 or later, and Maven the first time.
"""

import argparse
import contextlib
import hashlib
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HOST = "127.0.0.1"
POM = Path(__file__).with_name("broker-pom.xml")
CACHE = Path(__file__).resolve().parents[2] / ".broker"


class BrokerUnavailable(Exception):
    """This machine lacks what the broker needs."""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def jars() -> Path:
    """The folder of Kafka's jars, downloaded once for each version of the pom."""
    folder = CACHE / hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    if folder.is_dir():
        return folder
    if not shutil.which("mvn"):
        raise BrokerUnavailable("Kafka's jars are fetched with Maven; install `mvn`")
    CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        shutil.copy(POM, Path(scratch, "pom.xml"))
        fetch = ["mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=libs"]
        done = subprocess.run(fetch, cwd=scratch, capture_output=True, text=True)
        if done.returncode:
            raise BrokerUnavailable(f"Maven could not fetch Kafka:\n{done.stdout[-2000:]}")
        if not folder.is_dir():  # another run may have got there first
            Path(scratch, "libs").rename(folder)
    return folder


def _cluster_id() -> str:
    return uuid.uuid4().hex[:21] + "A"


class Broker:
    """`listeners` names further security protocols to serve, each on a port of its own.

    One of several is given their `cluster_id`, and `voters`: each node's controller port.
    """

    def __init__(
        self,
        folder: Path,
        *,
        port: int | None = None,
        listeners: Sequence[str] = (),
        settings: Mapping[str, str] = {},
        format_args: Sequence[str] = (),
        node: int = 1,
        voters: Mapping[int, int] | None = None,
        cluster_id: str | None = None,
    ) -> None:
        if not shutil.which("java"):
            raise BrokerUnavailable("the broker needs Java 17 or later; install `java`")
        self.folder = folder
        self.node = node
        self._voters = voters or {node: free_port()}
        self.ports = {"PLAINTEXT": port or free_port()} | {name: free_port() for name in listeners}
        self.address = self.address_for("PLAINTEXT")
        self._process: subprocess.Popen[bytes] | None = None
        self._java = [
            *("java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
            *("-Dorg.slf4j.simpleLogger.showDateTime=true", "-cp", f"{jars()}/*"),
        ]
        self._config = folder / "server.properties"
        lines = [f"{key}={value}\n" for key, value in {**self._settings(), **settings}.items()]
        self._config.write_text("".join(lines))
        storage = ["kafka.tools.StorageTool", "format", "-t", cluster_id or _cluster_id()]
        done = subprocess.run(
            [*self._java, *storage, "-c", self._config, *format_args],
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"Kafka could not format {folder}:\n{done.stdout}{done.stderr}")

    def address_for(self, listener: str) -> str:
        return f"{HOST}:{self.ports[listener]}"

    def _settings(self) -> dict[str, object]:
        controller = f"{HOST}:{self._voters[self.node]}"
        voters = ",".join(f"{node}@{HOST}:{port}" for node, port in self._voters.items())
        copies = len(self._voters)
        in_sync = copies // 2 + 1
        served = ",".join(f"{name}://{self.address_for(name)}" for name in self.ports)
        protocols = ",".join(f"{name}:{name}" for name in self.ports)
        return {
            "process.roles": "broker,controller",
            "node.id": self.node,
            "controller.quorum.voters": voters,
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{served},CONTROLLER://{controller}",
            "advertised.listeners": served,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            "log.dirs": (self.folder / "data").as_posix(),
            # One node cannot hold the three copies that Kafka's own topics have by default.
            "offsets.topic.replication.factor": copies,
            "transaction.state.log.replication.factor": copies,
            "transaction.state.log.min.isr": in_sync,
            "min.insync.replicas": in_sync,
            "share.coordinator.state.topic.replication.factor": copies,
            "share.coordinator.state.topic.min.isr": in_sync,
            # The rest only make it start sooner and smaller.
            "offsets.topic.num.partitions": 4,
            "transaction.state.log.num.partitions": 4,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 8 * 1024 * 1024,
        }

    def start(self) -> None:
        log = self.folder / "broker.log"
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                [*self._java, "kafka.Kafka", self._config], stdout=output, stderr=output
            )
        deadline = time.monotonic() + 120
        while b"Kafka Server started" not in log.read_bytes():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                text = log.read_text(errors="replace")
                causes = [line for line in text.splitlines() if "Exception" in line]
                raise RuntimeError("Kafka did not start:\n" + "\n".join(causes[:5] or [text]))
            time.sleep(0.1)

    def kill(self) -> None:
        """End it as a crash would. `start` then recovers from the same data."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def signal(self, number: signal.Signals) -> None:
        assert self._process
        self._process.send_signal(number)

    def wait(self) -> int:
        assert self._process
        return self._process.wait()


@contextlib.contextmanager
def running(**options) -> Iterator[Broker]:
    """A broker with empty storage, which lasts as long as the block."""
    with tempfile.TemporaryDirectory(prefix="micropatch-broker-") as folder:
        broker = Broker(Path(folder), **options)
        try:
            broker.start()
            yield broker
        finally:
            broker.kill()


class Trio:
    """Three nodes, each a broker and a controller, so the cluster outlives any one of them."""

    def __init__(self, brokers: Sequence[Broker]) -> None:
        self.brokers = {broker.node: broker for broker in brokers}
        self.address = ",".join(broker.address for broker in brokers)


@contextlib.contextmanager
def running_three(settings: Mapping[str, object] = {}) -> Iterator[Trio]:
    """A cluster with empty storage. Its time limits are Kafka's own, but for `settings`."""
    jars()
    # Ports from below the range that clients draw on, or one could be taken while its node is down.
    ports = _unassigned_ports(6)
    voters, cluster_id = dict(enumerate(ports[3:], 1)), _cluster_id()
    few_threads = {"num.network.threads": 2, "num.io.threads": 4, "background.threads": 2}
    with contextlib.ExitStack() as stack:
        root = stack.enter_context(tempfile.TemporaryDirectory(prefix="micropatch-cluster-"))
        pool = stack.enter_context(ThreadPoolExecutor(len(voters)))

        def make(node: int) -> Broker:
            folder = Path(root, str(node))
            folder.mkdir()
            place = {"node": node, "voters": voters, "cluster_id": cluster_id}
            return Broker(folder, port=ports[node - 1], settings=few_threads | settings, **place)

        brokers = list(pool.map(make, voters))
        for broker in brokers:
            stack.callback(broker.kill)
        list(pool.map(Broker.start, brokers))  # none is ready until a second one has voted
        yield Trio(brokers)


def _unassigned_ports(count: int) -> list[int]:
    ports = []
    for port in random.sample(range(20_000, 32_000), 1000):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((HOST, port))
            ports.append(port)
        if len(ports) == count:
            break
    return ports


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with running(port=port) as broker:
            print(f"Kafka is ready on {broker.address}. Ctrl-C stops it.", flush=True)
            return broker.wait()
    except KeyboardInterrupt:
        return 0
    except (BrokerUnavailable, RuntimeError) as error:
        print(error, file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
