"""`micropatch init`: a first contract type for a schema or a model."""

from pathlib import Path

import click

from ...display import plain
from ..options import Command, option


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
def command(schema: str, output: Path | None) -> None:
    """Write a contract type that only validates, with its repairs in comments.

    SCHEMA is a JSON Schema file, a pydantic model as module:Class, or a file of tools as OpenAI,
    Anthropic or MCP list them.
    """
    from ...streams.loader.starter import write_starter

    written = write_starter(schema, output)
    click.echo(f"Wrote {plain(str(written))}. It only validates; edit it to allow repairs.")
