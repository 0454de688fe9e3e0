"""The `micropatch` command. Exit status: 0 all accepted, 1 some failed closed, 2 a usage error."""

import gc
import importlib
from typing import Any

import click

from ..display import plain
from ..schemas.errors import MicropatchError

# The headings of `--help`. Under each are its commands, and their modules in `commands/`.
COMMANDS = {
    "Get started": {"demo": "get_started", "init": "get_started", "check": "get_started"},
    "Repair files": {"repair": "files", "apply": "files", "verify": "files"},
    "Run on Kafka": {"worker": "kafka", "publish": "kafka", "tail": "tail"},
    "Review": {
        "inbox": "inbox",
        "answer": "decide",
        "dismiss": "decide",
        "redrive": "decide",
        "audit": "audit",
    },
    "Measure": {"report": "report", "eval": "eval"},
    "Change a policy": {"suggest": "policy", "diff": "policy"},
}
_MODULES = {name: module for group in COMMANDS.values() for name, module in group.items()}


class WrongCall(click.ClickException):
    exit_code = 2


def _load(name: str) -> click.Command:
    module = importlib.import_module(f".commands.{_MODULES[name]}", __package__)
    commands = (each for each in vars(module).values() if isinstance(each, click.Command))
    return next(command for command in commands if command.name == name)


class Commands(click.Group):
    """Imports a command only when it is called, and lists the commands under headings."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in _MODULES else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for heading, names in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(name.ljust(width), _load(name).get_short_help_str(80)) for name in names]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits quietly when a reader such as `head` closes the pipe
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
    # Parsing a contract allocates thousands of objects with hardly any reference cycles, so the
    # garbage collector's default threshold of 700 would make it run far too often.
    gc.set_threshold(50_000)
