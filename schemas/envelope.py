"""What stood around a model's text in its record, so that the record can be put together again."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import StringConstraints

from .json.values import Json, dumps


@dataclass(frozen=True, slots=True)
class Envelope:
    """A record is its `framing`, in hex, and then an event: `before`, the contract, and `after`.

    In the form `text` the contract stands there as a JSON string, and `spelling` is that string
    where its producer escaped it otherwise than we would. In the form `value` it stands as it is.
    `unread` says that no contract was found, so the submission holds the whole record.
    """

    form: Literal["text", "value", "unread"]
    framing: Annotated[str, StringConstraints(pattern="^([0-9a-f]{2})*$")] = ""
    before: bytes = b""
    after: bytes = b""
    spelling: bytes = b""

    def event(self, text: bytes, *, changed: bool) -> bytes:
        if self.form == "text":
            text = dumps(text) if changed or not self.spelling else self.spelling
        return b"".join((self.before, text, self.after))

    def to_dict(self) -> dict[str, Json]:
        return {name: value for name in self.__slots__ if (value := getattr(self, name))}


UNREAD = Envelope("unread")
