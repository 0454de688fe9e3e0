"""The rules for a workflow. The type's `choices` have already checked the names of the steps."""

from collections.abc import Iterator

from ...issue import Issue
from ...json.pointer import join
from ...json.values import Json

OUTPUTS = {"fetch": ["title", "body"], "summarize": ["text"], "translate": ["text"], "post": []}


def inputs_are_offered(workflow: Json) -> Iterator[Issue]:
    """A step may read only an output that its source step has.

    The valid outputs depend on the source step's action. A type's `choices` cannot express that, so
    this rule lists them as the issue's `candidates`.
    """
    steps = workflow["steps"]
    for name, step in steps.items():
        if source := step.get("input"):
            offered = OUTPUTS[steps[source["step"]]["action"]]
            if source["output"] not in offered:
                yield Issue(
                    "unknown_output",
                    join(["steps", name, "input", "output"]),
                    f"the step {source['step']} has no output {source['output']}",
                    candidates=offered,
                    kind="local" if offered else "semantic",
                )


def no_step_waits_for_itself(workflow: Json) -> Iterator[Issue]:
    reads = {n: step["input"]["step"] for n, step in workflow["steps"].items() if "input" in step}
    reached_from: dict[str, str] = {}
    for start in reads:
        name = start
        while name in reads and name not in reached_from:
            reached_from[name], name = start, reads[name]
        if reached_from.get(name) == start:
            path = join(["steps", name, "input", "step"])
            yield Issue("cycle", path, f"the step {name} waits for itself", kind="semantic")
