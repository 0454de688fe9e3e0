"""Seeded graphs with fictional labels, their source, and six defects with their truth."""

import copy
import random
from dataclasses import dataclass

from micropatch.schemas.bundled.graph.rules import ENDS

DEFECTS = (
    "relation_swap",
    "entity_drop",
    "entity_paraphrase",
    "type_violation",
    "dangling_ref",
    "duplicate",
)
EDGES_PER_ENTITY = 1.83

_SYLLABLES = ("ba", "dor", "el", "fen", "ga", "hul", "is", "jo", "ka", "lor", "mi", "nev", "ol")
_SYLLABLES += ("pra", "ru", "sel", "tam", "ul", "vi", "wen")
_TITLES = ("The Road to {}", "Winter in {}", "Night over {}", "The Bells of {}", "Leaving {}")
# Half of the wordings share no word with their predicate.
_WORDINGS = {
    "starred_in": ("{s} starred in {o}.", "{s} played the leading role in {o}."),
    "directed": ("{o} was directed by {s}.", "{s} was behind the camera on {o}, leading its crew."),
    "wrote": ("{s} wrote {o}.", "The screenplay of {o} is by {s}."),
    "spouse_of": ("{s} is the spouse of {o}.", "{s} married {o} in a quiet ceremony."),
    "sibling_of": ("{s} is a sibling of {o}.", "{s} and {o} have the same parents."),
    "sequel_of": ("{s} is the sequel to {o}.", "{s} continues the story where {o} ended."),
    "remake_of": ("{s} is a remake of {o}.", "{s} tells the story of {o} again with a new cast."),
}


@dataclass(frozen=True)
class Defect:
    """`item` is the id of the entity or edge; `field` is None where the whole item is at fault."""

    kind: str
    section: str
    item: str
    field: str | None = None


@dataclass(frozen=True)
class GraphCase:
    truth: dict
    broken: dict
    defects: tuple[Defect, ...]
    source: dict


def make_case(size, seed, kinds=None):
    """Without `kinds`, eight defects: one of each kind, and two more at random."""
    rng = random.Random(f"{size}/{seed}")
    truth = _graph(rng, size)
    source = _source(rng, truth)
    broken, untouched = copy.deepcopy(truth), list(truth["entities"])
    rng.shuffle(untouched)
    sound_edges = rng.sample(broken["edges"], len(broken["edges"]))
    kinds = kinds or (*DEFECTS, *rng.choices(DEFECTS, k=2))
    defects = [
        _inject(rng, kind, broken, untouched.pop(), sound_edges.pop(), f"{10 * size + number}")
        for number, kind in enumerate(kinds)
    ]
    return GraphCase(truth, broken, tuple(defects), source)


def _word(rng):
    return "".join(rng.choices(_SYLLABLES, k=rng.choice((2, 3)))).capitalize()


def _graph(rng, size):
    entities, labels = {}, set()
    while len(entities) < size:
        film = len(entities) % 5 < 2
        label = rng.choice(_TITLES).format(_word(rng)) if film else f"{_word(rng)} {_word(rng)}"
        if label not in labels:
            labels.add(label)
            entities[f"Q{len(entities) + 1}"] = {
                "label": label,
                "type": "Film" if film else "Person",
            }

    ids, edges, pairs = list(entities), [], set()
    waiting = ids[::-1]  # each entity gets one edge first, so that none stands alone
    while len(edges) < round(size * EDGES_PER_ENTITY):
        ends = [waiting[-1] if waiting else rng.choice(ids), rng.choice(ids)]
        rng.shuffle(ends)
        types = tuple(entities[end]["type"] for end in ends)
        fitting = [predicate for predicate, wanted in ENDS.items() if wanted == types]
        if fitting and ends[0] != ends[1] and frozenset(ends) not in pairs:
            pairs.add(frozenset(ends))
            del waiting[-1:]
            edge = {"subject": ends[0], "predicate": rng.choice(fitting), "object": ends[1]}
            edges.append({"id": f"E{len(edges) + 1}", **edge})
    return {"entities": entities, "edges": edges}


def _source(rng, truth):
    """A catalogue of the entities, and one sentence for each edge. It holds no edge as data."""
    label = {key: entity["label"] for key, entity in truth["entities"].items()}
    passages = [
        rng.choice(_WORDINGS[e["predicate"]]).format(s=label[e["subject"]], o=label[e["object"]])
        for e in truth["edges"]
    ]
    rng.shuffle(passages)
    return {"entities": copy.deepcopy(truth["entities"]), "complete": True, "passages": passages}


def _inject(rng, kind, graph, key, edge, fresh):
    """One defect, on the entity `key` or on `edge`. `fresh` is a number that no id has."""
    entities = graph["entities"]
    match kind:
        case "relation_swap":
            others = [p for p, ends in ENDS.items() if ends != ENDS[edge["predicate"]]]
            edge["predicate"] = rng.choice(others)
            return Defect(kind, "edges", edge["id"], "predicate")
        case "entity_drop":
            del entities[key]
            return Defect(kind, "entities", key)
        case "entity_paraphrase":
            first, rest = entities[key]["label"].split(" ", 1)
            is_film = entities[key]["type"] == "Film"
            entities[key]["label"] = f"{first} {rest} (film)" if is_film else f"{first[0]}. {rest}"
            return Defect(kind, "entities", key, "label")
        case "type_violation":
            entities[key]["type"] = "Film" if entities[key]["type"] == "Person" else "Person"
            return Defect(kind, "entities", key, "type")
        case "dangling_ref":
            predicate = rng.choice([p for p in ENDS if ENDS[p][0] == entities[key]["type"]])
            loose = {"subject": key, "predicate": predicate, "object": f"Q{fresh}"}
            graph["edges"].insert(rng.randrange(len(graph["edges"])), {"id": f"E{fresh}", **loose})
            return Defect(kind, "edges", f"E{fresh}")
        case "duplicate":
            entities[f"Q{fresh}"] = dict(entities[key])
            return Defect(kind, "entities", f"Q{fresh}")
    raise ValueError(f"expected one of {', '.join(DEFECTS)}, got {kind}")
