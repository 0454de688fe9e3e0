"""Rules that are slow, odd or deadly, in real workers. Each input gets one verdict.

A slow or odd rule gets the library's verdict. A deadly one costs its own contract and no other.
"""

import json
import os
import signal
import sqlite3
import time

import psutil
import pytest

from micropatch import Gate, Outcome
from micropatch.inbox.resubmit import obstacle
from support.kafka_client import wait_until
from support.kafka_process import WorkerProcess, is_running
from support.types import order, write_type

SECRET = "s3cret-4711"
RULES = """
import atexit, ctypes, os, re, signal, sqlite3, subprocess, sys, threading, time
from pathlib import Path

HERE = Path(__file__).parent
LIBC = ctypes.PyDLL(None)  # its calls hold the GIL
DATABASE = sqlite3.connect(HERE / "stock.db", timeout=20, isolation_level=None)
TICKS, KEPT = [], []
threading.Thread(target=lambda: [TICKS.append(time.sleep(0.01)) for _ in iter(int, 1)],
                 daemon=True).start()
atexit.register((HERE / "exited").touch)

def ring(*_):
    raise TimeoutError

def alarm_once(_):
    signal.signal(signal.SIGALRM, ring)
    signal.alarm(5)
    signal.alarm(0)

def alarm_left(_):
    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)

def alarm_from_a_thread(_):
    alarm_once(_)
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGALRM]).start()

def exit_from_a_thread(_):
    threading.Timer(0.1, os._exit, [1]).start()

def sleep_in_c(_):
    began = time.monotonic()
    LIBC.usleep(500_000)
    assert time.monotonic() - began >= 0.5

def wait_for_the_lock(_):
    (HERE / "waiting").touch()
    DATABASE.execute("begin exclusive")
    DATABASE.execute("commit")

def thread_is_running(_):
    before = len(TICKS)
    time.sleep(0.2)
    assert len(TICKS) > before

def talk(contract):
    print(contract["note"], file=sys.stderr)
    assert sys.stdin.read() == ""

def fork(_):
    if child := os.fork():  # the copy returns too
        os.waitpid(child, 0)

def block(contract):
    (HERE / "blocking").touch()
    LIBC.sleep(contract["total"])

def start_a_program_and_block(contract):
    subprocess.Popen(["sleep", "600"])
    block(contract)

def interrupt(contract):
    raise KeyboardInterrupt(contract["note"])

def segfault(contract):
    __import__("faulthandler").enable()
    os.write(2, contract["note"].encode())
    ctypes.string_at(0)

def eat(_):
    while True:
        KEPT.append(b"x" * 10_000_000)
        time.sleep(0.005)

def catch_all(_):
    while True:
        try:
            re.fullmatch("(a+)+b", "a" * 99)
        except BaseException:
            pass

nap = lambda _: time.sleep(0.3)
leak = lambda _: KEPT.append(b"x" * 70_000_000) or time.sleep(0.2)
loop = lambda _: sum(1 for _ in iter(int, 1))
sleep_for_ever = lambda _: time.sleep(600)
leave = lambda _: os._exit(3)
leave_politely = lambda contract: sys.exit(contract["note"])
kill_itself = lambda _: os.kill(os.getpid(), signal.SIGKILL)

def moody(contract):
    globals().get(contract["customer"], bool)(contract)

def slow_resolver(name):
    time.sleep(0.1 * (name == "slow"))
    return [name]
"""


@pytest.fixture
def path(tmp_path, topics):
    topics.create("generated", 2)
    repair = {"enums": ["/status"], "resolvers": {"/lines/*/sku": "checks:slow_resolver"}}
    return write_type(tmp_path, code=RULES, rules=["checks:moody"], repair=repair)


def text(customer, **changes):
    return json.dumps(order(customer=customer, note=SECRET, **changes)).encode()


def send(topics, texts, partition=0):
    context = [("micropatch-context", b'{"n": 1}')]
    topics.send({"value": each, "partition": partition, "headers": context} for each in texts)


def start(topics, path, *flags, **options):
    return WorkerProcess(topics, "--partitions", 1, *flags, type=path, **options)


def verdicts(topics, worker, count, partition=0):
    """The accepted texts of one partition in order, and its failures by their offsets."""
    worker.await_ready()
    topics.await_verdicts(count, check=worker.check)
    found = topics.read("accepted", "failed")
    ids = [record.id for record in found["accepted"] + found["failed"]]
    assert len(ids) == len(set(ids)) == count
    assert SECRET not in worker.log
    source = f"{topics.full('generated')}/{partition}@"
    failed = [Outcome.from_json(each.value) for each in found["failed"] if source in each.id]
    accepted = [each.value for each in found["accepted"] if source in each.id]
    return accepted, {int(each.id.removeprefix(source)): each for each in failed}


