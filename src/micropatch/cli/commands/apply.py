"""`micropatch apply`: a patch from anywhere, through the applier."""

from typing import Any

import click

from ...schemas.errors import MicropatchError
from ...schemas.json.values import Json
from ...schemas.submission import Submission
from ...streams.files import Rejected, parse_text, read_whole
from ...streams.runner import run_in_order
from ..inputs import FILE
from ..options import (
    Command,
    build_flow,
    context_option,
    json_option,
    second_model_options,
    type_option,
)
from ..output import print_outcomes
from ..progress import name_of


@click.command(
    "apply",
    cls=Command,
    epilog="""\b
Examples:
  micropatch apply --type order.yaml order.json patch.json
  echo '[{"op": "replace", "path": "/note", "value": "rush"}]' |
    micropatch apply --type order.yaml order.json -
""",
)
@type_option
@click.argument("contract", type=FILE)
@click.argument("patch", type=FILE)
@context_option
@second_model_options
@json_option
def command(
    types: tuple[str, ...],
    contract: str,
    patch: str,
    context: dict[str, Json],
    as_json: bool,
    **models: Any,
) -> None:
    """Put an RFC 6902 patch through the applier.

    The patch has the authority of repair.micro_patch, and must leave the contract valid. The
    files are never changed. A type with `confirm` needs --second-model.
    """
    if contract == patch == "-":
        raise click.UsageError("only one of CONTRACT and PATCH can be stdin")
    flow = build_flow(types, **models)
    contract_type = flow.type_of(None)
    if contract_type is None:
        raise click.UsageError(
            f"give one --type, or one tool as FILE#TOOL; these are loaded: {', '.join(flow.types)}"
        )
    operations = _read_patch(patch)
    with click.open_file(contract, "rb") as stream:
        found = read_whole(stream, name_of(contract), Submission(None, context=context))
    if isinstance(found, Rejected):
        step = flow.refuse(found.submission, found.reason, found.issue)
    else:
        step = flow.apply(contract_type, found, operations, f"patch:{name_of(patch)}")
    print_outcomes(run_in_order(flow, [step], (), 1), as_json=as_json)


def _read_patch(path: str) -> Json:
    with click.open_file(path, "rb") as stream:
        found = read_whole(stream, name_of(path), Submission(None))
    if isinstance(found, Rejected):
        raise MicropatchError(f"the patch is {found.issue.message}")
    try:
        return parse_text(found.raw or b"")
    except ValueError as error:
        raise MicropatchError(f"{found.id}: expected a JSON Patch, but it is {error}") from None
