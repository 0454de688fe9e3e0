"""What a repair by code costs beside a valid pass, and how that grows with the contract.

python benchmarks/fixes.py [--only ratios|growth] [--against CHECKOUT]
"""

import argparse
import gc
import json
import time
import tracemalloc
from functools import partial

import json_repair
from core import MODELS, order
from timing import add_options, timer_for

from micropatch import Gate

POLICY = {"repair": {"framing": True, "lossless": [""]}}
KB, MB = 1000, 1000_000


def order_schema():
    namespace = {}
    exec(MODELS, namespace)
    return namespace["Order"].model_json_schema()


def orders(size, faults=0, key="unit", wrong=str.upper):
    """An order of about `size` bytes, with so many wrong values spread evenly over its lines."""
    contract = json.loads(order())
    first = contract["lines"]
    count = len(first) if size == KB else size * len(first) // len(json.dumps(first))
    lines = [first[n % len(first)] | {"sku": f"SKU-{n:05}"} for n in range(count)]
    for n in range(faults):
        line = lines[(2 * n + 1) * count // (2 * faults)]
        line[key] = wrong(line[key])
    return json.dumps(contract | {"lines": lines}).encode()


def integers(faults):
    items = list(range(100_000, 212_500))
    items[50_000] = "150000" if faults else 150_000
    return json.dumps(items).encode()


def repairing(gate, text, expected):
    """The call to time, once it is known to give the right contract."""
    assert gate.repair(text).contract == json.loads(expected)
    return partial(gate.repair, text)


def ratios(timer, gate, schema):
    for size, rounds, repeats in ((KB, 21, 100), (MB, 9, 1)):
        valid, cast = orders(size), orders(size, 1, "quantity", str)
        calls = {
            "valid": repairing(gate, valid, valid),
            "one enum fix": repairing(gate, orders(size, 1), valid),
            "one cast": repairing(gate, cast, valid),
        }
        if size == MB:
            calls["900 enum fixes"] = repairing(gate, orders(size, 900), valid)
        print(f"An order of {len(valid):,} bytes")
        timer.compare(calls, rounds, repeats)
        peer = partial(json_repair.loads, cast.decode(), schema=schema)
        assert peer() == json.loads(valid)
        timer.compare({"json-repair, one cast": peer, "ours": calls["one cast"]}, 5, repeats)
    listed = Gate.define({"type": "array", "items": {"type": "integer"}}, **POLICY)
    print(f"A list of integers, {len(valid := integers(0)):,} bytes")
    one_cast = repairing(listed, integers(1), valid)
    timer.compare({"valid": repairing(listed, valid, valid), "one cast": one_cast}, 9, 1)


def growth(gate):
    print("Growth: CPU ms and peak Python memory, each for a megabyte of contract")
    for faults in (1, 900):
        for size in (110 * KB, MB, 7 * MB):
            call = repairing(gate, text := orders(size, faults), orders(size))
            times = []
            for _ in range(3):
                gc.collect()
                start = time.process_time()
                call()
                times.append(time.process_time() - start)
            tracemalloc.start()
            call()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            total, each = min(times) * 1e3, MB / len(text)
            print(
                f"  {faults:3} fixes, {len(text):9,} bytes: {total:5.0f} ms in all,"
                f" {total * each:4.0f} ms, {peak * each / MB:4.1f} MB"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("ratios", "growth"))
    add_options(parser)
    options = parser.parse_args()
    gate = Gate.define(schema := order_schema(), **POLICY)
    if options.only != "growth":
        with timer_for(options) as timer:
            ratios(timer, gate, schema)
    if options.only != "ratios" and not options.following:
        growth(gate)


if __name__ == "__main__":
    main()
