"""`micropatch check`: who may change what."""

import click

from ..options import Command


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
def command(types: tuple[str, ...]) -> None:
    """Check contract types, and show which tier may change which field.

    A TYPE is a YAML file, a folder of them, a bundled name, or module:name for a gate or tool set
    defined in Python. A wrong one gives exit status 2.
    """
    from ...streams.loader import load_types
    from ..authority_table import describe

    click.echo("\n\n".join(map(describe, load_types(types).values())))
