"""Counting each input once, however many outcomes it has.

An input that fails can be answered or redriven, fail again, and so on. Each step is a new outcome
that links to the one before it, so the outcomes of one input form a chain. The same outcome may
also turn up twice, and files may come in any order. We therefore cannot tell which outcome is an
input's first until we have seen them all.

So a short summary of each outcome goes into a temporary SQLite database, which spills to disk when
it grows. At the end we read the summaries back, input by input. Only the outcomes that are linked
to others have to be held in memory, and most are not.
"""

import re
import sqlite3
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Literal, NamedTuple, TypeAlias

import orjson

from ...inbox.resubmit import fingerprint
from ...schemas.issue import Issue
from ...schemas.json.pointer import parent, split
from ...schemas.json.values import Context, show
from ...schemas.outcome import Outcome
from ...schemas.patch import Tier
from ...schemas.private.mask import starred_keys
from ...schemas.submission import is_answer

Ending: TypeAlias = Literal["answered", "redriven", "dismissed", "open", "pending"]
"""What became of an input that failed. `pending` means resubmitted, with no verdict yet."""

EXPIRED = "expired"
"""Stands in for the reason of a failure that we know of only through a later resubmission."""

_Stored: TypeAlias = tuple[str, int, bytes]
"""An input's fingerprint, the time of one of its outcomes, and that outcome's summary as JSON."""

