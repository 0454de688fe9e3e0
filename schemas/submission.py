"""The input to the gate: a model's text, and what its producer knows about that text.

`Submission` is the main class. It may carry an `Envelope`, which is the rest of the record that the
text came in, and a `Resubmission`, which links it to an earlier failure. The functions at the end
interpret its `finish_reason`.
"""

import base64
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import Annotated, Literal, TypeAlias

from pydantic import BeforeValidator, StringConstraints

from .json.values import Json, build, dumps, read_versioned
from .patch import Operation, Repair, Tier
from .text.words import bare

# Input past one of these limits is refused, and never trimmed.
MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 200  # this is jiter's own limit, so the parser enforces it

RESUBMISSION_VERSION: Literal[1] = 1
PERSON = "person:"
"""A repair by a person has this prefix before the person's name in `Repair.by`."""
_CONFIRMED = "confirmed"


@dataclass(frozen=True, slots=True)
class Envelope:
    """The bytes around a model's text in its record, kept so that the record can be rebuilt.

    A record consists of a binary prefix, `framing` (stored as hex), and then an event. The event is
    `before`, the contract, and `after`. `form` says how the contract appears in the event:

    - `value`: as plain JSON.
    - `text`: as a JSON string. `spelling` is the original string, if its escapes differ from ours.
    - `unread`: no contract was found, so the submission holds the whole record.
    """

    form: Literal["text", "value", "unread"]
    framing: Annotated[str, StringConstraints(pattern="^([0-9a-f]{2})*$")] = ""
    before: bytes = b""
    after: bytes = b""
    spelling: bytes = b""

    def event(self, text: bytes, *, changed: bool) -> bytes:
        if self.form == "text":
            text = dumps(text) if changed or not self.spelling else self.spelling
        return b"".join((self.before, text, self.after))

    def to_dict(self) -> dict[str, Json]:
        return {name: value for name in self.__slots__ if (value := getattr(self, name))}


UNREAD = Envelope("unread")


@dataclass(frozen=True, slots=True)
class Resubmission:
    """Links a new submission to the fail-closed record that it follows up.

    `of` is the fingerprint of the submission that failed, and `source` says where the original
    input came from.

    `repairs` is empty unless a person has answered. Then it holds every change up to the last
    answer, so that the answer is applied to the same contract that the person saw. The gate does
    not trust these changes: it applies each one again, within its author's permissions.
    """

    of: str
    source: str | None = None
    repairs: tuple[Repair, ...] = ()
    version: Literal[1] = RESUBMISSION_VERSION

    def to_dict(self) -> dict[str, Json]:
        answered = {"repairs": self.repairs} if self.repairs else {}
        return {"version": self.version, "of": self.of, "source": self.source, **answered}

    def to_json(self) -> bytes:
        return dumps(self)

    @classmethod
    def from_json(cls, data: bytes | str) -> "Resubmission":
        """Read what `to_json` wrote. Raises FormatError for anything else."""
        return build(
            cls, read_versioned(data, "a resubmission", RESUBMISSION_VERSION), "a resubmission"
        )


def answer_by(name: str, patch: list[Operation], confirmed: Iterable[str] = ()) -> Repair:
    """The repair that records a person's answer. It is stored under tier 3.

    A value that the person confirms unchanged needs no operation, so its path goes in a note.
    """
    notes = tuple(f"{_CONFIRMED} {path}" if path else _CONFIRMED for path in confirmed)
    return Repair(Tier.RECONSIDERATION, PERSON + name, patch, notes)


def confirmed_paths(answer: Repair) -> list[str]:
    parts = (note.partition(" ") for note in answer.notes)
    return [path for word, _, path in parts if word == _CONFIRMED]


def is_answer(repair: Repair) -> bool:
    return repair.tier is Tier.RECONSIDERATION and repair.by.startswith(PERSON)


