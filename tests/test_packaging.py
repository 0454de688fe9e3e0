"""Each way to install gives a working command, outside the checkout and beside a `schemas.py`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[1]


def call(*words, **settings):
    done = subprocess.run(words, capture_output=True, text=True, check=False, **settings)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The work tree as a repository of its own, and the sdist and the wheel built from that."""
    repository = tmp_path_factory.mktemp("source") / "micropatch"
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "dist", "tests")
    shutil.copytree(ROOT, repository, symlinks=True, ignore=unwanted)
    git = ("git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.org")
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
        call(*git, *words)
    call(sys.executable, "-m", "build", repository)
    return {
        "wheel": next(repository.glob("dist/*.whl")),
        "sdist": next(repository.glob("dist/*.tar.gz")),
        "git": f"git+{repository.as_uri()}",
    }


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_an_install_runs_the_demo_and_a_users_own_type(sources, source, tmp_path):
    site, home = tmp_path / "site", tmp_path / "home"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, sources[source])
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"bin", "micropatch"}
    home.mkdir()
    (home / "schemas.py").write_text("import pydantic\nclass M(pydantic.BaseModel):\n    n: int\n")
    (home / "m.yaml").write_text("name: m\nmodel: schemas:M\nrepair: {casts: [/n]}\n")
    where = {"cwd": home, "env": os.environ | {"PYTHONPATH": str(site)}}
    command = site / "bin" / "micropatch"

    loaded = call(sys.executable, "-c", "import micropatch; print(micropatch.__file__)", **where)
    assert loaded.startswith(str(site))
    assert "accepted after a micro_patch repair" in call(command, "demo", **where)
    outcome = call(command, "repair", "--type", "m.yaml", "-", input='{"n": "1"}', **where)
    assert json.loads(outcome)["contract"] == {"n": 1}
    assert "<h1>" in call(command, "report", "-", "--html", input=outcome, **where)
