"""The word lists in `word_lists.toml`, which is part of the package."""

import tomllib
from importlib.resources import files
from typing import Any

WORDS: dict[str, Any] = tomllib.loads((files(__package__) / "word_lists.toml").read_text("utf-8"))
