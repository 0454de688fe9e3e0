import asyncio

import pytest

from micropatch.streams.kafka.client.internals import clients
from micropatch.streams.kafka.client.internals import connections as pool


@pytest.fixture
def race(monkeypatch):
    monkeypatch.setattr(clients, "HEDGE_SECONDS", 0.01)
    asked, left = [], []

    async def ask(broker):
        asked.append(broker)
        try:
            await asyncio.sleep({"frozen": 60, "slow": 0.05}.get(broker, 0))
        except asyncio.CancelledError:
            left.append(broker)
            raise
        if broker.startswith("dead"):
            raise OSError(broker)
        return broker

    async def run(brokers):
        answer = await clients.first_answer(ask, brokers)
        await asyncio.sleep(0)
        return answer, asked, left.copy()

    return lambda *brokers: asyncio.run(run(brokers))


def test_a_frozen_or_dead_broker_is_passed_over_and_no_more_are_asked_than_need_be(race):
    assert race("frozen", "dead", "well", "spare") == (
        "well",
        ["frozen", "dead", "well"],
        ["frozen"],
    )


def test_a_slow_broker_is_still_heard_when_the_rest_fail(race):
    assert race("slow", "dead")[0] == "slow"


def test_the_first_failure_is_raised_when_all_fail(race):
    with pytest.raises(OSError, match="dead one"):
        race("dead one", "dead two")


class Connection:
    """A stand-in, which only knows whether it is open and whether its session is ending."""

    open, due, renewals = True, False, 0
    usable = property(lambda self: self.open and not self.due)

    def connected(self):
        return self.open

    async def renew(self):
        self.due, self.renewals = False, self.renewals + 1

    def close(self):
        self.open = False
        return asyncio.sleep(0)


@pytest.fixture
def with_pool(monkeypatch):
    """Runs `test(pool)`. Each login takes the next of `results`, and raises any error."""
    monkeypatch.setattr(pool, "THROTTLED_GAP", 0)

    def run(test, *results, gap=0):
        left = [*results]

        async def connect():
            if isinstance(result := left.pop(0) if left else OSError("no more"), Exception):
                raise result
            return result

        async def main():
            async with asyncio.timeout(5):
                await test(pool.ConnectionPool(connect, pool.LoginRateLimiter(gap, lambda: None)))

        asyncio.run(main())

    return run


def test_a_request_takes_a_returned_connection_and_does_not_wait_for_the_next_login(with_pool):
    async def test(connections):
        first = await connections.borrow()
        waiting = [asyncio.create_task(connections.borrow()) for _ in range(2)]
        await asyncio.sleep(0.01)
        connections.give_back(first)
        waiting[0].cancel()  # as it is handed the connection, which must not go missing
        assert await waiting[1] is first

    with_pool(test, Connection(), gap=60)


def test_a_failed_login_fails_a_request_only_if_no_connection_will_come_back(with_pool):
    async def test(connections):
        first = await connections.borrow()
        waiting = asyncio.create_task(connections.borrow())
        await asyncio.sleep(0.05)
        assert not waiting.done()
        await first.close()
        connections.give_back(first)
        with pytest.raises(OSError, match="no more"):
            await waiting

    with_pool(test, Connection(), gap=0.01)


def test_a_session_that_is_ending_is_renewed_on_its_own_connection(with_pool):
    async def test(connections):
        connections.give_back(first := await connections.borrow())
        first.due = True
        assert (await connections.borrow(), first.renewals) == (first, 1)

    with_pool(test, Connection())
