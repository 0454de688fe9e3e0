"""`arepair` leaves the caller's event loop free while it does large work."""

import asyncio
import json
import threading

import pytest

from micropatch import Gate, Issue
from support.types import replying

SCHEMA = {"type": "object", "properties": {"state": {"type": "string"}}}


@pytest.mark.parametrize(
    ("schema", "note", "request_text", "in_loop"),
    [
        (SCHEMA, "", "", [True, True]),
        (SCHEMA, "", "close it " * 1000, [True, False]),
        (SCHEMA, "x" * 20_000, "", [False, False]),
        (SCHEMA | {"description": "x" * 40_000}, "", "", [False, False]),
    ],
    ids=["small", "long request", "long contract", "large schema"],
)
def test_only_large_work_leaves_the_loop_and_listeners_never_do(
    schema, note, request_text, in_loop
):
    rules, listeners, home = [], set(), threading.get_ident()

    def is_closed(contract):
        rules.append(threading.get_ident() == home)
        if contract["state"] != "closed":
            yield Issue("open", "/state", "it must be closed", kind="semantic")

    def listen(_):
        listeners.add(threading.get_ident())

    gate = Gate.define(
        schema,
        rules=[is_closed],
        repair={"reconsider": {"allow": ["/state"], "guards": []}},
        primary_model=replying({"state": "closed", "note": note}),
        sinks=[listen],
        store=listen,
        keep=listen,
    )
    text = json.dumps({"state": "open", "note": note})
    outcome = asyncio.run(gate.arepair(text, context={"request": request_text}))
    assert outcome.accepted
    assert [rules[0], rules[-1]] == in_loop
    assert listeners == {home}


def test_yaml_is_read_off_the_loop_since_its_aliases_may_expand():
    threads = []
    gate = Gate.define(
        SCHEMA, rules=[lambda _: threads.append(threading.get_ident()) or []], repair={"yaml": True}
    )
    assert asyncio.run(gate.arepair("state: open", finish_reason="stop")).accepted
    assert threads[0] != threading.get_ident()
