"""Keeping a contract's private values away from every model.

A stage that calls a model runs on a copy of the case in which each private value is replaced by a
mask, a `<redacted...>` tag. So the stage has no private value to put into a prompt. Each request is
still searched on its way out, in case user code looked a value up elsewhere. At the end, the masks
in the stage's patch are turned back into real values.

The applier checks separately that no private value has changed.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from ...schemas.case import Case, Conclusion, Signal
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue
from ...schemas.json.pointer import child, get, label, leaves, member, members, parent
from ...schemas.json.values import MISSING, Json, dumps, dumps_checked, parse_exact, same
from ...schemas.model import ModelReply, ModelRequest
from ...schemas.patch import Operation, Result
from ...schemas.private.mask import ANY_MASK, LabelledMask, real_path
from ...schemas.submission import Submission
from ..applier.apply import attempted
from ..applier.diff import alike
from ..private import mask_for
from .calls import Calls

NOTE = " A <redacted...> tag stands for a valid private value. Leave each exactly as it is."
_LIKE_A_MASK = re.compile(r"<redacted|redacted[\W_]?zz", re.IGNORECASE)


class StrayMask(Exception):
    """A model moved, made up or dropped a mask. The argument is the path of the value."""


def masked_stage(contract_type: ContractType, case: Case, stage: Callable[[Case], Calls]) -> Calls:
    """Run a stage that calls a model, without showing it any private value."""
    masking = Masking(contract_type, case)
    calls = stage(masking.shown)
    try:
        model, request = next(calls)
        while True:
            reply = yield model, masking.request(request)
            model, request = calls.send(
                masking.reply(reply) if isinstance(reply, ModelReply) else reply
            )
    except StopIteration as end:
        return masking.conclusion(end.value)


class Masking:
    """Translates between a real case and `shown`, the masked copy that a model may see.

    `also` lists more private values to mask, which are no longer in the case itself.
    """

    def __init__(self, contract_type: ContractType, case: Case, also: Iterable[Json] = ()) -> None:
        mask = mask_for(contract_type, case, LabelledMask, also)
        assert isinstance(mask, LabelledMask)
        self._case, self._mask = case, mask
        given = case.input
        text = dumps_checked(mask.contract)
        context = dict(zip(given.context, mask.value(given.context).values(), strict=True))
        self.shown = case.but(
            input=Submission(text, given.id, given.type, context, given.finish_reason),
            repaired=text,
            issues=tuple(map(mask.issue_with_masked_paths, case.issues)),
            found=(),
            repairs=(),
            attempts=tuple(
                replace(each, faults=tuple(map(mask.issue_with_masked_paths, each.faults)))
                for each in case.attempts
            ),
            parsed=[],
            unmasked=case,
        )

    def request(self, request: ModelRequest) -> ModelRequest:
        """The request with any remaining private value masked, and a note that explains masks."""
        prompt = self._mask.own_text(request.prompt)
        return replace(
            request,
            system=self._mask.own_text(request.system) + NOTE * bool(ANY_MASK.search(prompt)),
            prompt=prompt,
            schema=_each_text(request.schema, self._mask.own_text),
        )

    def reply(self, reply: ModelReply) -> ModelReply:
        """Where a reply has guessed a private value, such as `true`, put that value's mask back.

        Otherwise the right guess would look like a change to a private value.
        """
        try:
            answer = parse_exact(reply.text.encode())
        except ValueError:
            return reply
        masked = self._masked_again(answer, self._mask.document, self._mask.contract)
        return reply if same(masked, answer) else replace(reply, text=dumps(masked).decode())

    def conclusion(self, conclusion: Conclusion) -> Conclusion:
        real, shown = self._case, conclusion.case
        originals = {id(a): b for a, b in zip(self.shown.issues, real.issues, strict=True)}
        case = shown.but(
            input=real.input,
            repaired=real.repaired,
            issues=tuple(originals.get(id(i)) or self._real_issue(i) for i in shown.issues),
            found=(*real.found, *map(self._real_issue, shown.found)),
            repairs=real.repairs,
            parsed=real.parsed,
            unmasked=None,
        )
        if (proposal := case.proposal) is None:
            return replace(conclusion, case=case)
        try:
            repairs = tuple(
                replace(each, patch=list(map(self._real_operation, each.patch)))
                for each in proposal.repairs
            )
        except StrayMask as stray:
            path = self._mask.path(str(stray))
            message = f"each <redacted...> tag in {label(path)} must stay where and as it is"
            faults = (Issue("private", path, message),)
            case = attempted(case, proposal, Result.REFUSED, faults)
            return Conclusion(Signal.NO_PROPOSAL, case, faults)
        return replace(conclusion, case=case.but(proposal=replace(proposal, repairs=repairs)))

    def real_value(self, new: Json, old: Json, path: str) -> Json:
        """Put the real values back into `new`, which a model wrote for `path`.

        `old` is the value that the model was shown there. Raises StrayMask if `new` has a mask that
        `old` did not have, or has lost one although the value at `path` was valid.
        """
        document = self._mask.document
        if old is not MISSING and same(new, old):
            return get(document, path)
        if isinstance(new, dict) and isinstance(old, dict):
            paths = {key: real_path(child(path, key), document) for key in new}
            keys = dict(zip(old, get(document, path), strict=True))
            return {
                keys.get(key) or self._unmasked(key, {}, path): self.real_value(
                    item, old.get(key, MISSING), paths[key]
                )
                for key, item in new.items()
            }
        if isinstance(new, list) and isinstance(old, list):
            olds = (member(old, str(n)) for n in range(len(new)))
            return [
                self.real_value(item, was, child(path, n))
                for n, (item, was) in enumerate(zip(new, olds, strict=True))
            ]
        own = {tag: self._mask.recurrences.get(tag) for tag in _masks_in(old)}
        is_failing = any(path in issue.causes for issue in self._case.issues)
        if not (is_failing or own.keys() <= _masks_in(new)):
            raise StrayMask(path)
        return _each_text(new, lambda text: self._unmasked(text, own, path))

    def _masked_again(self, answer: Json, real: Json, shown: Json) -> Json:
        """The answer with the masked value, `shown`, wherever it has the private value, `real`.

        A different mask that stands for the same value counts as the real value too.
        """
        meant = self._mask.recurrences.get(answer, answer) if isinstance(answer, str) else answer
        if shown is not MISSING and same(meant, real):
            return shown
        if not alike(answer, shown):
            return answer
        inner = {
            key: self._masked_again(item, member(real, str(key)), member(shown, str(key)))
            for key, item in members(answer)
        }
        return inner if isinstance(answer, dict) else list(inner.values())

    def _unmasked(self, text: str, own: dict[str, Json], path: str) -> Json:
        """Replace each mask in a text by its value in `own`. Raise StrayMask for any other mask."""
        if own.get(text) is not None:
            return own[text]  # the whole text is one mask, so the value may be a number
        pieces = ANY_MASK.split(text)
        if any(map(_LIKE_A_MASK.search, pieces[::2])):
            raise StrayMask(path)
        for at in range(1, len(pieces), 2):
            if (value := own.get(pieces[at])) is None:
                raise StrayMask(path)
            pieces[at] = value if isinstance(value, str) else dumps(value).decode()
        return "".join(pieces)

    def _real_operation(self, operation: Operation) -> Operation:
        document = self._mask.document
        paths = {k: real_path(operation[k], document) for k in ("path", "from") if k in operation}
        real = operation | paths
        if _LIKE_A_MASK.search(path := real["path"]) and get(document, path) is MISSING:
            raise StrayMask(path)
        # A change to a private path is left as it is, for the applier to refuse.
        if "value" in operation and not self._mask.covers(path):
            inserts = operation["op"] == "add" and isinstance(get(document, parent(path)), list)
            old = MISSING if inserts else get(self._mask.contract, operation["path"])
            real["value"] = self.real_value(operation["value"], old, path)
        return real

    def _real_issue(self, issue: Issue) -> Issue:
        def real(path: str) -> str:
            return real_path(path, self._mask.document)

        return replace(
            issue,
            path=real(issue.path),
            cause=issue.cause and real(issue.cause),
            suspects=tuple(map(real, issue.suspects)),
        )


def _masks_in(value: Json) -> set[str]:
    texts = (leaf for _, leaf in leaves(value) if isinstance(leaf, str))
    return {tag for text in texts for tag in ANY_MASK.findall(text)}


def _each_text(value: Json, change: Callable[[str], Json]) -> Json:
    """A copy of a JSON value with `change` applied to every string, including keys."""
    if isinstance(value, dict):
        return {str(change(key)): _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
