"""`micropatch demo`: the bundled contracts, with no broker and no key."""

from pathlib import Path
from typing import Any

import click

from ... import demo
from ...demo.contracts import primary_replies, samples, wrong_refund
from ...display import describe
from ...router.flow import Flow
from ...streams.models import open_model
from ...streams.models.scripted import ScriptedModel
from ...streams.runner import run_in_order
from ..options import Command, build_flow, json_option, model_options
from ..output import print_json

RECORDING = Path(demo.__file__).with_name("small-model.jsonl")
READING = RECORDING.with_name("second-model.jsonl")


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
def command(as_json: bool, **models: Any) -> None:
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