def steps_processes(worker):
    return [each for each in worker.children() if "reaper" not in each.cmdline()[-1]]


def test_an_alarm_handler_that_stays_set_fails_nothing_in_a_throttled_worker(topics, path):
    texts = [text("alarm_once"), *(text(f"c{number}") for number in range(5000))]
    with start(topics, path, "--stages", "validator") as worker:
        family = [psutil.Process(worker.await_ready().pid), *worker.children()]
        send(topics, texts)
        while topics.committed("validator") < len(texts):
            worker.check()
            for action in (psutil.Process.suspend, psutil.Process.resume):
                for process in family:
                    action(process)
                time.sleep(0.03)
        assert verdicts(topics, worker, len(texts)) == (texts, {})


def test_slow_and_odd_rules_get_the_librarys_verdict(topics, path):
    odd = ["wait_for_the_lock", "sleep_in_c", "thread_is_running", "talk", "fork"]
    odd += ["alarm_left", "nap", "alarm_from_a_thread", "nap", "exit_from_a_thread", "nap"]
    texts = [text("leave_politely"), text("interrupt"), *map(text, odd)]
    holder = sqlite3.connect(path.with_name("stock.db"), isolation_level=None)
    holder.execute("begin exclusive")
    send(topics, texts)
    with start(topics, path, "--stages", "validator") as worker:
        wait_until(path.with_name("waiting").exists, "the rule")
        time.sleep(3)
        holder.execute("commit")
        accepted, failed = verdicts(topics, worker, len(texts))
        assert worker.events("process_ended"), "the thread never ended a process"
    assert accepted == texts[2:]
    assert "raised KeyboardInterrupt (checks.py" in failed[1].detail
    in_the_library = Gate.load(path).repair(texts[0])
    assert (failed[0].reason, failed[0].detail) == ("rule_error", in_the_library.detail)


def test_a_rule_that_blocks_15_seconds_in_native_code_fences_neither_of_two_workers(topics, path):
    alone = "--stages", "validator"
    with (
        start(topics, path, *alone, processes=2) as one,
        start(topics, path, *alone, processes=2) as two,
    ):
        one.await_ready()

        def shared():
            members = topics.members("validator")
            return [len(each.assignment.topic_partitions) for each in members] == [1, 1]

        wait_until(lambda: shared() and one.is_ready() and two.is_ready(), "a partition each")
        claims = [len(each.events("partition_claimed")) for each in (one, two)]
        texts = [text("before"), text("block", total=15), text("behind")]
        send(topics, texts)
        assert verdicts(topics, one, len(texts)) == (texts, {})
        assert [len(each.events("partition_claimed")) for each in (one, two)] == claims


def assert_only_these_failed(topics, worker, texts, expected):
    accepted, failed = verdicts(topics, worker, len(texts))
    assert accepted == [each for offset, each in enumerate(texts) if offset not in expected]
    assert failed.keys() == expected.keys()
    for offset, (reason, cause) in expected.items():
        outcome = failed[offset]
        assert (outcome.reason, outcome.type) == (reason, "order")
        assert cause in outcome.detail and "the rule checks:moody" in outcome.detail
        assert (outcome.input.raw, outcome.input.context) == (texts[offset], {"n": 1})
        assert obstacle(outcome) is None, "it could not be redriven"
    assert len(worker.events("record_failed")) == len(expected)


def test_a_rule_that_ends_its_process_costs_its_own_contract(topics, path):
    texts = [text(f"c{number}") for number in range(300)]
    texts[100], texts[101], texts[299] = text("segfault"), text("leave"), text("kill_itself")
    texts[200] = text("segfault", status="open")  # the rules run only in the applier
    send(topics, texts)
    with start(topics, path, processes=2) as worker:
        crashed = "rule_error", f"signal {signal.SIGSEGV.value}"
        expected = {101: ("rule_error", "exit status 3"), 299: ("rule_error", "signal 9")}
        assert_only_these_failed(topics, worker, texts, expected | {100: crashed, 200: crashed})


def test_a_rule_that_eats_memory_costs_its_own_contract_and_a_leak_costs_none(topics, path):
    texts = [text("a"), text("eat"), text("leak"), text("leak"), text("b")]
    send(topics, texts)
    with start(topics, path, "--stages", "validator", "--rule-memory", 100) as worker:
        assert_only_these_failed(topics, worker, texts, {1: ("budget_exhausted", "over 100 MB")})
        assert len(worker.events("process_ended")) > 2, "the leak was never over the limit"


