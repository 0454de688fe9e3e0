from textwrap import dedent

import pytest

from micropatch import ContractTypeError
from micropatch.streams.loader import load_type


@pytest.fixture
def save(tmp_path):
    """Writes a file under the test's folder, which already has an s.json that takes anything."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return path

    write("s.json", "{}")
    return write


@pytest.fixture
def fault(save):
    """Loads a wrong type and gives the message, less the file's name that it must start with."""

    def load(content):
        path = save("t.yaml", content)
        with pytest.raises(ContractTypeError) as caught:
            load_type(path)
        assert str(caught.value).startswith(f"{path}: ")
        return str(caught.value).removeprefix(f"{path}: ")

    return load
