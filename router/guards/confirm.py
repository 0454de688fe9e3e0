"""`confirm`: a second model reads only the request, and must give the contract's own values.

This is the last step before a valid contract is accepted, and it never changes a value. Each value
that awaits confirmation is represented as an issue, so that an unconfirmed value becomes a question
for a person like any other failure. Values that a person gave or confirmed are not read again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from ...schemas.case import Case, Conclusion, Signal, Stop, hopeless
from ...schemas.contract_type import ContractType
from ...schemas.issue import UNCONFIRMED, Issue
from ...schemas.json.pointer import (
    Tails,
    advance,
    child,
    get,
    label,
    lineage,
    member,
    members,
    parent,
    related,
    split,
    spread,
)
from ...schemas.json.values import MISSING, Json, dumps
from ...schemas.json_schema.index import SchemaNode
from ...schemas.outcome import Reason
from ...schemas.patch import Check, Repair
from ...schemas.private.mask import ANY_MASK, real_path
from ...schemas.submission import confirmed_paths, is_answer
from ...schemas.text.claims import agrees
from ...schemas.text.passage import Passage
from ..model_repair.calls import Caller, Calls, Role
from ..model_repair.dialogue import Talk
from ..model_repair.micro_patch.prompt import as_text
from ..private import mask_for
from .second_question import is_short, read_blind

MAX_VALUES = 40
"""The most values that one call is asked for."""

# These messages may be shown to the model that wrote the contract. They must not reveal the second
# model's value, or the first model could simply copy it.
_UNCHECKED = "this value has not been checked against the request"
_DIFFERS = "the request reads as giving another value; check it, or ask the user"
_UNSETTLED = "the request does not clearly give this value; ask the user"


def unconfirmed(contract_type: ContractType, case: Case) -> tuple[Issue, ...]:
    """Return an issue for each value of a valid contract that still needs to be confirmed."""
    if not contract_type.spec.confirm:
        return ()
    contract = case.contract
    settled = _settled_by_people(case.repairs, contract)
    root = contract_type.schema_index.root
    places = dict.fromkeys(
        place
        for pattern in contract_type.spec.confirm
        for path in _matching_paths(root, contract, frozenset([split(pattern)]))
        for place in _fields(contract_type, contract, path)
    )
    waiting = (
        path
        for path in places
        if settled.isdisjoint(lineage(path)) and places.keys().isdisjoint(lineage(path)[1:])
    )
    return tuple(_issue(path, get(contract, path)) for path in islice(waiting, MAX_VALUES + 1))


def confirm(contract_type: ContractType, case: Case, caller: Caller) -> Calls:
    """Ask the second model about the issues from `unconfirmed`, all in one call."""
    if len(case.issues) > MAX_VALUES:
        detail = f"`confirm` covers over {MAX_VALUES} values here, which is too many for one call"
        return hopeless(case, Reason.TOO_LARGE, detail)
    if path := _private_path(contract_type, case):
        detail = f"{path} holds a private value, so only a person can confirm it"
        return hopeless(case, Reason.NEEDS_CLARIFICATION, detail)
    if (reader := caller.models.of(Role.SECOND)) is None:
        return hopeless(case, Reason.NO_MODEL, f"confirm: {caller.models.missing(Role.SECOND)}")
    if not (request := as_text(case.input.context.get("request")).strip()):
        detail = "confirm: this needs the user's request, and the context has no `request`"
        return hopeless(case, Reason.NEEDS_CLARIFICATION, detail)
    if path := _path_under_free_text(contract_type, case, request):
        detail = f"{path} has free text for a key, so only a person can confirm it"
        return hopeless(case, Reason.NEEDS_CLARIFICATION, detail)

    case, found = yield from caller.check(case, Check.CONFIRM, reader, _doubts(contract_type, case))
    if isinstance(found, Stop):
        return hopeless(case, found.reason, f"confirm: {found.detail}")
    if not found:
        return Conclusion(Signal.VALID, case.but(issues=()))
    detail = f"{reader.name} did not confirm {', '.join(label(each.path) for each in found)}"
    return hopeless(case.but(issues=found), Reason.NEEDS_CLARIFICATION, detail)


def _doubts(contract_type: ContractType, case: Case) -> Talk[tuple[Issue, ...]]:
    read = yield from read_blind(contract_type, case, [issue.path for issue in case.issues])
    found = (_doubt(contract_type, case, issue, read[issue.path]) for issue in case.issues)
    return tuple(filter(None, found))


def _issue(path: str, value: Json) -> Issue:
    """Make the question for one value. If the value is absent, answering null confirms that."""
    return Issue(
        UNCONFIRMED,
        path,
        _UNCHECKED,
        kind="identity",
        question=f"What does the request ask for at {label(path)}?",
        candidates=[None if value is MISSING else value],
    )


def _doubt(contract_type: ContractType, case: Case, issue: Issue, read: Json) -> Issue | None:
    """Return the issue if the second model's value, `read`, disagrees with the contract's.

    `read` is None if the second model found no value. That confirms only an absent or empty value.
    """
    if read is MISSING:  # the reply had nothing usable
        return issue
    schema_index, contract = contract_type.schema_index, case.contract
    given = meant = get(contract, issue.path)
    if given is MISSING:
        defaults = schema_index.place(issue.path, contract).keywords("default")
        given, meant = None, defaults[0] if len(defaults) == 1 else None
    if read is None:
        return None if given in (None, [], {}) else _with_candidates(issue, _UNSETTLED, given)
    if agrees(meant, read, schema_index.choices(issue.path, contract)):
        return None
    return _with_candidates(issue, _DIFFERS, given, read)


def _with_candidates(issue: Issue, message: str, *values: Json) -> Issue:
    """Offer the values to a person as candidates, except any that hold a private value's mask."""
    whole = [value for value in values if not ANY_MASK.search(dumps(value).decode())]
    return replace(issue, message=message, candidates=whole)


