"""Runs the command line with one fault built in: `kafka_faults.py FAULT worker ...`."""

import os
import signal
import sys

from aiokafka import AIOKafkaProducer

from micropatch.cli.main import main
from micropatch.streams.kafka.worker import group, transaction
from micropatch.streams.kafka.worker.transaction import PartitionClaim


def _signal_around_a_commit(number: signal.Signals, *, after: bool) -> None:
    """Only the second commit, so that there is finished work before it and more to come."""
    commit, commits = AIOKafkaProducer.commit_transaction, 0

    async def commit_with_signal(producer):
        nonlocal commits
        commits += 1
        chosen = commits == 2
        if chosen and not after:
            os.kill(os.getpid(), number)
        await commit(producer)
        if chosen and after:
            os.kill(os.getpid(), number)

    AIOKafkaProducer.commit_transaction = commit_with_signal


def _freeze_before_a_commit() -> None:
    """However long the freeze lasts, the worker then tries its commit, and does not time out."""
    transaction.COMMIT_SECONDS = 600
    _signal_around_a_commit(signal.SIGSTOP, after=False)


def _without_transactions() -> None:
    """At least once, as most consumers are: publish, and then commit the offset."""
    init, open, commit, close = (
        PartitionClaim.__init__,
        PartitionClaim.open,
        PartitionClaim.commit,
        PartitionClaim.close,
    )

    def init_plain(claim, cluster, *args):
        init(claim, cluster, *args)
        claim.plain = AIOKafkaProducer(enable_idempotence=True, **cluster.client_options())

    async def open_plain(claim, admin):
        await claim.plain.start()
        return await open(claim, admin)

    async def commit_plain(claim, messages, end):
        sends = [
            await claim.plain.send(target.topic, value, key, target.partition, headers=headers)
            for target, queue in messages.items()
            for key, value, headers, _ in queue
        ]
        for send in sends:
            await send
        await commit(claim, {}, end)

    async def close_plain(claim):
        await close(claim)
        await claim.plain.client.close()

    PartitionClaim.__init__, PartitionClaim.open = init_plain, open_plain
    PartitionClaim.commit, PartitionClaim.close = commit_plain, close_plain


FAULTS = {
    "no-wait-for-other-gates": lambda: setattr(group, "CONFLICT_WAIT_SECONDS", 0),
    "die-before-commit": lambda: _signal_around_a_commit(signal.SIGKILL, after=False),
    "die-after-commit": lambda: _signal_around_a_commit(signal.SIGKILL, after=True),
    "freeze-before-commit": _freeze_before_a_commit,
    "no-transactions": _without_transactions,
}

if __name__ == "__main__":
    FAULTS[sys.argv.pop(1)]()
    main()
