"""What a person can do to failures: answer them, dismiss them or redrive them.

The commands and the review page all call these functions, on a file and on Kafka alike. An answer
is checked against every chosen failure before anything is written.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ..display import plain
from ..router.triage import open_to_answer
from ..schemas.errors import MicropatchError
from ..schemas.json.values import Json, show
from ..schemas.outcome import Outcome, Reason
from ..schemas.submission import Submission
from .grouping import Sharing, SharingFacts, issues_in_group, sharing
from .questions import Question, questions_of
from .resubmit import answered, fingerprint, obstacle, redriven
from .store import Listing, Member, NotOpen, Settled, Store, Take, Warn, load_in_order

Values = Callable[[Mapping[str, Question]], Mapping[str, Json]]
"""A callback from a failure's questions to a person's answers, both keyed by path or pattern."""

MAX_NOTE = 1000
_ALREADY_CLOSED = "has already been answered or redriven, or was dismissed"


def answer(
    store: Store,
    members: Sequence[Member],
    values: Values,
    person: str,
    on_verdict: Take,
    group_key: bytes | None = None,
    *,
    picked: bool = False,
) -> Settled:
    """Resubmit each failure in `members` with the person's answer.

    To answer several failures at once, give their `group_key`. If they have the same wrong name but
    different requests, also set `picked`, to say that the person chose them knowingly. Raises
    NotOpen if other people have closed them all.
    """
    if check_answer(store, members, values, group_key) is Sharing.SAME_WORD and not picked:
        raise MicropatchError(
            "this group has one word in different requests or places, and it may not mean the same "
            "in each. Nothing was done. Read the requests with --dry-run, and then choose records "
            "with --only, --except or --all"
        )

    def build(failed: Outcome) -> Submission:
        questions = questions_of(failed, group_key)
        given = values(questions)
        by_path = {path: value for name, value in given.items() for path in questions[name].paths}
        return answered(failed, by_path, person)

    return _unless_all_late(store.resubmit(members, build, on_verdict))


def check_answer(
    store: Store, members: Sequence[Member], values: Values, group_key: bytes | None
) -> Sharing:
    """Raise MicropatchError unless `values` answers each failure, and one answer may serve all."""
    ids: dict[SharingFacts, str] = {}

    def check(failed: Outcome) -> None:
        if not (questions := questions_of(failed, group_key)):
            why = obstacle(failed) or f"it failed as {failed.reason} and asks nothing"
            raise MicropatchError(f"{show(failed.id)} cannot be answered: {why}")
        values(questions)
        issues = issues_in_group(group_key, failed) if group_key else ()
        ids.setdefault(SharingFacts.of(failed, issues), show(failed.id))

    store.load(members, check)
    kinds = list(ids)
    if (allowed := sharing(kinds)) is not Sharing.NEVER:
        return allowed
    first = kinds[0]
    other = next(each for each in kinds if sharing([first, each]) is Sharing.NEVER)
    if other.repeats and not other.word:
        problem = f"{ids[other]} has this fault in several places, which may need different values"
    elif first.word and other.word:
        raise MicropatchError(
            f"{ids[first]} and {ids[other]} have different faulty values, so one correction cannot "
            "be for both; choose records that have the same"
        )
    else:
        problem = (
            f"{ids[first]} and {ids[other]} do not have the same request and contract, so "
            "their right values may differ"
        )
    raise MicropatchError(f"{problem}; answer these records one by one")


def dismiss(store: Store, members: Sequence[Member], person: str, note: str) -> Settled:
    """Dismiss these failures for good. Raises NotOpen if other people have closed them all."""
    check_note(note)
    return _unless_all_late(store.dismiss(members, person, note))


def check_note(note: str) -> None:
    if len(note) > MAX_NOTE:
        raise MicropatchError(f"the note has {len(note):,} characters; the most is {MAX_NOTE:,}")


def redrive(store: Store, on_verdict: Take, on_sent: Take) -> Settled:
    """Resubmit every open failure. Those that were already closed are counted in `Settled.late`."""
    members, closed = _open_and_closed(store)
    settled = store.resubmit(members, redriven, on_verdict, on_sent) if members else Settled()
    settled.late += closed
    return settled


def preview_redrive(store: Store, take: Take, warn: Warn) -> Settled:
    """Pass each failure that `redrive` would resubmit to `take`, and count it as `pending`."""
    members, closed = _open_and_closed(store)
    settled = Settled(late=closed)

    def check(failed: Outcome) -> None:
        if why := obstacle(failed):
            warn(f"{failed.id}: left out, as {why}")
            settled.left_out += 1
        else:
            take(failed)
            settled.pending += 1

    store.load(members, check)
    return settled


def _open_and_closed(store: Store) -> tuple[list[Member], int]:
    queue = store.queue()
    members = queue.still_open(list(queue.failures.values()))
    return members, len(queue.failures) - len(members)


def _unless_all_late(settled: Settled) -> Settled:
    if settled.late and not (settled.resubmitted or settled.dismissed or settled.left_out):
        raise NotOpen(f"this {_ALREADY_CLOSED}")
    return settled


def choose_members(listing: Listing, only: Sequence[str], skip: Sequence[str]) -> Listing:
    """Apply --only and --except to a listed group.

    Without --only, the result's `count` still includes failures that others have closed since.
    """
    ids = {member.id for member in listing.members}
    for id in (*only, *skip):
        if id not in ids:  # if we ignored a typo in --except, that record would get the answer
            raise NotOpen(f"the group {listing.name} has no open member with the id {show(id)}")
    wanted = set(only or ids) - set(skip)
    members = [member for member in listing.members if member.id in wanted]
    if not members:
        raise MicropatchError("--only and --except leave no member of the group")
    closed = 0 if only else listing.count - len(listing.members)
    return replace(listing, count=len(members) + closed, members=members)


def find_record(
    store: Store, id: str, start: str | None, *, to_answer: bool
) -> tuple[Member, Outcome]:
    """Find the one open failure that a person means by an id, or raise an error that says why not.

    A producer may have used the id for several inputs. Then the person must also give the `start`
    of a fingerprint. With `to_answer`, inputs that ask nothing do not make the id ambiguous.
    """
    queue = store.queue()
    members = [member for member in queue.failures.values() if member.id == id]
    known = {member.key: failed for member, failed in load_in_order(store, members)}
    if not known:
        raise NotOpen(
            f"{store.name} has no failed record with the id {show(id)}; it may still be under "
            "repair, or have expired"
        )
    waiting = {each.key: known[each.key] for each in queue.still_open(members)}
    if start is not None:
        meant = [key for key in known if key.startswith(f"sha256:{start}")]
        if len(meant) != 1:
            raise _which(f"{len(meant)} records of {show(id)} have that fingerprint", waiting)
    else:
        meant = _answerable(known, waiting) if to_answer else list(known)
    open_keys = [key for key in meant if key in waiting]
    if not open_keys and waiting and start is None:
        reason = next(iter(waiting.values())).reason
        raise MicropatchError(f"{show(id)} failed as {reason} and asks nothing; see `redrive`")
    if not open_keys:
        raise NotOpen(f"{show(id)} {_ALREADY_CLOSED}")
    # The id is ambiguous even if its other inputs are already closed. Otherwise, running the same
    # command twice would act on a second record.
    if len(open_keys) > 1 or len({_original_input(key, known) for key in meant}) > 1:
        raise _which(f"the id {show(id)} was used for more than one input", waiting)
    return queue.failures[open_keys[0]], known[open_keys[0]]


def _answerable(known: Mapping[str, Outcome], waiting: Mapping[str, Outcome]) -> list[str]:
    """The keys of the failures that an answer may be meant for. Open questions take priority."""
    asking = [key for key, failed in known.items() if failed.reason is Reason.NEEDS_CLARIFICATION]
    if waiting.keys() & asking:
        return asking
    return [key for key, failed in known.items() if key in asking or open_to_answer(failed)]


def _original_input(key: str, known: Mapping[str, Outcome]) -> str:
    """Hash the original input behind a failure, ignoring the file line or offset it came from.

    An input that arrived twice then counts as one. That happens after an upgrade: an older release
    put answers on the input topic, where they are now read as plain copies of the input.
    """
    while (link := known[key].input.resubmission) and link.of in known:
        key = link.of
    first = known[key]
    return fingerprint(replace(first.input, source=None, type=first.type))


def _which(problem: str, waiting: Mapping[str, Outcome]) -> MicropatchError:
    lines = [f"{problem}; {'say which you mean:' if waiting else 'none is open'}"]
    for key, failed in waiting.items():
        start = key.removeprefix("sha256:")[:12]
        lines.append(f"  --fingerprint {start}  {failed.input.source or ''}  {failed.detail}")
    return MicropatchError("\n".join(map(plain, lines)))
