"""The report for people: tables on a terminal, or one self-contained page."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ...cli.terminal import plain
from ...schemas.json.values import Json
from .sections import headline, sections


def print_tables(figures: Json) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = 160
    console.print(Text(headline(figures), style="bold"))
    for section in sections(figures):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for index, column in enumerate(section.columns):
            is_name = index < section.names
            table.add_column(column, justify="left" if is_name else "right", overflow="fold")
        for row in section.rows:
            table.add_row(*(Text(plain(cell)) for cell in row))  # Text, or rich would read markup
        console.print(Text(f"\n{section.title}", style="bold"), table)
        if section.note:
            console.print(Text(section.note, style="dim"))


def page(figures: Json) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["plain"] = plain
    template = files(__package__).joinpath("page.html").read_text("utf-8")
    return environment.from_string(template).render(
        headline=headline(figures), sections=sections(figures)
    )
