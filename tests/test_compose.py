"""What `docker compose config` does not check. The file itself is never started here."""

import re
from pathlib import Path

from ruamel.yaml import YAML

TEXT = (Path(__file__).parents[1] / "docker-compose.yml").read_text()
SERVICES = YAML(typ="safe").load(TEXT)["services"]


def test_every_service_comes_back_after_a_crash():
    assert {service.get("restart") for service in SERVICES.values()} == {"unless-stopped"}


def test_the_suggested_model_server_is_outside_the_container():
    (host,) = re.findall(r"OPENAI_BASE_URL=http://([^:/]+)", TEXT)
    assert f"{host}:host-gateway" in SERVICES["worker"]["extra_hosts"]