def _private_path(contract_type: ContractType, case: Case) -> str | None:
    """Return the first path to confirm that holds a private value, if there is one."""
    real: Case = case.unmasked or case
    private = mask_for(contract_type, real).paths if contract_type.privacy else ()
    for shown, issue in zip(case.issues, real.issues, strict=True):
        is_private = contract_type.privacy and contract_type.privacy.covers(issue.path)
        if is_private or any(related(issue.path, path) for path in private):
            return label(shown.path)
    return None


def _path_under_free_text(contract_type: ContractType, case: Case, request: str) -> str | None:
    """Find a key that is a phrase, not a field name, and is not in the request. Return its path.

    The second model sees every key, so the model that wrote the contract could hide instructions in
    one.
    """
    said = Passage(request, None)
    for path in (level for issue in case.issues for level in lineage(issue.path)[:-1]):
        key, holder = split(path)[-1], contract_type.schema_index.place(parent(path), case.contract)
        own = Passage(key, None)
        is_free_text = own.is_prose or (key and not is_short(key))
        if holder.is_entry(key) and is_free_text and not said.quotes(own):
            return path
    return None


def _matching_paths(
    place: SchemaNode, value: Json, tails: Tails, path: str = "", *, by_name: bool = False
) -> Iterator[str]:
    """Yield the paths that a `confirm` pattern matches, or the path where a match is missing.

    An absent value needs confirming too: a refund with no amount may refund everything. So does a
    value in another form, such as one address where `/to/*` expects a list.

    `tails` are the parts of the pattern that remain to be matched. `by_name` is true if the pattern
    spells out the last key of `path`, and does not match it by a wildcard.
    """
    if () in spread(tails):
        yield path
        return
    present = [str(key) for key, _ in members(value)]
    absent = [key for key in place.names if key not in value] if isinstance(value, dict) else []
    found = False
    for key in (*present, *absent):
        if rest := advance(tails, key):
            named = rest != advance(tails, None)
            inner = place.member(key, value), member(value, key), rest, child(path, key)
            for each in _matching_paths(*inner, by_name=named):
                found = True
                yield each
    if not found and ((by_name and not present) or _could_hold(place, value, tails, set())):
        yield path


def _could_hold(
    place: SchemaNode, value: Json, tails: Tails, seen: set[tuple[SchemaNode, Tails]]
) -> bool:
    """Whether the pattern would match if the value had another form that its schema allows."""
    if () in spread(tails):
        return True
    if (place, tails) in seen:
        return False
    seen.add((place, tails))
    keys = [] if isinstance(value, dict) else list(place.names)
    if "array" in place.types and not (isinstance(value, list) and value):
        keys.append("0")
    steps = ((key, advance(tails, key)) for key in keys)
    return any(_could_hold(place.member(key), MISSING, rest, seen) for key, rest in steps if rest)


def _fields(contract_type: ContractType, contract: Json, path: str) -> Iterator[str]:
    """Yield the paths to ask about: each key of an object, or the path itself for other values.

    An empty map is asked about as a whole, since it might be missing entries.
    """
    value = get(contract, path)
    if not isinstance(value, dict):
        yield path
        return
    keys = (*value, *_absent_keys(contract_type, contract, path))
    if not keys and path and contract_type.schema_index.has_room(path, contract):
        yield path
    for key in keys:
        yield from _fields(contract_type, contract, child(path, key))


def _absent_keys(contract_type: ContractType, contract: Json, path: str) -> list[str]:
    if not isinstance(value := get(contract, path), dict):
        return []
    return [
        key for key in contract_type.schema_index.place(path, contract).names if key not in value
    ]


def _settled_by_people(repairs: Sequence[Repair], contract: Json) -> set[str]:
    """Return the paths that a person gave or confirmed, and that no later repair has affected."""
    settled: set[str] = set()
    for repair in repairs:
        if is_answer(repair):
            settled.update(real_path(path, contract) for path in confirmed_paths(repair))
            settled.update(operation["path"] for operation in repair.patch)
        elif settled and not repair.by.startswith(("derived:", "time_window")):
            for operation in repair.patch:
                for path in filter(None, (operation["path"], operation.get("from"))):
                    # Adding or removing an item shifts the whole list.
                    in_list = isinstance(get(contract, parent(path)), list)
                    changed = parent(path) if in_list and operation["op"] != "replace" else path
                    settled -= {each for each in settled if related(each, changed)}
    return settled
