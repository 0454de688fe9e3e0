"""What pyproject.toml requires. Run as a module, it prints the lowest versions that it allows."""

import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"
PROJECT = tomllib.loads(PYPROJECT.read_text())["project"]
REQUIREMENTS = PROJECT["dependencies"]
ADAPTERS = {
    name: PROJECT["optional-dependencies"][name.replace("_", "-")]
    for name in ("fastmcp", "langchain", "pydantic_ai")
}
"""What each adapter's extra adds. The adapter's module and its framework's have the same name."""

if __name__ == "__main__":
    print(*(each.replace(">=", "==") for each in REQUIREMENTS), sep="\n")
