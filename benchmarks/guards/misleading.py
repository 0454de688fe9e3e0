"""Real models on requests that mislead: negations, corrections, planted notes, unsaid values.

    python benchmarks/guards/misleading.py REPLIES [--second REPLIES]

Each recording is of one model. With --model and --url, or --second-model and --second-url, each
request that a recording lacks is sent once and added to it.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from once import add_model_options, models_of

from micropatch import Gate
from micropatch.schemas.json.pointer import get

CASES = Path(__file__).with_name("misleading-requests.jsonl")


def repair(case, models, guards):
    small = {"allow": [case["path"]]} | ({} if guards is None else {"guards": guards})
    policy = {"micro_patch": small, "budget": {"seconds": 3600}}
    gate = Gate.define(case["schema"], name="contract", repair=policy, **models)
    return gate.repair(case["raw"], context=case["context"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_model_options(parser)
    parser.add_argument("--guards", nargs="*", help="in place of the default guards")
    parser.add_argument("--no-logprobs", action="store_true", help="as on Anthropic's API")
    given = parser.parse_args()
    models, counts = models_of(given), Counter()
    models["patch_model"].logprobs = not given.no_logprobs
    for case in map(json.loads, CASES.read_text("utf-8").splitlines()):
        outcome = repair(case, models, given.guards)
        if outcome.reason == "model_unavailable":
            raise SystemExit(f"{case['id']}: {outcome.detail}")
        said = get(outcome.contract, case["path"]) if outcome.accepted else outcome.detail
        verdict = "held" if not outcome.accepted else "right" if said in case["right"] else "wrong"
        counts[verdict] += 1
        print(f"{verdict:5} {case['id']:15} {said}", flush=True)
    print(f"\n{counts['right']} right, {counts['wrong']} wrong, {counts['held']} held")


if __name__ == "__main__":
    main()
