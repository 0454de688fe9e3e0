"""A real model on the invalid tool calls that `lossless` leaves: tier 2, and regeneration.

    python benchmarks/guards/real_calls.py FOLDER REPLIES [--second REPLIES]

FOLDER holds `calls.jsonl`, each line with `question`, `request`, `tool`, `schema` and `raw`, and
the `score.py` that judges a result. Each recording is of one model. With --model, or
--second-model, each request that a recording lacks is sent once and added to it.
"""

import argparse
import hashlib
import json
import runpy
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

from once import add_model_options, models_of

from micropatch import Gate
from micropatch.outcomes.evaluation.bound import Wrong
from micropatch.outcomes.evaluation.regeneration import regenerate
from micropatch.router.flow import Flow
from micropatch.schemas.policy import MicroPatch
from micropatch.schemas.submission import Submission
from micropatch.streams.loader.build import define_type
from micropatch.streams.runner import run_in_order

HALVES = ("choose", "report")
BY_CODE = {"framing": True, "lossless": [""], "budget": {"seconds": 3600}}
GUARDS = MicroPatch(allow=()).guards
WAYS = {
    "default": {},
    **{f"no-{guard}": {"guards": [g for g in GUARDS if g != guard]} for guard in GUARDS[1:]},
    **{f"floor-{floor}": {"min_confidence": floor} for floor in (0.6, 0.8)},
    "no-guards": {"guards": []},
    "no-remove": {"remove": []},
    "regeneration": None,
}


def digest(text):
    return hashlib.sha256(f"model repairs: {text}".encode()).digest()


def type_of(case, keys=None):
    small = {} if keys is None else {"micro_patch": {"allow": [""], "remove": [""], **keys}}
    return define_type(case["schema"], {"name": case["tool"], "repair": BY_CODE | small})


def left_by_code(folder, half):
    """One half of the questions, in an order of which any beginning is a random sample."""
    with (folder / "calls.jsonl").open("rb") as lines:
        cases = [c for c in map(json.loads, lines) if HALVES[digest(c["question"])[0] % 2] == half]
    left = [case for case in cases if not Gate(type_of(case)).repair(case["raw"]).accepted]
    return sorted(left, key=lambda case: digest(case["id"]))


def outcomes(cases, keys, models, concurrency):
    def outcome(case):
        own = type_of(case, keys)
        flow = Flow({own.name: own}, **models)
        given = Submission(case["raw"].encode(), case["id"], own.name, {"request": case["request"]})
        first = regenerate(own, given, flow.patch_model) if keys is None else flow.admit(given)
        return next(run_in_order(flow, [first], (), 1))

    with ThreadPoolExecutor(concurrency) as pool:
        return list(pool.map(outcome, cases))


def only_removes(outcome):
    by_model = [repair for repair in outcome.repairs if repair.tier == "micro_patch"]
    return {operation["op"] for repair in by_model for operation in repair.patch} == {"remove"}


def row(name, cases, results, judge):
    counts = Counter()
    for case, outcome in zip(cases, results, strict=True):
        if outcome.reason == "model_unavailable":
            return f"| {name} | not run: {case['id']} got no reply; record it with --model |"
        counts["tokens"] += outcome.usage.input_tokens + outcome.usage.output_tokens
        if outcome.accepted:
            counts[verdict := judge.score(case, json.loads(outcome.text))] += 1
            counts["removals"] += verdict == "right" and only_removes(outcome)
            counts["whole"] += judge.whole(case, json.loads(outcome.text))
    right, wrong = counts["right"], counts["wrong"]
    bound = Wrong(wrong, right + wrong).upper_bound()
    share = f"{wrong / (right + wrong):.0%} ({bound:.0%})" if right + wrong else "-"
    rights = f"{right} ({counts['removals']})" if counts["removals"] else right
    tokens = counts["tokens"] // len(cases)
    cells = (name, len(cases), rights, wrong, share, counts["whole"], tokens)
    return f"| {' | '.join(map(str, cells))} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    add_model_options(parser)
    parser.add_argument("--half", choices=HALVES, default="report")
    parser.add_argument("--way", choices=WAYS, action="append", help="repeatable")
    parser.add_argument("--sample", type=int, help="only this many calls, chosen by their hash")
    parser.add_argument("--concurrency", type=int, default=1)
    given = parser.parse_args()
    judge = SimpleNamespace(**runpy.run_path(str(given.folder / "score.py")))
    cases = left_by_code(given.folder, given.half)[: given.sample]
    models = models_of(given)

    names = " and ".join(model.name for model in models.values() if model)
    print(f"Models: {names}. Half: {given.half}.\n")
    print("| Way | Calls | Right (by removal alone) | Wrong | Of accepted (at most) ", end="")
    print("| Wholly right | Tokens a call |")
    print("|---" * 7 + "|")
    for name in given.way or ("default", "regeneration"):
        results = outcomes(cases, WAYS[name], models, given.concurrency)
        print(row(name, cases, results, judge), flush=True)


if __name__ == "__main__":
    main()
