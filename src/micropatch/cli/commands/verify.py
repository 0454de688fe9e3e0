"""`micropatch verify`: accepted outcomes, replayed with no model."""

import sys
from collections import Counter
from dataclasses import replace

import click

from ...display import plain
from ...router.private import mask_for
from ...router.receipts.replay import replay
from ...router.validator.admit import unknown_type
from ...router.validator.tool_names import tool_named
from ...schemas.contract_type import ContractType
from ...schemas.errors import describe_error
from ...schemas.json.values import same
from ...schemas.outcome import Outcome
from ...streams.files.outcomes import Damaged, placed_outcomes
from ...streams.files.submissions import Rejected
from ...streams.layout import PLAIN, Layout
from ...streams.loader import load_types
from ..inputs import FILE, name_of, open_with_progress
from ..layout_options import layout_options
from ..options import Command, option, type_option


@click.command(
    "verify",
    cls=Command,
    epilog="""\b
Examples:
  micropatch verify --type order.yaml outcomes.jsonl
  micropatch tail receipts --no-follow | micropatch verify --type types/ -
""",
)
@type_option
@click.argument("files", nargs=-1, required=True, type=FILE)
@option(
    "--ignore-hashes",
    is_flag=True,
    help="Replay an outcome of an earlier schema or policy under the type as it is now.",
)
@layout_options
def command(
    types: tuple[str, ...], files: tuple[str, ...], ignore_hashes: bool, layout: Layout
) -> None:
    """Replay files of outcomes, and name each that does not hold.

    An accepted outcome holds if its input and its repairs, each within its author's authority,
    give its contract, and that is valid. No model is called, and failed outcomes are passed over.
    With --contract-at and the like, its input must also be what they find in the original record.
    The exit status is 1 if one does not hold or a line is damaged.

    This does not show that a value is right, nor who wrote the file: outcomes are not signed.
    """
    loaded = load_types(list(types))
    counts: Counter[str] = Counter()
    for path in files:
        with open_with_progress(path) as stream:
            for place, found in placed_outcomes(stream, name_of(path)):
                if isinstance(found, Damaged):
                    counts["unreadable"] += 1
                    click.echo(plain(str(found)))
                elif not found.accepted:
                    counts["failed closed (nothing to replay)"] += 1
                elif problem := _misread(found, layout) or _problem(loaded, found, ignore_hashes):
                    counts["rejected"] += 1
                    click.echo(plain(f"{place}: {found.id}: {problem}"))
                elif _changed(loaded[found.type or ""], found):
                    counts["verified under a changed type"] += 1
                else:
                    counts["verified"] += 1
    if not counts:
        click.echo("There was nothing to verify: the files hold no outcome.", err=True)
    listed = {"verified": 0, "rejected": 0} | counts
    click.echo(", ".join(f"{count} {what}" for what, count in listed.items()))
    sys.exit(1 if counts["rejected"] or counts["unreadable"] else 0)


def _misread(outcome: Outcome, layout: Layout) -> str | None:
    kept = outcome.input
    if layout is PLAIN or kept.raw is None:
        return None
    again = layout.open(replace(kept, raw=kept.record(kept.raw), envelope=None))
    if isinstance(again, Rejected):
        return again.issue.message
    if (again.raw, again.type) != (kept.raw, kept.type) or not same(again.context, kept.context):
        return "its text, its type or its context is not the one in its original record"
    return None


def _problem(loaded: dict[str, ContractType], outcome: Outcome, ignore_hashes: bool) -> str | None:
    contract_type = loaded.get(outcome.type or "")
    if contract_type is None:
        return unknown_type(outcome.type, loaded).message
    if (changed := _changed(contract_type, outcome)) and not ignore_hashes:
        return (
            f"it was made under another {changed} than `{contract_type.name}` has now; "
            "give the type as it was then, or replay under this one with --ignore-hashes"
        )
    try:
        issue = replay(contract_type, outcome)
    except Exception as error:  # such as the type's own path finder; it costs this record alone
        return f"the replay raised {describe_error(error)}"
    if issue:
        return mask_for(contract_type, outcome).own_text(issue.message)
    if tool_named(outcome.input.type or contract_type.name, loaded) != contract_type.name:
        return "the name in its input could be another tool's"
    return None


def _changed(contract_type: ContractType, outcome: Outcome) -> str:
    differs = {
        "schema": outcome.schema_hash != contract_type.schema_hash,
        "policy": outcome.policy_hash != contract_type.policy_hash,
    }
    return " and ".join(part for part in differs if differs[part])
