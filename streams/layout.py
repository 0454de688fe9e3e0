"""Finding the contract, its type and its context inside a pipeline's own records.

By default a record's value is the model's text, and our headers carry the rest. In an existing
pipeline the value may instead be a JSON event with the contract somewhere inside, perhaps behind
Confluent's Schema Registry framing. A `Layout` takes the contract out, and keeps the bytes around
it in an `Envelope`, so that the repaired contract can be put back in the same place.
"""

import codecs
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..router.flow import Flow
from ..router.steps import Step
from ..router.validator.validate import unknown_type
from ..schemas.issue import Issue
from ..schemas.json.pointer import get, label, lineage, span
from ..schemas.json.values import (
    MISSING,
    Json,
    dumps,
    not_text,
    parse,
    parse_exact,
    parse_trusted,
    show,
)
from ..schemas.outcome import Reason
from ..schemas.submission import MAX_BYTES, UNREAD, Envelope, Submission
from ..schemas.text.spelling import listing
from .files import Rejected

NEEDS_WIRE = "the value starts with Confluent's Schema Registry framing; add --wire confluent"
_FRAMING_BYTES = {b"\0": 5, b"\1": 17}
"""The length of Schema Registry framing by its first byte: 0 for a schema id, 1 for a GUID."""
_LONGEST_TYPE = 1024

_Headers = Iterable[tuple[str, bytes | None]]


class LayoutError(ValueError):
    """A record does not have the layout that the options describe."""

    def __init__(self, message: str, reason: Reason = Reason.BAD_INPUT) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True, slots=True)
class Layout:
    """Where a record has its contract, context and type.

    Each `_at` field is a JSON Pointer into the event, which is the record's value without its
    framing. `confluent` allows Schema Registry framing.
    """

    contract_at: str | None = None
    context_at: str | None = None
    type_at: str | None = None
    type_header: str | None = None
    confluent: bool = False

    @property
    def names_types(self) -> bool:
        """Whether --type-from names a field or header that gives each record's contract type."""
        return self.type_at is not None or self.type_header is not None

    def admit(self, flow: Flow, submission: Submission, headers: _Headers = ()) -> Step:
        """Take the contract out of a record and validate it, or refuse a malformed record."""
        found = self.open(submission, headers)
        if isinstance(found, Rejected):
            return self.refuse(flow, found)
        if self.names_types and found.type and found.type not in flow.types:
            # We cannot rewrite the pipeline's own type field, so a misspelt name must not be
            # repaired.
            return flow.refuse(found, Reason.UNKNOWN_TYPE, unknown_type(found.type, flow.types))
        return flow.admit(found)

    def refuse(self, flow: Flow, rejected: Rejected) -> Step:
        """Fail a record closed. If its type is certain, set it, so users can filter by type."""
        submission = rejected.submission
        if not self.names_types and (only := flow.type_of(submission.type)):
            submission = replace(submission, type=only.name)
        return flow.refuse(submission, rejected.reason, rejected.issue)

    def open(self, whole: Submission, headers: _Headers = ()) -> Submission | Rejected:
        """Extract the contract, type and context from a record, unless that was done already."""
        raw, envelope = whole.raw, whole.envelope
        if envelope is None and self is PLAIN and not (raw and raw[0] < 2):
            # The fast path for nearly all traffic: a plain layout, and no framing byte.
            return whole
        if raw is None or envelope not in (None, UNREAD):
            return whole
        found = replace(whole, envelope=None)
        try:
            framing, event = self.unframe(raw)
            if envelope and self is PLAIN:
                raise LayoutError(
                    "this is a whole event; add --contract-at, or the like, to read it"
                )
            self._read(found, framing.hex(), event, headers)
        except LayoutError as error:
            kept = replace(whole, type=found.type, envelope=UNREAD)
            return Rejected(kept, error.reason, Issue("bad_event", "", str(error)))
        return found

    def unframe(self, value: bytes) -> tuple[bytes, bytes]:
        """Split a value into any Schema Registry framing and the rest. Raises LayoutError."""
        size = _FRAMING_BYTES.get(value[:1], 0)
        if not 0 < size <= len(value):
            return b"", value
        binary = not_text(value[size:])
        if not self.confluent:
            # A leading 0 or 1 byte need not be Schema Registry framing: UTF-16 text can start so
            # too. We suggest --wire only if dropping the supposed framing turns binary data into
            # text.
            if binary or not not_text(value):
                return b"", value
            raise LayoutError(NEEDS_WIRE)
        if binary:
            raise LayoutError(
                "after its framing the value is not UTF-8; Avro and Protobuf are not read"
            )
        return value[:size], value[size:]

    def _read(self, found: Submission, framing: str, event: bytes, headers: _Headers) -> None:
        """Fill in `found` with the event's type, context and contract. Raises LayoutError."""
        if self.type_header is not None:
            found.type = _type_in_header(self.type_header, headers, found.type)
        found.raw, found.envelope = event, Envelope("value", framing) if framing else None
        if self.contract_at is None and self.context_at is None and self.type_at is None:
            return
        text = event.removeprefix(codecs.BOM_UTF8)
        document = _parsed(text)
        if self.type_at is not None:
            found.type = _type_at(document, self.type_at, found.type)
        if self.context_at is not None:
            found.context = found.context | _context_at(document, text, self.context_at)
        if self.contract_at is None:
            return
        contract = _required(document, self.contract_at, "--contract-at")
        if contract is None:
            raise LayoutError(f"the event has null at {label(self.contract_at)} (--contract-at)")
        start, end = (at + len(event) - len(text) for at in span(text, self.contract_at))
        before, written, after = event[:start], event[start:end], event[end:]
        if isinstance(contract, str):
            spelling = b"" if dumps(contract) == written else written
            found.raw = contract.encode()
            found.envelope = Envelope("text", framing, before, after, spelling)
        else:
            found.raw, found.envelope = written, Envelope("value", framing, before, after)


