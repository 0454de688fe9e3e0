"""Two gates that were given one prefix."""

import asyncio

from micropatch.streams.kafka.client.cluster import Cluster
from micropatch.streams.kafka.client.connection import connect
from micropatch.streams.kafka.worker.group import refuse_prefix_conflicts
from support.kafka_process import WorkerProcess


def test_a_worker_that_would_read_another_topic_waits_for_the_others_to_go(topics):
    theirs = {"generated": f"llm.raw.{topics.prefix}"}

    async def check(names):
        cluster = Cluster(topics.address, topics.prefix, names=names)
        async with connect(cluster) as admin:
            await refuse_prefix_conflicts(admin, cluster)

    async def around_a_stop(running):
        waiting = asyncio.create_task(check({}))
        await check(theirs)
        await asyncio.sleep(1)
        assert not waiting.done()
        running.process.terminate()
        await waiting

    flags = "--partitions", 1, "--stages", "validator", f"--topic=generated={theirs['generated']}"
    with WorkerProcess(topics, *flags, http=False) as running:
        running.await_ready()
        with WorkerProcess(topics, "--stages", "applier", fault="no-wait-for-other-gates") as other:
            assert other.process.wait(60) == 2
            assert f"read {theirs['generated']} as `generated`" in other.log
        assert not topics.partitions("generated")
        asyncio.run(around_a_stop(running))
