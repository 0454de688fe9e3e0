"""The Makefile's commands that no other test runs can at least start."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("target", ["broker", "chaos", "bench"])
def test_the_command_starts(target):
    recipe = (ROOT / "Makefile").read_text().partition(f"\n{target}:")[2].splitlines()[1]
    command = recipe.replace("$(BIN)/python", '"$PYTHON"') + " --help"
    env = os.environ | {"PYTHON": sys.executable}
    done = subprocess.run(command, shell=True, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.stdout.startswith("usage:"), done.stderr