PLAIN = Layout()
"""The default layout: the value is the model's text, and our own headers carry the rest."""


def _parsed(event: bytes) -> Json:
    if len(event) > MAX_BYTES:
        message = f"the event has {len(event):,} bytes, over the limit of {MAX_BYTES:,}"
        raise LayoutError(message, Reason.TOO_LARGE)
    try:
        return parse(event)
    except ValueError as error:
        fault = not_text(event) or f"not strict JSON: {str(error)[:300]}"
        raise LayoutError(f"the event is {fault}") from None


def _required(document: Json, pointer: str, flag: str) -> Json:
    """The value at `pointer`. If it is missing, raise a LayoutError that says what is there."""
    value = get(document, pointer)
    if value is not MISSING:
        return value
    nearest = next(above for above in lineage(pointer) if get(document, above) is not MISSING)
    there = get(document, nearest)
    if isinstance(there, dict) and there:
        has = f"has the keys {listing(show(key, 40) for key in there)}"
    else:
        kinds = {str: "text", list: "a list", dict: "empty", type(None): "null"}
        has = f"is {kinds.get(type(there), 'a single value')}"
    raise LayoutError(f"the event has nothing at {pointer} ({flag}); {label(nearest)} {has}")


def _context_at(document: Json, text: bytes, pointer: str) -> dict[str, Json]:
    context = _required(document, pointer, "--context-at")
    if context is None:
        return {}
    # The context may be JSON inside a string, since a CloudEvent's attribute cannot be an object.
    if isinstance(context, str):
        try:
            context = parse_exact(context.encode())
        except ValueError:
            context = None
    elif isinstance(context, dict) and any(type(fact) is not str for fact in context.values()):
        # Parse it again with the slower parser, which keeps numbers exact.
        context = parse_trusted(text[slice(*span(text, pointer))])
    if not isinstance(context, dict):
        raise LayoutError(
            f"expected a JSON object at {label(pointer)} (--context-at), "
            'such as {"today": "2026-08-09"}'
        )
    return context


def _type_at(document: Json, pointer: str, given: str | None) -> str:
    if given and get(document, pointer) is MISSING:
        return given
    return _type_name(_required(document, pointer, "--type-from"), f"at {label(pointer)}")


def _type_in_header(name: str, headers: _Headers, given: str | None) -> str:
    values = {value for key, value in headers if key == name and value}
    if len(values) > 1:
        raise LayoutError(f"the header {name} (--type-from) is given twice, with different values")
    if values:
        return _type_name(values.pop().decode(errors="replace"), f"in the header {name}")
    if not given:
        raise LayoutError(f"the record has no header {name} (--type-from)")
    return given


def _type_name(name: Json, where: str) -> str:
    if not isinstance(name, str) or not 0 < len(name.encode()) <= _LONGEST_TYPE:
        raise LayoutError(
            f"expected a type's name {where} (--type-from), of 1 to {_LONGEST_TYPE} bytes"
        )
    return name
