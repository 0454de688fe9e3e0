"""The values that real models gave for one field, replayed through the gate in pairs.

    python benchmarks/guards/second_readers.py ANSWERS

Each line of ANSWERS has a `question`, its `request`, `tool` and `schema`, a required `key`, the
`rest` of the true call, and the `answers` of several models with whether each is `right`. No model
is called: a scripted one gives the first model's value, and another the second's.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from real_calls import HALVES, digest

from micropatch import Gate, ScriptedModel
from micropatch.streams.loader.build import define_type

PAIRS = (
    ("gpt-4o-mini", "claude-3-haiku"),
    ("Qwen3-4B", "gpt-oss-20b"),
    ("AIREV-0.8B", "Qwen3-4B"),
)
WAYS = ("alone", "pair", "confirm")


def saying(name, key, value):
    return ScriptedModel(lambda request: json.dumps({key: value}), name)


def type_of(case, way):
    path = "/" + case["key"].replace("~", "~0").replace("/", "~1")
    keys = (
        {"confirm": [path]} if way == "confirm" else {"repair": {"micro_patch": {"allow": [path]}}}
    )
    return define_type(case["schema"], {"name": case["tool"], **keys})


def outcome(case, own, way, pair):
    """The field is missing and the first model fills it, or it is there and is to be confirmed."""
    first, second = (saying(name, case["key"], case["answers"][name]["value"]) for name in pair)
    gate = Gate(own, patch_model=first, second_model=None if way == "alone" else second)
    given = {case["key"]: case["answers"][pair[0]]["value"]} if way == "confirm" else {}
    return gate.repair(json.dumps(case["rest"] | given), context={"request": case["request"]})


def results(cases, way):
    for case in cases:
        pairs = [pair for pair in PAIRS if set(pair) <= case["answers"].keys()]
        own = pairs and type_of(case, way)
        for pair in pairs:
            yield case, pair, case["answers"][pair[0]]["right"], outcome(case, own, way, pair)


def half_of(case):
    return HALVES[digest(case["question"])[0] % 2]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("answers", type=Path)
    parser.add_argument("--way", choices=WAYS, action="append", help="repeatable")
    given = parser.parse_args()
    cases = list(map(json.loads, given.answers.read_text("utf-8").splitlines()))
    print("| Way | Questions | Right answers kept | Wrong ones accepted |\n" + "|---" * 4 + "|")
    for way in given.way or WAYS:
        asked, passed = Counter(), Counter()
        for case, _, right, result in results(cases, way):
            for half in (half_of(case), "all"):
                asked[half, right] += 1
                passed[half, right] += result.accepted
        for half in (*HALVES, "all"):
            counts = [(passed[half, right], asked[half, right]) for right in (True, False)]
            cells = " | ".join(f"{n:,} of {of:,} ({n / of:.1%})" for n, of in counts)
            print(f"| {way} | {half} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
