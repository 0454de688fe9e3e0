"""The rules for a graph. Edges to missing entities are found by the type's `references`."""

from collections import Counter
from collections.abc import Iterator

from ...issue import Issue
from ...json.values import Context, Json, show
from .source import Mentions, Source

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
    """Two entities may share a name only if the source has both."""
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
    """An edge must join the right types. Its predicate or either type may be the real fault."""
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
    """Report an edge to a missing entity as made up, unless it may be real with a mistyped end.

    It counts as made up only if other edges already cover all that the source says about its other
    end.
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


def _accounted_for(entity: str, edges: list[Json], mentions: Mentions) -> bool:
    """Whether the entity has an edge for everyone who is named with it in a passage."""
    linked: Counter[str | None] = Counter(
        mentions.label(other)
        for edge in edges
        for one, other in ((edge["subject"], edge["object"]), (edge["object"], edge["subject"]))
        if one == entity and mentions.knows(other)
    )
    # A passage that names nobody else may still mean somebody, as "her next film" does.
    stated: Counter[str | None] = Counter(
        other
        for _, named in mentions.naming(entity)
        for other in named - {mentions.label(entity)} or [None]
    )
    return bool(stated) and stated <= linked
