"""Labelled cases: what a model wrote, and the contract that it should have been."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from pydantic import StrictBool, StrictInt, StrictStr

from ...router.flow import Flow
from ...router.validator.validate import validate
from ...schemas.contract_type import ContractType
from ...schemas.errors import FormatError, VersionError
from ...schemas.json.pointer import label
from ...schemas.json.values import Context, Json, dumps, parse_exact, show
from ...schemas.policy import Pattern, Section
from ...schemas.private.mask import starred_keys
from ...schemas.stored import build
from ...schemas.submission import Submission
from ...schemas.text.spelling import listing, suggestion
from ...streams.files.submissions import MAX_LINE, numbered_lines

VERSION = 1


@dataclass(frozen=True, slots=True)
class Labelled:
    """`expected` is None where nothing settles the repair. Any value will do at a `free` path."""

    submission: Submission
    contract_type: ContractType
    expected: Json
    free: tuple[str, ...] = ()


class _Line(Section):
    version: int = VERSION
    id: StrictStr | StrictInt | None = None
    type: StrictStr | None = None
    raw: StrictStr
    context: dict[str, Json] | None = None
    finish_reason: StrictStr | None = None
    parsed: StrictBool = False
    expected: Json
    free: tuple[Pattern, ...] = ()


def read_cases(stream: IO[bytes], name: str, flow: Flow, context: Context) -> Iterator[Labelled]:
    """One case a line. A bad line raises, since leaving it out would bend every figure."""
    for number, text in numbered_lines(stream):
        place = f"{name}:{number}"
        try:
            yield _labelled(_parse(text), place, flow, context)
        except FormatError as error:
            raise type(error)(f"{place}: {error}") from None


def type_for(flow: Flow, name: str | None) -> ContractType:
    contract_type = flow.type_of(name)
    if contract_type is None:
        problem = "no `type` is named" if name is None else f"the type {show(name)} is not loaded"
        raise FormatError(f"{problem}; --type gave {listing(flow.types)}")
    return contract_type


def check_valid(contract_type: ContractType, text: bytes, context: Context, what: str) -> None:
    if issues := validate(contract_type, text, context).issues:
        path, privacy = issues[0].path, contract_type.privacy
        path = starred_keys(path, privacy.known_keys) if privacy else path
        fault = f"{label(path)}: {issues[0].message}"
        raise FormatError(f"{what} must be a valid `{contract_type.name}`, but at {fault}")


def _parse(text: bytes | None) -> _Line:
    if text is None:
        raise FormatError(f"the line is over the limit of {MAX_LINE:,} bytes")
    try:
        fields = parse_exact(text.decode().encode())
    except UnicodeDecodeError:
        raise FormatError("not UTF-8 text; save the file as UTF-8") from None
    except ValueError as error:
        raise FormatError(f"not JSON ({error}); expected one case a line, in UTF-8") from None
    version = fields.get("version", VERSION) if isinstance(fields, dict) else VERSION
    if type(version) is not int or version != VERSION:
        raise VersionError(
            f'a case of format version {show(version)}; this release reads `"version": {VERSION}`'
        )
    if not isinstance(fields, dict) or not fields.keys() & {"raw", "expected"}:
        raise FormatError(
            "expected a case: an object with `raw` and `expected`; for valid contracts use --inject"
        )
    for key in fields:
        if key not in _Line.model_fields:
            raise FormatError(f"unknown key {show(key)}{suggestion(key, _Line.model_fields)}")
    if "expected" not in fields:
        raise FormatError("`expected` is missing: give the right contract, or null if none is")
    return build(_Line, fields, "a case")


def _labelled(line: _Line, place: str, flow: Flow, context: Context) -> Labelled:
    contract_type = type_for(flow, line.type)
    known = {**context, **(line.context or {})}
    if line.expected is not None:  # the gate could never arrive at an invalid label
        check_valid(contract_type, dumps(line.expected), known, "`expected`")
    id = place if line.id in (None, "") else str(line.id)
    submission = Submission(
        line.raw.encode(),
        id,
        contract_type.name,
        known,
        line.finish_reason,
        place,
        parsed=line.parsed,
    )
    return Labelled(submission, contract_type, line.expected, line.free)
