"""A Kafka command is quiet about what it reports itself, and only while it runs."""

import asyncio
import logging

from aiokafka.errors import ProducerFenced

from micropatch.streams.kafka.client.connection import run_quietly


async def abandon(*errors):
    for error in errors:
        asyncio.get_running_loop().create_future().set_exception(error)


def logged(caplog):
    return [record.exc_info[0] for record in caplog.records if record.exc_info]


def test_a_fenced_clients_leftover_futures_add_no_noise_but_other_errors_do(caplog):
    run_quietly(abandon(ProducerFenced(), ZeroDivisionError()))
    assert ProducerFenced not in logged(caplog)
    assert ZeroDivisionError in logged(caplog)


def test_stray_errors_can_be_kept_out_of_asyncios_log(caplog):
    strays, error = [], ZeroDivisionError()
    run_quietly(abandon(ProducerFenced(), error), strays.append)
    assert error in strays
    assert ProducerFenced not in map(type, strays)
    assert not logged(caplog)


def test_the_rest_of_the_program_keeps_its_logs(caplog):
    async def retry(message):
        logging.getLogger("aiokafka.conn").error(message)

    run_quietly(retry("ours"))
    asyncio.run(retry("theirs"))
    asyncio.run(abandon(ProducerFenced()))
    assert "ours" not in caplog.messages
    assert "theirs" in caplog.messages
    assert ProducerFenced in logged(caplog)