YEAR_1 = datetime(1, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NO_TIME = 2**62  # sorts after every real time
_LIKE_A_FIELD = re.compile("[A-Za-z_]+[0-9]?")


class Summary(NamedTuple):
    """What the report needs from one outcome. It holds no value from the contract.

    `problems` has the code and the path of each issue. `by_person` means that a person's answer
    is part of the outcome, whether or not it was accepted.
    """

    agent: str
    prompt_version: str
    type: str = ""
    tier: str = Tier.NONE
    reason: str | None = None
    problems: Collection[tuple[str, str]] = ()
    asked_model: bool = False
    escalated: bool = False
    by_person: bool = False
    input_bytes: int = 0
    contract_bytes: int = 0


class Input(NamedTuple):
    """One input and the gate's first verdict on it. `time` is measured from the start of year 1.

    `accepted` is the first of its outcomes that was accepted, if any was. `ending` is None unless
    the first verdict was a failure.
    """

    first: Summary
    time: timedelta | None
    accepted: Summary | None
    ending: Ending | None


def summary_of(outcome: Outcome) -> Summary:
    agent = agent_of(outcome.input.context)
    if outcome.accepted and not outcome.repairs:
        return Summary(*agent)
    link = outcome.input.resubmission
    return Summary(
        *agent,
        type=outcome.type or "",
        tier=outcome.tier,
        reason=outcome.reason,
        problems=sorted({(each.code, _path(each, outcome.known_keys)) for each in outcome.issues}),
        asked_model=any(attempt.usage.calls for attempt in outcome.attempts),
        escalated=outcome.escalated is not None,
        by_person=bool(link and link.repairs) or any(map(is_answer, outcome.repairs)),
        input_bytes=len(outcome.input.raw or b""),
        contract_bytes=len(outcome.text or b""),
    )


def agent_of(context: Context) -> tuple[str, str]:
    """Return the agent's name and its prompt version. Each is empty if the context lacks it."""
    agent, version = (context.get(key, "") for key in ("agent", "prompt_version"))
    return (
        agent if isinstance(agent, str) else show(agent),
        version if isinstance(version, str) else show(version),
    )


def _path(issue: Issue, known_keys: Collection[str] | None) -> str:
    """Return the issue's path with `*` for each index, and for each key that may be data.

    An outcome from release 0.1.0 does not list the keys that the schema names. For those we keep
    the keys that look like field names.
    """
    if known_keys is None:
        keys = split(parent(issue.path) if issue.unknown_key else issue.path)
        known_keys = list(filter(_LIKE_A_FIELD.fullmatch, keys))
    return starred_keys(issue.path, known_keys)


class Inputs:
    """Takes outcomes in any order, and yields one `Input` for an input and its resubmissions."""

    def __init__(self) -> None:
        self.dismissed: set[str] = set()
        """The fingerprints of the failures that were dismissed."""
        self.resubmitted: set[str] = set()
        """The fingerprints of the failures that were answered or redriven."""
        self._parents: dict[str, str] = {}
        self._anonymous = 0
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute("PRAGMA cache_size = -16384")  # in KiB
        self._database.execute(
            "CREATE TABLE outcomes (key, time, summary, PRIMARY KEY (key, time)) WITHOUT ROWID"
        )

    def add(self, outcome: Outcome, summary: Summary) -> bool:
        """Add an outcome. Return False if it is a duplicate, as when two files overlap."""
        submission = outcome.input
        if submission.id or submission.source or submission.resubmission:
            key = fingerprint(submission)
        else:  # with neither an id nor a source, equal texts may well be different inputs
            self._anonymous += 1
            key = str(self._anonymous)
        link = submission.resubmission
        return self.add_summary(key, link.of if link else None, outcome.time, summary)

    def add_summary(
        self, key: str, resubmits: str | None, time: datetime | None, summary: Summary
    ) -> bool:
        """Add an outcome's summary, and return False if it is a duplicate.

        `key` is the input's fingerprint. For a resubmission, `resubmits` is the fingerprint of the
        failure that it follows.
        """
        if resubmits:
            self._parents[key] = resubmits
            self.resubmitted.add(resubmits)
        moment = (time - YEAR_1) // _MICROSECOND if time else _NO_TIME
        row = key, moment, orjson.dumps(tuple(summary))
        inserted = self._database.execute("INSERT OR IGNORE INTO outcomes VALUES (?, ?, ?)", row)
        return inserted.rowcount > 0

    def pending(self) -> set[str]:
        """Return the failures that were resubmitted, but whose next outcome we have not seen."""
        return self.resubmitted - set(self._parents.values())

    def __iter__(self) -> Iterator[Input]:
        pending, chains = self.pending(), defaultdict[str, list[_Stored]](list)
        rows = self._database.execute("SELECT key, time, summary FROM outcomes ORDER BY key, time")
        for key, same_input in groupby(rows, itemgetter(0)):
            if key in self._parents or key in self.resubmitted:
                chains[self._root_of(key)] += same_input
            else:
                yield self._input(key, list(same_input), pending)
        for root, chain in chains.items():
            yield self._input(root, sorted(chain, key=itemgetter(1)), pending)

    def _input(self, root: str, chain: list[_Stored], pending: set[str]) -> Input:
        """Combine the outcomes of one input and its resubmissions, given in order of time."""
        first = accepted = time = None
        for key, moment, data in chain:
            summary = _parse_summary(data)
            if first is None and key == root:
                first, time = summary, None if moment == _NO_TIME else moment * _MICROSECOND
            if accepted is None and summary.reason is None:
                accepted = summary
        # If the input's first outcome has expired, all we know is that it was a failure.
        first = first or Summary(summary.agent, summary.prompt_version, reason=EXPIRED)
        ending = self._ending(chain, accepted, pending) if first.reason else None
        return Input(first, time, accepted, ending)

    def _ending(self, chain: list[_Stored], accepted: Summary | None, pending: set[str]) -> Ending:
        if accepted:
            return "answered" if accepted.by_person else "redriven"
        keys = {key for key, _, _ in chain}
        if any(key not in self.resubmitted and key not in self.dismissed for key in keys):
            return "open"
        return "pending" if keys & pending else "dismissed"

    def _root_of(self, key: str) -> str:
        """Follow the links back to the fingerprint of the first submission that we know of."""
        while key in self._parents:  # no cycles: each fingerprint hashes its parent's
            key = self._parents[key]
        return key


@lru_cache(maxsize=1024)
def _parse_summary(data: bytes) -> Summary:
    return Summary(*orjson.loads(data))
