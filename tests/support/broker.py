"""A real Apache Kafka broker without Docker: one KRaft node, on loopback only.

`make broker` runs one until it is interrupted, and then deletes its data.
It needs Java 17 or later, and Maven the first time.
"""

import argparse
import contextlib
import hashlib
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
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


class Broker:
    """`listeners` names further security protocols to serve, each on a port of its own."""

    def __init__(
        self,
        folder: Path,
        *,
        port: int | None = None,
        listeners: Sequence[str] = (),
        settings: Mapping[str, str] = {},
        format_args: Sequence[str] = (),
    ) -> None:
        if not shutil.which("java"):
            raise BrokerUnavailable("the broker needs Java 17 or later; install `java`")
        self.folder = folder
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
        storage = ["kafka.tools.StorageTool", "format", "-t", uuid.uuid4().hex[:21] + "A"]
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
        controller = f"{HOST}:{free_port()}"
        served = ",".join(f"{name}://{self.address_for(name)}" for name in self.ports)
        protocols = ",".join(f"{name}:{name}" for name in self.ports)
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{served},CONTROLLER://{controller}",
            "advertised.listeners": served,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            "log.dirs": (self.folder / "data").as_posix(),
            # One node cannot hold the three copies that Kafka's own topics have by default.
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "share.coordinator.state.topic.replication.factor": 1,
            "share.coordinator.state.topic.min.isr": 1,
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
