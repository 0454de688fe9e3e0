"""What a person sent from a group's page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...schemas.errors import MicropatchError
from ...schemas.issue import Issue
from ...schemas.json.pointer import label
from ...schemas.json.values import Json, parse_exact
from ..answering import read_value

Fields = Mapping[str, Sequence[str]]


@dataclass(frozen=True, slots=True)
class Form:
    """`members` are the ticked fingerprints. `typed` and `picked` are by the name of what is asked.

    `button` is empty where Enter was pressed in a field.
    """

    members: frozenset[str]
    typed: Mapping[str, str]
    picked: Mapping[str, Json]
    note: str
    person: str
    button: str

    @classmethod
    def read(cls, fields: Fields) -> "Form":
        def one(name: str) -> str:
            return "".join(fields.get(name, ())[:1])

        try:
            # As JSON, since a browser rewrites the line breaks in any other text.
            names = [parse_exact(name.encode()) for name in fields.get("name", ())]
            pairs = zip(names, fields.get("typed", ()), strict=True)
            typed = {name: text.strip() for name, text in pairs if text.strip()}
            picked = dict([parse_exact(each.encode()) for each in fields.get("pick", ())])
            "".join([*typed, *picked])
        except (ValueError, TypeError):
            raise MicropatchError("this is not the form that the page had; reload it") from None
        members = frozenset(fields.get("member", ()))
        return cls(members, typed, picked, one("note").strip(), one("by").strip(), one("do"))

    def dismisses(self) -> bool:
        """Otherwise it answers. Raises MicropatchError unless it is clear which is meant."""
        if not self.members:
            raise MicropatchError("no record is ticked")
        if not (self.person and self.person.isprintable()):
            raise MicropatchError("give your name, which is recorded with your decision")
        if self.button == "dismiss":
            return True
        if self.picked or (self.typed and (self.button or not self.note)):
            return False
        if self.button:
            raise MicropatchError("type a value to send")
        if self.typed or not self.note:
            raise MicropatchError("press the button for what you want to do")
        return True

    def values(self, asked: Mapping[str, Issue]) -> dict[str, Json]:
        for name in (*self.typed, *self.picked):
            if name not in asked:
                raise MicropatchError(f"not every ticked record asks for {label(name)}")
            if name in self.typed and name in self.picked:
                raise MicropatchError("you both typed a value and chose one; give only one")
        typed = {name: read_value(text, name, asked[name]) for name, text in self.typed.items()}
        return {**typed, **self.picked}
