"""`micropatch check`: who may change what."""

import click


@click.command(
    "check",
    epilog="""\b
Examples:
  micropatch check order.yaml
  micropatch check types/
  micropatch check analysis
""",
)
@click.argument("types", nargs=-1, required=True, metavar="TYPE...")
def command(types: tuple[str, ...]) -> None:
    """Check contract types, and show which tier may change which field.

    A TYPE is a YAML file, a folder of them, or a bundled name. A wrong one gives exit status 2.
    """
    from ...loader import load_types
    from ..authority_table import describe

    click.echo("\n\n".join(describe(contract_type) for contract_type in load_types(types).values()))