def test_a_rule_that_never_returns_costs_its_own_contract(topics, path):
    many_slow_calls = text("a", lines=[{"sku": "slow", "qty": 1, "unit": "kg"}] * 15)
    texts = [many_slow_calls, text("loop"), text("catch_all"), text("sleep_for_ever"), text("b")]
    send(topics, texts)
    with start(topics, path, "--stages", "validator", "--rule-timeout", 0.6, processes=2) as worker:
        expected = dict.fromkeys([1, 2, 3], ("budget_exhausted", "--rule-timeout"))
        assert_only_these_failed(topics, worker, texts, expected)


def test_a_frozen_machine_is_not_charged_to_a_rule(topics, path):
    send(topics, texts := [text("block", total=1)])
    with start(topics, path, "--stages", "validator", "--rule-timeout", 1.5) as worker:
        wait_until(path.with_name("blocking").exists, "the rule", pause=0.01)
        family = [psutil.Process(worker.pid), *worker.children()]
        time.sleep(0.2)
        for process in family:
            process.suspend()
        time.sleep(2)
        worker.signal(signal.SIGCONT)
        time.sleep(0.3)  # the worker looks at its child before that can answer
        for process in family:
            process.resume()
        assert verdicts(topics, worker, 1) == (texts, {})
        assert not worker.events("process_ended")


def test_a_blocked_rule_holds_up_no_other_partition_and_kill_9_leaves_no_process(topics, path):
    with start(topics, path, "--stages", "validator", processes=None) as worker:
        children = worker.await_ready().children()
        (reaper,) = {*children} - {*steps_processes(worker)}
        reaper.kill()  # the worker starts another
        send(topics, [text("start_a_program_and_block", total=600)])
        wait_until(path.with_name("blocking").exists, "the rule")
        send(topics, texts := [text("a"), text("b")], partition=1)
        assert verdicts(topics, worker, 2, partition=1) == (texts, {})
        children += psutil.Process(worker.pid).children(recursive=True)
        worker.kill()
        wait_until(lambda: not any(map(is_running, children)), "the children to die", 5)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_all_its_processes_stops_a_worker_in_order(topics, path, number):
    send(topics, [text("block", total=600)])
    with start(topics, path, "--stages", "validator", processes=2) as worker:
        children = worker.await_ready().children()
        wait_until(path.with_name("blocking").exists, "the rule")
        # A terminal sends Ctrl-C to the worker's process group, and systemd signals them all.
        group = os.getpgid(worker.pid)
        for child in children:
            if number == signal.SIGTERM or os.getpgid(child.pid) == group:
                child.send_signal(number)
        worker.signal(number)
        assert worker.process.wait(10) == 0
    assert not any(map(is_running, children))
    assert topics.members("validator") == []
    assert topics.read("accepted", "failed") == {"accepted": [], "failed": []}
    assert path.with_name("exited").exists() == (number == signal.SIGINT)


def test_children_that_are_killed_from_outside_cost_no_contract(topics, path):
    texts = [text("block", total=1), text("a")]
    send(topics, texts)
    with start(topics, path, "--stages", "validator") as worker:
        for _ in range(2):  # the second time, it runs alone in a fresh child
            wait_until(path.with_name("blocking").exists, "the rule", pause=0.01)
            path.with_name("blocking").unlink()
            steps_processes(worker)[0].kill()
        assert verdicts(topics, worker, len(texts)) == (texts, {})


@pytest.mark.parametrize(
    ("file", "more", "said"),
    [
        ("checks.py", "\nmoody = lambda contract: 1 / 0", "checks.py has changed"),
        ("checks.py", "\n1 / 0", "cannot start"),
        ("checks.py", "\nctypes.string_at(0)", "loading the types crashed"),
        ("order.schema.json", None, "the type `order` has changed"),
    ],
    ids=["edited code", "broken code", "deadly code", "edited schema"],
)
def test_a_child_that_cannot_start_as_the_others_did_ends_the_worker(
    topics, path, file, more, said
):
    with start(topics, path, "--stages", "validator") as worker:
        worker.await_ready()
        was = path.with_name(file).read_text()
        path.with_name(file).write_text(was + more if more else was.replace("OPEN", "NEW"))
        steps_processes(worker)[0].kill()
        send(topics, [text("a")])
        assert worker.process.wait(30) == 2
        assert said in worker.log
    assert topics.read("accepted", "failed") == {"accepted": [], "failed": []}
