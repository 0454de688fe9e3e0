"""Cases for `eval`: what a model wrote, and the contract that it should have written.

Cases are either read from a file, or made by injecting one fault into a valid contract.
"""

import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice, zip_longest
from typing import IO

from pydantic import StrictBool, StrictInt, StrictStr

from ...router.applier.apply import recompute
from ...router.applier.rfc6902 import patched
from ...router.flow import Flow
from ...router.private import NO_MASK
from ...router.validator.validate import validate
from ...schemas.contract_type import ContractType
from ...schemas.errors import FormatError, VersionError
from ...schemas.json.pointer import get, label, leaves, parent
from ...schemas.json.values import (
    MISSING,
    Context,
    Json,
    build,
    dumps,
    is_number,
    parse_exact,
    parse_trusted,
    show,
)
from ...schemas.policy import Pattern, Section
from ...schemas.private.mask import Mask, starred_keys
from ...schemas.submission import Submission
from ...schemas.text.spelling import listing, suggestion
from ...streams.files import MAX_LINE, numbered_lines

VERSION = 1
# Under a loose schema most injected faults leave the contract valid, and each try costs a full
# validation. So we give up after this many tries for each case that was asked for.
_TRIES_PER_CASE = 50
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True, slots=True)
class Labelled:
    """One case. If `expected` is None, the input should fail closed, unless `wrong` is given.

    `wrong` is a repair that an audit marked wrong. If `expected` is None too, a different repair
    cannot be judged right or wrong. Any value counts as right at the paths in `free`.
    """

    submission: Submission
    contract_type: ContractType
    expected: Json
    free: tuple[str, ...] = ()
    wrong: Json = None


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
    wrong: Json = None


def read_cases(stream: IO[bytes], name: str, flow: Flow, context: Context) -> Iterator[Labelled]:
    """Read one case a line. A bad line raises FormatError, as skipping it would skew the score."""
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
    expected = line.expected
    if expected is not None:
        if line.wrong is not None:
            # The auditor corrected single values, and not the fields that are derived from them.
            expected, _ = recompute(contract_type, expected, known)
        check_valid(contract_type, dumps(expected), known, "`expected`")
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
    return Labelled(submission, contract_type, expected, line.free, line.wrong)


def _recased(value: Json) -> Json:
    if not isinstance(value, str):
        return value
    return value.upper() if value.islower() else value.lower()


def _misspelt(value: Json) -> Json:
    if not (isinstance(value, str) and len(value) > 3 and value[len(value) // 2].isalpha()):
        return value
    return value[: len(value) // 2] + value[len(value) // 2 + 1 :]


def _quoted(value: Json) -> Json:
    return dumps(value).decode() if is_number(value) or isinstance(value, bool) else value


def _in_words(value: Json) -> Json:
    if not (isinstance(value, str) and _DATE.fullmatch(value)):
        return value
    try:
        day = date.fromisoformat(value)
    except ValueError:
        return value
    return f"{day.day} {day:%B} {day.year}"


# The faults that change one value. Each returns the value unchanged if it does not apply to it.
_VALUE_FAULTS: dict[str, Callable[[Json], Json]] = {
    "dropped": lambda value: MISSING,
    "null": lambda value: None,
    "recased": _recased,
    "misspelt": _misspelt,
    "quoted": _quoted,
    "date_in_words": _in_words,
}


def inject(contract_type: ContractType, valid: Submission, count: int, seed: int) -> list[Labelled]:
    """Make up to `count` invalid variants of a valid contract, with each kind of fault in turn."""
    contract = parse_trusted(valid.raw or b"")
    text = dumps(contract)
    # The seed includes the text, so a contract gets the same faults wherever it stands in a file.
    chance = random.Random(b"%d:%s" % (seed, text))
    mask = contract_type.privacy.mask(contract) if contract_type.privacy else NO_MASK
    sources = [_value_faults(contract, name, chance, mask) for name in _VALUE_FAULTS]
    sources.append(_text_faults(text.decode(), chance))
    chance.shuffle(sources)

    def invalid_ones(source: Iterator[tuple[str, bytes]]) -> Iterator[Labelled]:
        for name, raw in islice(source, _TRIES_PER_CASE * count):
            if validate(contract_type, raw, valid.context).issues:
                broken = replace(valid, raw=raw, id=f"{valid.id} {name}", finish_reason=None)
                yield Labelled(broken, contract_type, contract)

    turns = zip_longest(*map(invalid_ones, sources))
    return list(islice((case for turn in turns for case in turn if case), count))


def _value_faults(
    contract: Json, name: str, chance: random.Random, mask: Mask
) -> Iterator[tuple[str, bytes]]:
    places = list(leaves(contract))
    chance.shuffle(places)
    for path, value in places:
        id, broken = f"{name} {mask.path(path)}", _VALUE_FAULTS[name](value)
        if broken is MISSING:
            if path and isinstance(get(contract, parent(path)), dict):
                yield id, dumps(patched(contract, [{"op": "remove", "path": path}]))
        elif broken != value:
            operation = {"op": "replace", "path": path, "value": broken}
            yield id, dumps(patched(contract, [operation]))


def _text_faults(text: str, chance: random.Random) -> Iterator[tuple[str, bytes]]:
    faults = [
        ("fenced", f"Here it is:\n```json\n{text}\n```"),
        ("trailing_comma", f"{text[:-1]},{text[-1]}"),
        ("cut_off", text[: chance.randrange(len(text) // 2, len(text))]),
    ]
    chance.shuffle(faults)
    for name, broken in faults:
        yield name, broken.encode()
