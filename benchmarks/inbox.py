"""What the inbox's commands and pages cost with many failed records, beside `report`."""

import argparse
import contextlib
import html
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from metered import Cost, metered

from micropatch.demo import METRIC, analysis
from support.broker import running
from support.browser import serving
from support.kafka_client import Topics
from support.kafka_process import MICROPATCH, WorkerProcess, environment
from support.operating import repaired, submission

GROUP = 1000


def failures(folder: Path, count: int, words: int, rounds: int) -> Iterator[tuple[str, bytes]]:
    """Copies of real outcomes, each with an id and a request of its own, and one of some words.

    Each round has a group to answer, whose members are spread evenly among the rest.
    """
    contracts = [analysis({METRIC: word}) for word in ("margin", "WORD")]
    contracts.append(analysis({"/current_clause/intent": "WORD"}))
    batch = [submission(each, "NAME") for each in contracts]
    for each in batch:
        each["context"] = each["context"] | {"request": "Why did it fall in NAME?"}
    asked, unknown, invalid = repaired(folder, *batch).read_bytes().splitlines()
    for n in range(count):
        line, word = (invalid if n % 10 == 9 else unknown), f"w{n % words}"
        if (round := n % (count // GROUP)) < rounds:
            line, word = unknown, f"group{round}"
        elif n % 10 == 8 and words < count:
            line = asked
        yield f"q{n}", line.replace(b"NAME", b"q%d" % n).replace(b"WORD", word.encode())


class Meter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._runs: dict[str, list[Cost]] = defaultdict(list)

    def run(self, name: str, *words: object) -> Path:
        """Returns the file that has what the command printed."""
        printed, command = self._folder / "printed", [*MICROPATCH, *words]
        cost = metered(command, printed, (0,), env=environment(), stderr=subprocess.PIPE)
        self._runs[name].append(cost)
        return printed

    def print(self) -> None:
        medians = {}
        for name, runs in self._runs.items():
            seconds, cpu, peaks = zip(*runs, strict=True)
            clock, used = medians[name] = statistics.median(seconds), statistics.median(cpu)
            print(f"  {name:15} {clock:6.1f} s  {used:6.1f} s of CPU  {max(peaks):4.0f} MB")
        for ours, base in (("inbox", "report"), ("answer --group", "answer")):
            clock, used = (a / b for a, b in zip(medians[ours], medians[base], strict=True))
            print(f"  {ours} / {base}: {clock:.2f} by the clock, {used:.2f} in CPU", flush=True)


def measure(folder: Path, count: int, rounds: int, report: list, where: list) -> None:
    meter, answer = Meter(folder), ["answer", "--by", "me", "--type", "analysis", *where]
    for round in range(rounds):
        meter.run("report", "report", *report, "--json")
        with meter.run("inbox", "inbox", *where).open() as listed:
            groups = [json.loads(line) for line in listed]
        assert sum(group["count"] for group in groups) == count - round * (GROUP + 1)
        (group,) = (each for each in groups if each.get("found") == {METRIC: f"group{round}"})
        meter.run("answer", *answer, f"q{rounds + round}", "revenue")
        verdicts = meter.run(
            "answer --group", *answer, "--all", "--group", group["group"], "revenue"
        )
        statuses = [json.loads(line)["status"] for line in verdicts.read_bytes().splitlines()]
        assert statuses == ["accepted"] * GROUP
    print(f"  {len(groups):,} groups")
    meter.print()
    time_pages(where)


def time_pages(where: list) -> None:
    """How long the server takes to send each page, once it has started."""
    visit = build_opener(ProxyHandler({})).open

    def fetch(name: str, address: str) -> str:
        began = time.perf_counter()
        page = visit(address).read().decode()
        print(f"  page: {name:15} {time.perf_counter() - began:6.2f} s", flush=True)
        return page

    with serving("--type", "analysis", *where) as link:
        page = fetch("groups", link)
        for name in ("group", "record"):
            first = re.search(f'href="(/{name}\\?[^"]+)"', page)[1]
            page = fetch(name, urljoin(link, html.unescape(first)))
        for name in ("first search", "next search"):
            fetch(name, link.replace("/?", "/search?q=fall&"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000, help="in tens of thousands")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 5))
    parser.add_argument("--kafka", action="store_true", help="on a real broker, not on a file")
    given = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(running()) if given.kafka else None
        for title, words in (("alike", 200), ("unlike", given.records)):
            print(
                f"{given.records:,} failed records, mostly {title}; load {os.getloadavg()[0]:.1f}"
            )
            records = failures(folder, given.records, words, given.rounds)
            if broker is None:
                with (file := folder / "failed.jsonl").open("wb") as out:
                    out.writelines(line + b"\n" for _, line in records)
                print(f"  {file.stat().st_size / 1e6:.0f} MB")
                measure(folder, given.records, given.rounds, [file], ["--file", file])
                continue
            topics = Topics(broker.address)
            where = ["--broker", topics.address, "--prefix", topics.prefix]
            with WorkerProcess(topics) as worker:
                worker.await_ready()
                topics.send(
                    ({"value": line, "headers": {"micropatch-id": id}} for id, line in records),
                    "failed",
                )
                measure(folder, given.records, given.rounds, where, where)


if __name__ == "__main__":
    main()
