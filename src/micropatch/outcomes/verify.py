"""`micropatch verify`: check that a stored outcome follows from its input and its repairs."""

from dataclasses import replace

from ..router.private import mask_for
from ..router.replay import replay
from ..router.validator.validate import tool_named, unknown_type
from ..schemas.contract_type import ContractType
from ..schemas.errors import describe_error
from ..schemas.json.values import same
from ..schemas.outcome import Outcome
from ..streams.files import Rejected
from ..streams.layout import PLAIN, Layout


def problem_with(
    outcome: Outcome, types: dict[str, ContractType], layout: Layout, *, ignore_hashes: bool
) -> str | None:
    """Say why an accepted outcome fails verification, or return None if it passes."""
    return _misread(outcome, layout) or _replay_problem(types, outcome, ignore_hashes)


def _misread(outcome: Outcome, layout: Layout) -> str | None:
    """Check that the stored input is what flags like --contract-at find in the original record."""
    kept = outcome.input
    if layout is PLAIN or kept.raw is None:
        return None
    again = layout.open(replace(kept, raw=kept.record(kept.raw), envelope=None))
    if isinstance(again, Rejected):
        return again.issue.message
    if (again.raw, again.type) != (kept.raw, kept.type) or not same(again.context, kept.context):
        return "its text, its type or its context is not the one in its original record"
    return None


def _replay_problem(
    loaded: dict[str, ContractType], outcome: Outcome, ignore_hashes: bool
) -> str | None:
    contract_type = loaded.get(outcome.type or "")
    if contract_type is None:
        return unknown_type(outcome.type, loaded).message
    if (changed := changed_parts(contract_type, outcome)) and not ignore_hashes:
        return (
            f"it was made under another {changed} than `{contract_type.name}` has now; "
            "give the type as it was then, or replay under this one with --ignore-hashes"
        )
    try:
        issue = replay(contract_type, outcome)
    except Exception as error:  # from the user's code; the other records are still verified
        return f"the replay raised {describe_error(error)}"
    if issue:
        return mask_for(contract_type, outcome).own_text(issue.message)
    if tool_named(outcome.input.type or contract_type.name, loaded) != contract_type.name:
        return "the name in its input could be another tool's"
    return None


def changed_parts(contract_type: ContractType, outcome: Outcome) -> str:
    """Which of "schema" and "policy" changed since the outcome was made, as text."""
    differs = {
        "schema": outcome.schema_hash != contract_type.schema_hash,
        "policy": outcome.policy_hash != contract_type.policy_hash,
    }
    return " and ".join(part for part in differs if differs[part])
