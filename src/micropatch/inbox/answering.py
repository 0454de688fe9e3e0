"""From what a person typed to the record, and the paths, that they meant. It never guesses."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ..cli.terminal import plain
from ..router.escalation.questions import open_to_answer
from ..schemas.errors import MicropatchError
from ..schemas.issue import Issue
from ..schemas.json.pointer import label
from ..schemas.json.values import Json, parse_exact, show
from ..schemas.outcome import Outcome, Reason
from ..schemas.resubmission import is_answer
from .resubmit import fingerprint, obstacle

_SHORT = slice(len("sha256:"), len("sha256:") + 12)


def waiting_record(
    id: str, failures: Sequence[Outcome], taken: Collection[str], which: str | None
) -> Outcome:
    """The one of an id's failures that waits for an answer. `which` starts its fingerprint."""
    known = {fingerprint(failed.input): failed for failed in failures}
    waiting = {key: failed for key, failed in known.items() if key not in taken}
    asking = [key for key, failed in known.items() if failed.reason is Reason.NEEDS_CLARIFICATION]
    if which is not None or not waiting.keys() & asking:  # a question goes before a correction
        asking += [key for key, failed in known.items() if open_to_answer(failed)]
    if which is not None:
        named = [key for key in known if key.removeprefix("sha256:").startswith(which)]
        if len(named) != 1:
            raise _choose(f"{len(named)} records of {show(id)} have that fingerprint", waiting)
        waiting = {key: waiting[key] for key in named if key in waiting}
    # Settled inputs count too: an answer meant for one of them must not land on another.
    elif (unanswered := waiting.keys() & asking) and (
        len(unanswered) > 1 or len({_origin(key, known) for key in asking}) > 1
    ):
        raise _choose(f"the id {show(id)} was used for more than one input", waiting)
    if not waiting:
        raise MicropatchError(
            f"{show(id)} has already been answered or redriven, or was dismissed, so nothing was "
            "done. If it fails once more, it can be answered again"
        )
    failed = next((waiting[key] for key in asking if key in waiting), None)
    if failed is None:
        reason = next(iter(waiting.values())).reason
        raise MicropatchError(f"{show(id)} failed as {reason} and asks nothing; see `redrive`")
    if why := obstacle(failed):
        raise MicropatchError(f"{show(id)} cannot be answered: {why}")
    return failed


def _origin(key: str, known: dict[str, Outcome]) -> str:
    """What the earliest known submission of `key`'s chain said, wherever it stood.

    So a record that came a second time asks the same question. That happens to an answer which
    an older release put on the input topic, where it is now read as a plain input.
    """
    while (link := known[key].input.resubmission) and link.of in known:
        key = link.of
    first = known[key]
    return fingerprint(replace(first.input, source=None, type=first.type))


def _choose(problem: str, waiting: dict[str, Outcome]) -> MicropatchError:
    lines = [choice(failed) for failed in waiting.values() if open_to_answer(failed)]
    advice = "say which you mean:" if lines else "none waits for an answer"
    return MicropatchError("\n".join(map(plain, [f"{problem}; {advice}", *lines])))


def choice(failed: Outcome) -> str:
    """How to pick this one of the records that share an id."""
    start = fingerprint(failed.input)[_SHORT]
    return plain(f"  --fingerprint {start}  {failed.input.source or ''}  {failed.detail}")


def read_answers(failed: Outcome, typed: Sequence[str]) -> dict[str, Json]:
    """A value for each path, from arguments of the form PATH=VALUE or VALUE."""
    asked = {path: issue for issue in open_to_answer(failed) for path in issue.causes}
    if not asked:
        raise MicropatchError(f"the record of {show(failed.id)} holds no question; see `redrive`")
    return read_values(asked, typed, further=any(map(is_answer, failed.repairs)))


def read_values(
    asked: Mapping[str, Issue], typed: Sequence[str], *, further: bool = False
) -> dict[str, Json]:
    """`further` says that an earlier question of the same record has had its answer."""
    values: dict[str, Json] = {}
    for text in typed:
        path = max((each for each in asked if text.startswith(each + "=")), key=len, default=None)
        if path is not None:
            text = text[len(path) + 1 :]
        elif text.startswith("/") and "=" in text:
            raise _unclear(f"{text.partition('=')[0]} was not asked for", asked)
        elif len(asked) > 1 or len(typed) > 1:
            raise _unclear("say what each value is for, as PATH=VALUE", asked)
        elif further:
            # Or a command that is run twice would give the first answer to the second question.
            raise _unclear("this is a further question, so give it as PATH=VALUE", asked)
        else:
            (path,) = asked
        if path in values:
            raise MicropatchError(f"{label(path)} is given twice; give it one value")
        values[path] = read_value(text, path, asked[path])
    return values


def read_value(text: str, path: str, issue: Issue) -> Json:
    """A candidate if it spells one; otherwise JSON if it is JSON; otherwise the text itself."""
    if text in issue.candidates:
        return text
    try:
        return parse_exact(text.encode())
    except ValueError as error:
        if text.lstrip().startswith(("{", "[", '"')):
            raise MicropatchError(
                f"the value for {label(path)} starts like JSON but is not ({error}); "
                "correct it, or write it as a JSON string"
            ) from None
        return text


def _unclear(problem: str, asked: Mapping[str, Issue]) -> MicropatchError:
    lines = [f"  {path}=  {issue.question or issue.message}" for path, issue in asked.items()]
    return MicropatchError("\n".join(map(plain, [f"{problem}. The record asks:", *lines])))
