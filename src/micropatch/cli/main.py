"""The `micropatch` command. Exit status: 0 all accepted, 1 some failed closed, 2 a wrong call."""

import gc
import importlib
import pkgutil
from typing import Any

import click

from ..schemas.errors import MicropatchError
from . import commands
from .terminal import plain


class WrongCall(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    """Finds each command in `commands/`, and loads only the one that is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader, such as `head`, has had enough
        except (MicropatchError, OSError) as error:
            raise WrongCall("\n".join(map(plain, str(error).split("\n")))) from error


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="""\b
Examples:
  micropatch demo
  micropatch repair --type order.yaml reply.txt
  micropatch worker --type order.yaml --broker localhost:9092
""",
)
@click.version_option(package_name="micropatch")
def main() -> None:
    """Validate JSON that a model wrote, make the cheapest authorized repair, or fail closed."""
    # Records are thousands of objects, and hardly any are in cycles. Left as it is, the collector
    # walks them many times over.
    gc.set_threshold(50_000)
