"""The commands for a first look: `demo`, `init` and `check`."""

from pathlib import Path
from typing import Any

import click

from ...demo import READING, RECORDING, primary_replies, samples, wrong_refund
from ...display import describe, plain
from ...router.flow import Flow
from ...streams.models import open_model
from ...streams.models.scripted import ScriptedModel
from ...streams.runner import run_in_order
from ..options import Command, build_flow, json_option, model_options, option
from ..stdio import print_json


@click.command(
    "demo",
    cls=Command,
    epilog="""\b
Examples:
  micropatch demo
  micropatch demo --json
  micropatch demo --patch-model openai:gpt-6-luna --primary-model openai:gpt-6.1-sol
""",
)
@model_options
@json_option
def demo_command(as_json: bool, **models: Any) -> None:
    """Run the bundled contracts through all three tiers.

    It needs no broker and no key: unless you name models, their replies are recorded or scripted.
    Three of the contracts are meant to fail closed, so the exit status is 0.
    """
    given = build_flow(["analysis", "trip", "refund"], **models)
    small = given.patch_model or open_model(f"replay:{RECORDING}")
    primary = given.primary_model or ScriptedModel(primary_replies())
    second = given.second_model or open_model(f"replay:{READING}")
    # The recorded second model has read only the refund.
    repairing = Flow(given.types, small, primary, given.second_model)
    confirming = Flow(given.types, second_model=second)
    shown = [*((repairing, each) for each in samples()), (confirming, wrong_refund())]

    recorded = "" if given.patch_model else ", recorded from SmolLM3-3B and replayed"
    scripted = (
        "" if given.primary_model else ", replies written for this demo; tokens are estimates"
    )
    click.echo(f"Small model:   {small.name}{recorded}", err=as_json)
    click.echo(f"Primary model: {primary.name}{scripted}", err=as_json)
    replayed = "" if given.second_model else ", recorded from Granite 3.3 2B and replayed"
    click.echo(f"Second model:  {second.name}{replayed}", err=as_json)
    for flow, sample in shown:
        (outcome,) = run_in_order(flow, [flow.admit(sample.submission)], (), concurrency=1)
        if as_json:
            print_json(outcome.to_json())
        else:
            click.echo(f"\n{click.style('# ' + sample.story, dim=True)}")
            click.echo(describe(outcome, contract=False))


@click.command(
    "init",
    cls=Command,
    epilog="""\b
Examples:
  micropatch init order.schema.json
  micropatch init schemas:Order
  micropatch init tools.json
  micropatch init app/models.py:Order --output app/purchase.yaml
""",
)
@click.argument("schema")
@option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write, if not NAME.yaml beside the schema. It must not exist yet.",
)
def init_command(schema: str, output: Path | None) -> None:
    """Write a first contract type for a schema.

    SCHEMA is a JSON Schema file, a pydantic model as module:Class, or a file of tools as OpenAI,
    Anthropic or MCP list them. The type only validates, and has its repairs in comments.
    """
    from ...streams.loader.starter import write_starter

    written = write_starter(schema, output)
    click.echo(f"Wrote {plain(str(written))}. It only validates; edit it to allow repairs.")


@click.command(
    "check",
    cls=Command,
    epilog="""\b
Examples:
  micropatch check order.yaml
  micropatch check types/
  micropatch check analysis
  micropatch check app:gate
""",
)
@click.argument("types", nargs=-1, required=True, metavar="TYPE...")
def check_command(types: tuple[str, ...]) -> None:
    """Check contract types, and show which tier may change which field.

    A TYPE is a YAML file, a folder of them, a bundled name, or module:name for a gate or tool set
    defined in Python. A wrong one gives exit status 2.
    """
    from ...streams.loader import load_types
    from ..authority_table import describe

    click.echo("\n\n".join(map(describe, load_types(types).values())))
