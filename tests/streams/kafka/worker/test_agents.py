"""The agents on Faust, with no broker."""

import asyncio
import threading

import psutil

from micropatch.schemas.case import Stage
from micropatch.streams.kafka.worker.worker import running_agents
from micropatch.streams.topology import MODEL_STAGES


def test_faust_runs_each_agent_with_no_folder_thread_connection_or_setting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BROKER_URL", "redis://")  # Celery's, which Faust has no driver for
    taken = asyncio.Queue()

    class Job:
        def start(self):
            taken.put_nowait("started")

        async def run(self):
            taken.put_nowait("waited for")

    def held():
        return {*threading.enumerate(), *(c.fd for c in psutil.Process().net_connections())}

    async def run():
        before = held()
        async with running_agents(list(Stage), 2) as inboxes, asyncio.timeout(10):
            for stage in Stage:
                await inboxes[stage](Job())
                assert await taken.get() == ("waited for" if stage in MODEL_STAGES else "started")
            assert held() <= before

    asyncio.run(run())
    assert not list(tmp_path.iterdir())
