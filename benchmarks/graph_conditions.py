"""The seven ways of repairing a graph. B0 and B1 go round the gate; the O conditions use it."""

import asyncio
import copy
import json
from dataclasses import dataclass, field, replace

import jsonpatch

from micropatch import Gate, Loop, ModelRequest, ModelUnavailable
from micropatch.router.applier.rfc6902 import patched
from micropatch.router.validator.validate import validate
from micropatch.schemas.json.values import dumps
from micropatch.streams.loader import load_type
from micropatch.streams.runner import in_background

CONDITIONS = ("oracle", "B0", "B1", "O1", "O1N", "O2", "O2N")
REGENERATIONS = 5
MAX_TOKENS = 8192
OPERATION = {
    "type": "object",
    "properties": {
        "op": {"enum": ["add", "remove", "replace"]},
        "path": {"type": "string"},
        "value": {"type": ["string", "object"]},
    },
    "required": ["op", "path"],
    "additionalProperties": False,
}
PATCH = {"type": "array", "items": OPERATION}


@dataclass
class Run:
    """`states` holds the graph after each change, with who made it: `code` or `model`."""

    end: str
    states: list = field(default_factory=list)


class Meter:
    """Counts what a model is sent and says. With no model, the first request ends the run."""

    price = None

    def __init__(self, model):
        self._model = model
        self.name = model.name if model else "none"
        self.sizes, self.tokens, self.answered = [], 0, 0

    async def complete(self, request):
        self.sizes.append(len(dumps([request.system, request.prompt, request.schema])))
        if self._model is None:
            raise ModelUnavailable("no --model was given")
        reply = await self._model.complete(request)
        self.tokens += reply.input_tokens + reply.output_tokens
        self.answered += 1
        return reply


def graph_type(seconds):
    contract_type = load_type("graph")
    budget = contract_type.policy.budget.model_copy(update={"seconds": seconds})
    policy = contract_type.policy.model_copy(update={"budget": budget})
    return replace(contract_type, spec=contract_type.spec.model_copy(update={"repair": policy}))


def run(condition, contract_type, case, context, model):
    if condition == "oracle":
        return _oracle(case)
    if condition in ("B0", "B1"):
        return _ungoverned(contract_type, case.broken, context, model, regenerate=condition == "B0")
    loop = Loop() if condition.startswith("O2") else Loop(path_finder=lambda round: ())
    if not condition.endswith("N"):
        finder = _shown_all(loop.path_finder) if condition == "O2" else loop.path_finder
        loop = replace(loop, path_finder=finder, patcher=_shown_all(loop.patcher))
    outcome = Gate(contract_type, patch_model=model, loop=loop).repair(
        dumps(case.broken), context=context
    )
    result, graph = Run(outcome.reason or "accepted"), case.broken
    for repair in outcome.repairs:
        graph = patched(graph, repair.patch)
        result.states.append(("code" if repair.tier == "deterministic" else "model", graph))
    if outcome.accepted and outcome.contract != graph:
        raise AssertionError("the accepted graph is not what its recorded repairs give")
    return result


def _oracle(case):
    """Undoes each defect from the log. It checks the generator and the scoring, nothing else."""
    graph, result = case.broken, Run("accepted")
    for defect in case.defects:
        graph, truth = copy.deepcopy(graph), case.truth[defect.section]
        items = graph[defect.section]
        if defect.section == "edges":
            index = [edge["id"] for edge in items].index(defect.item)
            items[index : index + 1] = [edge for edge in truth if edge["id"] == defect.item]
        elif defect.item in truth:
            items[defect.item] = truth[defect.item]
        else:
            del items[defect.item]
        result.states.append(("code", graph))
    return result


def _everything(graph, context):
    source = f"Source: {dumps(context['source']).decode()}\n" if context else ""
    return f"{source}Graph: {dumps(graph).decode()}\n"


def _shown_all(part):
    """The same part, with the whole graph and its source ahead of each request."""

    def widened(round, *rest):
        talk, reply = part(round, *rest), None
        try:
            while True:
                request = talk.send(reply)
                prompt = _everything(round.contract, round.context) + request.prompt
                reply = yield replace(request, prompt=prompt)
        except StopIteration as end:
            return end.value

    return widened


def _ungoverned(contract_type, graph, context, model, *, regenerate):
    """The usual loop: whatever the model gives is taken, and accepted once the critic is quiet."""
    wanted = "the whole corrected graph" if regenerate else "an RFC 6902 JSON Patch"
    system = (
        f"Repair the graph. Reply with {wanted} as JSON, and nothing else. Change only what the "
        "issues require. Restore rather than delete."
    )
    result = Run("still_invalid")
    for _ in range(REGENERATIONS if regenerate else 1):
        if not (issues := validate(contract_type, dumps(graph), context).issues):
            break
        listed = "\n".join(f"- {issue.path}: {issue.message}" for issue in issues)
        schema = f"Schema: {dumps(contract_type.shape.schema).decode()}\n"
        request = ModelRequest(
            system=system,
            prompt=f"{schema}{_everything(graph, context)}Issues:\n{listed}",
            # Left free, a small model writes the schema back.
            schema=contract_type.shape.schema if regenerate else PATCH,
            max_tokens=MAX_TOKENS if regenerate else 1024,
            timeout=contract_type.policy.budget.seconds,
        )
        try:
            call = asyncio.wait_for(model.complete(request), request.timeout)
            answer = _json_in(in_background(call).result().text)
            graph = answer if regenerate else jsonpatch.apply_patch(graph, answer)
        except (ModelUnavailable, TimeoutError):
            return replace(result, end="model_unavailable")
        except (
            ValueError,
            TypeError,
            jsonpatch.JsonPatchException,
            jsonpatch.JsonPointerException,
        ):
            continue  # cut off, not JSON, or a patch that does not apply
        result.states.append(("model", graph))
    return (
        result
        if validate(contract_type, dumps(graph), context).issues
        else replace(result, end="accepted")
    )


def _json_in(text):
    """The first JSON value, past any prose or fence before it."""
    start = min((text.index(mark) for mark in "[{" if mark in text), default=0)
    return json.JSONDecoder().raw_decode(text, start)[0]
