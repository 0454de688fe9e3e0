"""The schemas that an adapter found, saved beside its outcomes, since `verify` needs them."""

import json
import secrets
from collections.abc import Mapping
from pathlib import Path

from ...schemas.errors import ContractTypeError
from ...schemas.json.values import Json
from ..loader.definitions import VERSION, read_definitions
from ..loader.files import inside, read_data


class SeenTools:
    """The file is a list of tools like any other, so a tool set's `tools` may name it."""

    def __init__(self, outcomes: Path) -> None:
        self.path = outcomes.with_name(f"{outcomes.stem}.tools.json")

    def read(self) -> dict[str, Json]:
        with inside(self.path):
            return read_definitions(read_data(self.path))

    def add(self, schemas: Mapping[str, Json]) -> None:
        try:
            known = self.read()
        except ContractTypeError:
            if self.path.exists():
                raise
            known = {}
        if all(known.get(name) == schema for name, schema in schemas.items()):
            return
        tools = [{"name": n, "inputSchema": s} for n, s in {**known, **schemas}.items()]
        draft = self.path.with_name(f".{self.path.name}.{secrets.token_hex(4)}")
        draft.write_text(json.dumps({"version": VERSION, "tools": tools}, indent=2), "utf-8")
        draft.replace(self.path)
