"""Cases made from a valid contract, by putting in one seeded fault of a kind that models make."""

import random
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import date
from itertools import islice, zip_longest

from ...router.applier.rfc6902 import patched
from ...router.private import NO_MASK
from ...router.validator.validate import validate
from ...schemas.contract_type import ContractType
from ...schemas.json.pointer import get, leaves, parent
from ...schemas.json.values import MISSING, Json, dumps, is_number, parse_trusted
from ...schemas.private.mask import Mask
from ...schemas.submission import Submission
from .cases import Labelled

# Each try validates the whole contract, and in a loose schema most faults cannot be seen.
_TRIES_A_FAULT = 50
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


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


# Each gives the value back where it does not apply.
_OF_A_VALUE: dict[str, Callable[[Json], Json]] = {
    "dropped": lambda value: MISSING,
    "null": lambda value: None,
    "recased": _recased,
    "misspelt": _misspelt,
    "quoted": _quoted,
    "date_in_words": _in_words,
}


def inject(contract_type: ContractType, valid: Submission, count: int, seed: int) -> list[Labelled]:
    """Up to `count` different cases that the validator rejects. The kinds of fault take turns."""
    contract = parse_trusted(valid.raw or b"")
    text = dumps(contract)
    # Seeded by content, so that a contract's faults depend on neither its file nor its neighbours.
    chance = random.Random(b"%d:%s" % (seed, text))
    mask = contract_type.privacy.mask(contract) if contract_type.privacy else NO_MASK
    sources = [_in_values(contract, name, chance, mask) for name in _OF_A_VALUE]
    sources.append(_in_text(text.decode(), chance))
    chance.shuffle(sources)

    def seen(source: Iterator[tuple[str, bytes]]) -> Iterator[Labelled]:
        for name, raw in islice(source, _TRIES_A_FAULT * count):
            if validate(contract_type, raw, valid.context).issues:
                broken = replace(valid, raw=raw, id=f"{valid.id} {name}", finish_reason=None)
                yield Labelled(broken, contract_type, contract)

    turns = zip_longest(*map(seen, sources))
    return list(islice((case for turn in turns for case in turn if case), count))


def _in_values(
    contract: Json, name: str, chance: random.Random, mask: Mask
) -> Iterator[tuple[str, bytes]]:
    places = list(leaves(contract))
    chance.shuffle(places)
    for path, value in places:
        id, broken = f"{name} {mask.path(path)}", _OF_A_VALUE[name](value)
        if broken is MISSING:
            if path and isinstance(get(contract, parent(path)), dict):
                yield id, dumps(patched(contract, [{"op": "remove", "path": path}]))
        elif broken != value:
            operation = {"op": "replace", "path": path, "value": broken}
            yield id, dumps(patched(contract, [operation]))


def _in_text(text: str, chance: random.Random) -> Iterator[tuple[str, bytes]]:
    faults = [
        ("fenced", f"Here it is:\n```json\n{text}\n```"),
        ("trailing_comma", f"{text[:-1]},{text[-1]}"),
        ("cut_off", text[: chance.randrange(len(text) // 2, len(text))]),
    ]
    chance.shuffle(faults)
    for name, broken in faults:
        yield name, broken.encode()
