"""Each combination of tier 2's guards, on the same replies of a real model.

    python benchmarks/guards/compare.py benchmarks/guards/replies-smollm2.jsonl
    python benchmarks/guards/compare.py FILE --model openai:NAME

With --model, each request that the file lacks is sent once and added to it.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from once import Once

from micropatch.router.flow import Flow
from micropatch.schemas.policy import MicroPatch
from micropatch.streams.evaluation.cases import read_cases
from micropatch.streams.evaluation.run import evaluate
from micropatch.streams.evaluation.score import RIGHT, WRONG, Score
from micropatch.streams.loader import load_types

HERE = Path(__file__).parent
HALVES = ("choose", "report")
DEFAULT = MicroPatch(allow=())
FLOORS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)


def conditions(floors):
    """Each one's name, its keys under `micro_patch`, and whether log-probabilities are given."""
    yield "no guards", {"guards": ()}, True
    for guard in DEFAULT.guards:
        yield f"only `{guard}`", {"guards": (guard,)}, True
    for guard in DEFAULT.guards[1:]:
        rest = tuple(other for other in DEFAULT.guards if other != guard)
        yield f"all but `{guard}`", {"guards": rest}, guard != "confidence"
    yield "**all (the default)**", {}, True
    for floor in floors:
        yield f"all, with a floor of {floor}", {"min_confidence": floor}, True


def with_keys(contract_type, keys):
    small = contract_type.policy.micro_patch.model_copy(update=keys)
    policy = contract_type.policy.model_copy(update={"micro_patch": small})
    return replace(contract_type, spec=contract_type.spec.model_copy(update={"repair": policy}))


def run(types, keys, model, half):
    flow = Flow(
        {name: with_keys(contract_type, keys) for name, contract_type in types.items()}, model
    )
    with (HERE / f"{half}.jsonl").open("rb") as stream:
        (score,) = evaluate(flow, list(read_cases(stream, half, flow, {})))
    if lost := score.reasons.get("model_unavailable"):
        raise SystemExit(f"{lost} case(s) of {half}.jsonl got no reply; record them with --model")
    return score


def row(name, scores):
    cells = [name]
    for score in scores:
        cells += [f"{s.count}/{s.of}" for s in (score.share(RIGHT), score.share(WRONG))]
    tokens = sum(s.usage.input_tokens + s.usage.output_tokens for s in scores[-1:])
    return f"| {' | '.join(cells)} | {tokens / len(scores[-1].marks):.0f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", help="a live model, such as openai:NAME")
    parser.add_argument("replies", type=Path, help="a recording of one model")
    parser.add_argument("--half", choices=HALVES, help="only this half")
    given = parser.parse_args()
    halves = [given.half] if given.half else HALVES
    model, types = Once(given.replies, given.model), load_types(["analysis", HERE / "types"])

    columns = [*halves, *(["all"] if len(halves) > 1 else [])]
    print(f"Model: {model.name}\n")
    print("| Guards |", *(f"{c}: right | {c}: wrong |" for c in columns), "Tokens a case |")
    print("|---" * (2 * len(columns) + 2) + "|")
    for name, keys, model.logprobs in conditions(FLOORS):
        scores = [run(types, keys, model, half) for half in halves]
        if len(scores) > 1:
            one, other = scores
            spent = {tier: usage + other.spent[tier] for tier, usage in one.spent.items()}
            scores.append(Score("all", None, one.marks + other.marks, spent))
        print(row(name, scores), flush=True)


if __name__ == "__main__":
    main()
