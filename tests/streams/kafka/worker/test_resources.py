"""The defaults follow a container's limits. The files are those that Docker gives a container."""

import pytest

from micropatch.streams.kafka.worker import process


@pytest.mark.parametrize(
    ("files", "given", "megabytes"),
    [
        ({}, None, (2048, 32_000)),
        ({"memory.max": "max\n"}, None, (2048, 32_000)),
        ({"memory.max": "900000000\n"}, None, (300, 450)),
        ({"memory.max": "900000000\n"}, 500, (500, 750)),
        ({"memory/memory.limit_in_bytes": "9223372036854771712\n"}, None, (2048, 32_000)),
        ({"memory/memory.limit_in_bytes": "600000000\n"}, None, (200, 300)),
    ],
)
def test_on_a_large_machine(tmp_path, monkeypatch, files, given, megabytes):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    memory = process.psutil.virtual_memory()._replace(total=64 * 10**9)
    monkeypatch.setattr(process, "CGROUP", tmp_path)
    monkeypatch.setattr(process.psutil, "virtual_memory", lambda: memory)
    assert process.memory_limits(given) == megabytes
