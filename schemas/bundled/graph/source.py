"""What a graph was extracted from, as the producer gives it in the context's `source`."""

import re
from collections.abc import Iterator
from functools import cached_property

from ...json.values import Context, Json, show

_FORM = {
    "entities": (dict, "an object of {label, type} records by id"),
    "passages": (list, "a list of texts"),
    "complete": (bool, "true or false"),
}


class Source:
    """`records` are the entities of a catalogue, and `passages` are the texts that state the edges.

    `complete` is the producer's promise that the catalogue has every entity that the graph may
    hold.
    """

    def __init__(self, context: Context) -> None:
        given = context.get("source", {})
        if not isinstance(given, dict) or not given.keys() <= _FORM.keys():
            raise ValueError(f"expected the context's `source` to hold only {', '.join(_FORM)}")
        for key, (form, wanted) in _FORM.items():
            if key in given and not isinstance(given[key], form):
                raise ValueError(f"expected source.{key} to be {wanted}, got {show(given[key])}")
        self.records: dict[str, Json] = given.get("entities", {})
        self.passages: list[str] = given.get("passages", [])
        self.complete: bool = given.get("complete", False) and "entities" in given
        for key, record in self.records.items():
            if not (isinstance(record, dict) and isinstance(record.get("label"), str)):
                raise ValueError(f"expected source.entities.{key:.64} to have a `label`")


class Mentions:
    """Finds the passages that name given entities by their labels."""

    def __init__(self, source: Source, entities: dict[str, Json]) -> None:
        if not all(isinstance(passage, str) for passage in source.passages):
            raise ValueError("expected source.passages to be a list of texts")
        self._passages = source.passages
        self._entities = entities | source.records

    @cached_property
    def _longest_first(self) -> list[str]:
        return sorted({each["label"] for each in self._entities.values()}, key=len, reverse=True)

    def label(self, entity: str) -> str:
        label: str = self._entities[entity]["label"]
        return label

    def knows(self, entity: str) -> bool:
        return entity in self._entities

    def naming(self, *entities: str) -> Iterator[tuple[str, set[str]]]:
        """Each passage that names all these entities, with every label that it names."""
        labels = set(map(self.label, entities))
        passages = self._passages
        for label in labels:
            passages = [passage for passage in passages if label in passage]
        for passage in passages:
            if labels <= (named := self._named_in(passage)):
                yield passage, named

    def _named_in(self, passage: str) -> set[str]:
        """The labels in a passage, as whole words. "Low Tide II" does not count as "Low Tide"."""
        named = set()
        for label in self._longest_first:
            if label and label in passage:
                passage, count = re.subn(rf"(?<!\w){re.escape(label)}(?!\w)", "\0", passage)
                if count:
                    named.add(label)
        return named