@dataclass(slots=True)
class Submission:
    """A model's text as it arrived, with what the producer knew about it.

    - `raw` is the text. It is None for a Kafka tombstone, and for text that is too large to keep.
    - `source` locates the original: a file and line, or a topic, partition and offset.
    - `resubmission` is set only by the `answer` and `redrive` commands.
    - `envelope` is the rest of the record, if the record held more than the text.
    - `parsed` says that an SDK had already parsed the text, and that we wrote `raw` from its data.
    - `found_in` is set for a tool call that we extracted, and names its form, such as `xml`.
    """

    raw: bytes | None
    id: str = ""
    type: str | None = None
    context: dict[str, Json] = field(default_factory=dict)
    finish_reason: str | None = None
    source: str | None = None
    resubmission: Resubmission | None = None
    envelope: Envelope | None = None
    parsed: bool = False
    found_in: str | None = None

    @property
    def is_as_written(self) -> bool:
        """Whether `raw` is the model's own text, and was not parsed and written again."""
        event = self.envelope
        return not (self.parsed or (event and event.form == "value" and event.before))

    def event(self, text: bytes) -> bytes:
        """The original event, with the contract replaced by `text`. Every other byte is kept."""
        return self.envelope.event(text, changed=text != self.raw) if self.envelope else text

    def record(self, text: bytes) -> bytes:
        """The whole original record, binary prefix included, with `text` as its contract."""
        return bytes.fromhex(self.envelope.framing) + self.event(text) if self.envelope else text

    def to_dict(self) -> dict[str, Json]:
        stored: dict[str, Json]
        try:
            stored = {"raw": None if self.raw is None else self.raw.decode()}
        except UnicodeDecodeError:
            stored = {"raw": None, "raw_base64": base64.b64encode(self.raw or b"").decode()}
        for name in _STORED_IF_SET:
            if value := getattr(self, name):
                stored[name] = value
        return stored


_STORED_IF_SET = [each.name for each in fields(Submission) if each.name != "raw"]


def _decode_raw(stored: Json) -> Json:
    if isinstance(stored, dict) and isinstance(stored.get("raw_base64"), str):
        return {**stored, "raw": base64.b64decode(stored["raw_base64"], validate=True)}
    return stored


StoredSubmission: TypeAlias = Annotated[Submission, BeforeValidator(_decode_raw)]


# Providers keep adding finish reasons, so we list the good endings and treat any other as cut off.
# Names are compared without case or separators. Joining a stream's chunks may repeat a name, as in
# `stopstop`.
_BY_ITSELF = re.compile(
    "(?:stop|end|endturn|endofturn|endoftext|eos|eostoken|eot|completed?|finished|done"
    "|toolcalls?|tooluse|functioncall)+"
)
# Stopping at a stop sequence is not an error, but the sequence may have been inside the document.
_STOP_SEQUENCE = re.compile("(?:stopsequence)+")
_TOKEN_LIMIT = re.compile(
    "(?:length|modellength|max(?:output|completion)?tokens|tokenlimit|modelcontextwindowexceeded)+"
)


@lru_cache(maxsize=64)
def _reason_name(finish_reason: str) -> str:
    # An SDK's enum prints as `FinishReason.STOP`.
    return bare(re.sub(r"^\w*Reason\.", "", finish_reason[:200]))


def is_cut_off(finish_reason: str | None) -> bool:
    """Whether the reply may be incomplete: it has a finish reason other than a normal stop."""
    if not finish_reason or finish_reason.isspace():
        return False
    name = _reason_name(finish_reason)
    return not (_BY_ITSELF.fullmatch(name) or _STOP_SEQUENCE.fullmatch(name))


def stopped_by_itself(finish_reason: str | None) -> bool:
    """Whether the producer says that the model chose to stop."""
    return bool(finish_reason and _BY_ITSELF.fullmatch(_reason_name(finish_reason)))


def hit_token_limit(finish_reason: str | None) -> bool:
    """Whether the reply ran out of tokens. If so, unlike after a refusal, its start is usable."""
    return bool(finish_reason and _TOKEN_LIMIT.fullmatch(_reason_name(finish_reason)))
