"""Making files readable by their owner only, since contracts and requests may be confidential."""

import contextlib
import os
import stat
from os import PathLike
from typing import IO

_OWNER_ONLY = 0o600


def open_owner_only(path: str | PathLike[str], mode: str) -> IO[bytes]:
    """Like `open` in a binary mode. A file that is new or empty gets the mode 0600."""
    file = open(path, mode, opener=lambda name, flags: os.open(name, flags, _OWNER_ONLY))  # noqa: SIM115
    restrict_if_empty(file)
    return file


def restrict_if_empty(stream: IO[bytes]) -> None:
    """Set the mode 0600 on an open file that is empty, such as one a shell just made for `>`.

    A file that already holds something keeps the mode that its owner chose.
    """
    # The stream may not be a file, another user may own it, or this may be Windows.
    with contextlib.suppress(OSError, AttributeError):
        status = os.fstat(stream.fileno())
        if stat.S_ISREG(status.st_mode) and not status.st_size:
            os.fchmod(stream.fileno(), _OWNER_ONLY)
