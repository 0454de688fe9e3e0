"""Errors, split by whose fault they are. A bad contract is never one: it is a failed outcome."""


class MicropatchError(Exception):
    """Something that the caller must put right. The message says what, where and how."""


class ContractTypeError(MicropatchError):
    """A contract type, or a file that it names, is wrong."""


class FormatError(MicropatchError):
    """A stored record is damaged, or is not one of ours."""


class VersionError(FormatError):
    """A stored record has a format version that this release does not know."""


class ModelUnavailable(MicropatchError):
    """A provider gave no answer. It says nothing about the contract."""


class RequestRefused(ModelUnavailable):
    """The provider is up, but will not take this one request."""


class NoAnswer(ModelUnavailable):
    """The call's time ran out."""


class Postponed(ModelUnavailable):
    """The provider may be asked again in `seconds`, which is past the call's time limit."""

    def __init__(self, message: str, seconds: float = 0) -> None:
        super().__init__(message)
        self.seconds = seconds
