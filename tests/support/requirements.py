"""What pyproject.toml requires. Run as a module, it prints the lowest versions that it allows."""

import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"
REQUIREMENTS = tomllib.loads(PYPROJECT.read_text())["project"]["dependencies"]

if __name__ == "__main__":
    print(*(each.replace(">=", "==") for each in REQUIREMENTS), sep="\n")
