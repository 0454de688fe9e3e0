"""The rules for a graph. Edges to missing entities are found by the type's `references`."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from ...issue import Issue
from ...json.values import Context, Json, show

ENDS = {
    "starred_in": ("Person", "Film"),
    "directed": ("Person", "Film"),
    "wrote": ("Person", "Film"),
    "spouse_of": ("Person", "Person"),
    "sibling_of": ("Person", "Person"),
    "sequel_of": ("Film", "Film"),
    "remake_of": ("Film", "Film"),
}


def entities_match_the_source(graph: Json, context: Context) -> Iterator[Issue]:
    records = Source(context).records
    for key, entity in graph["entities"].items():
        if (record := records.get(key, entity)) == entity:
            continue
        for field, value in entity.items():
            if record.get(field, value) != value:
                message = f"the {field} is not the one in the source's record"
                yield Issue("differs_from_source", f"/entities/{key}/{field}", message)


def entities_are_distinct(graph: Json, context: Context) -> Iterator[Issue]:
    """Report duplicate or unknown entities. Two may share a label only if the source lists both."""
    source = Source(context)
    alike: dict[tuple[str, str], list[str]] = {}
    for key, entity in graph["entities"].items():
        alike.setdefault((entity["label"], entity["type"]), []).append(key)
    used = {edge[end] for edge in graph["edges"] for end in ("subject", "object")}
    for (label, _), keys in alike.items():
        if len(keys) == 1 and (keys[0] in source.records or not source.complete):
            continue
        real = [key for key in keys if key in used or key in source.records]
        for key in keys:
            path = f"/entities/{key}"
            if real and key not in real:
                yield Issue("duplicate_entity", path, f"a copy of {real[0]} that no edge uses")
            elif key in source.records or (real == [key] and not source.complete):
                continue
            elif len(keys) > 1:
                question = f"Are {' and '.join(keys[:5])} the same {show(label)}?"
                message = "another entity has the same label and type"
                yield Issue("ambiguous_entity", path, message, kind="identity", question=question)
            else:
                question = f"Which of the source's entities is {show(label)}?"
                message = "the source has no such entity"
                yield Issue("unknown_entity", path, message, kind="identity", question=question)


def edges_are_distinct(graph: Json) -> Iterator[Issue]:
    first: dict[object, int] = {}
    for index, edge in enumerate(graph["edges"]):
        twin = min(
            first.setdefault(edge["id"], index),
            first.setdefault((edge["subject"], edge["predicate"], edge["object"]), index),
        )
        if twin != index:
            yield Issue(
                "duplicate_edge",
                f"/edges/{index}",
                f"it has the id, or the ends and the predicate, of /edges/{twin}",
                kind="identity",
                question=f"Is this the same edge as /edges/{twin}?",
            )


def edges_fit_their_ends(graph: Json, context: Context) -> Iterator[Issue]:
    """Report each edge whose ends have the wrong types, such as a Film that `directed` a Person.

    The real fault may be the predicate or the type of either end, so all three are suspects.
    """
    entities, mentions = graph["entities"], None
    for index, edge in enumerate(graph["edges"]):
        subject, target = edge["subject"], edge["object"]
        if subject not in entities or target not in entities:
            continue
        found = entities[subject]["type"], entities[target]["type"]
        if found == ENDS[edge["predicate"]]:
            continue
        mentions = mentions or Mentions(Source(context), entities)
        passages = " ".join(passage for passage, _ in mentions.naming(subject, target))
        path = f"/edges/{index}/predicate"
        suspects: tuple[str, ...]
        suspects = (path, f"/entities/{subject}/type", f"/entities/{target}/type")
        if found not in ENDS.values():  # no predicate fits, so the edge may join the wrong things
            suspects += (f"/edges/{index}/subject", f"/edges/{index}/object")
        yield Issue(
            "type_violation",
            path,
            f"{edge['predicate']} cannot lead from a {found[0]} to a {found[1]}",
            suspects=suspects,
            evidence={"passage": passages} if passages else {},
            question="Which relation does the passage state?" if passages else None,
        )


def loose_edges_have_support(graph: Json, context: Context) -> Iterator[Issue]:
    """Report an edge to a missing entity as made up, unless the entity's id may just be mistyped.

    The edge counts as made up only if other edges already cover everything that the source says
    about the entity at its known end.
    """
    entities, edges = graph["entities"], graph["edges"]
    loose = [
        (index, edge)
        for index, edge in enumerate(edges)
        if edge["subject"] not in entities or edge["object"] not in entities
    ]
    if not loose or not ((source := Source(context)).complete and source.passages):
        return
    mentions = Mentions(source, entities)
    for index, edge in loose:
        known = [end for end in (edge["subject"], edge["object"]) if mentions.knows(end)]
        if len(known) == 1 and _accounted_for(known[0], edges, mentions):
            message = "one end is not in the source, and no passage is left for the edge to state"
            yield Issue("unsupported_edge", f"/edges/{index}", message)


def _accounted_for(entity: str, edges: list[Json], mentions: "Mentions") -> bool:
    """Whether the entity already has an edge to each entity that a passage names along with it."""
    linked: Counter[str | None] = Counter(
        mentions.label(other)
        for edge in edges
        for one, other in ((edge["subject"], edge["object"]), (edge["object"], edge["subject"]))
        if one == entity and mentions.knows(other)
    )
    # A passage that names no other entity may still refer to one, as in "her next film". Count it
    # under None, which no edge matches.
    stated: Counter[str | None] = Counter(
        other
        for _, named in mentions.naming(entity)
        for other in named - {mentions.label(entity)} or [None]
    )
    return bool(stated) and stated <= linked


# The context's `source`: the records and passages that the graph was extracted from

_FORM = {
    "entities": (dict, "an object of {label, type} records by id"),
    "passages": (list, "a list of texts"),
    "complete": (bool, "true or false"),
}


class Source:
    """The material that a graph was extracted from.

    `records` are the entities of a catalogue, and `passages` are the texts that state the edges.
    `complete` is the producer's promise that the catalogue lists every entity allowed in the graph.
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
