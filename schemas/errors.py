"""Our exceptions, split by whose fault they are.

An invalid contract does not raise an exception. It gets a failed outcome.
"""

import sysconfig
from traceback import walk_tb


class MicropatchError(Exception):
    """Something that the caller must fix. The message says what is wrong, where, and what to do."""


class ContractTypeError(MicropatchError):
    """A contract type's file, or a file that it refers to, has a mistake."""


class FormatError(MicropatchError):
    """A stored record is damaged, or was not written by micropatch."""


class VersionError(FormatError):
    """A stored record has a format version that this release does not know."""


class ModelUnavailable(MicropatchError):
    """A provider gave no answer. This does not mean that the contract is at fault."""


class RequestRefused(ModelUnavailable):
    """The provider is up, but will not take this one request."""


class NoAnswer(ModelUnavailable):
    """A call to a model timed out."""


class Postponed(ModelUnavailable):
    """The provider asked for a retry after `seconds`, which is later than the call's timeout."""

    def __init__(self, message: str, seconds: float = 0) -> None:
        super().__init__(message)
        self.seconds = seconds


class BadResult(TypeError):
    """A user's function returned the wrong type. The message quotes no data, so is safe to show."""


def describe_error(error: BaseException) -> str:
    """An exception's class and location, such as "KeyError (checks.py, line 3)".

    The exception's message is left out, since it may quote a contract or a password. The location
    is the innermost frame in the user's code. If the traceback has no such frame, it is the
    innermost frame of all.
    """
    name = type(error).__name__
    if isinstance(error, BadResult):
        return f"TypeError: {error}"
    libraries = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
    frames = list(walk_tb(error.__traceback__))
    users = [
        (frame, line)
        for frame, line in frames
        if not frame.f_code.co_filename.startswith(libraries)
        and not str(frame.f_globals.get("__name__")).startswith("micropatch.")
    ]
    if not frames:
        return name
    frame, line = (users or frames)[-1]
    file = frame.f_code.co_filename.replace("\\", "/").rpartition("/")[2]
    return f"{name} ({file}, line {line})".encode(errors="replace").decode()
