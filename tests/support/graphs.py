"""A small graph with its source, and ways to break it."""

import copy
import json

from micropatch import Gate

LABELS = {
    "P1": "Ada Venn",
    "P2": "Bo Karsh",
    "P3": "Cy Lome",
    "F1": "Low Tide",
    "F2": "Low Tide II",
    "F3": "Salt Road",
}
STATED = [
    ("P1", "starred_in", "F1", "Ada Venn starred in Low Tide."),
    ("P2", "directed", "F1", "Bo Karsh directed Low Tide."),
    ("P3", "wrote", "F1", "Cy Lome wrote Low Tide."),
    ("P1", "spouse_of", "P2", "Ada Venn married Bo Karsh."),
    ("F2", "sequel_of", "F1", "Low Tide II is the sequel to Low Tide."),
    ("P1", "wrote", "F2", "Ada Venn wrote Low Tide II."),
    ("P2", "wrote", "F3", "Bo Karsh wrote Salt Road."),  # the only edge of F3
]
TRUTH = {
    "entities": {
        key: {"label": label, "type": "Film" if key[0] == "F" else "Person"}
        for key, label in LABELS.items()
    },
    "edges": [
        {"id": f"E{number}", "subject": subject, "predicate": predicate, "object": target}
        for number, (subject, predicate, target, _) in enumerate(STATED)
    ],
}
PASSAGES = {"passages": [passage for *_, passage in STATED]}
SOURCE = {"entities": TRUTH["entities"], "complete": True, **PASSAGES}
GONE = object()


def graph(changes=None):
    """The truth with a value set, added to a list, or GONE at each pointer."""
    changed = copy.deepcopy(TRUTH)
    for path, value in (changes or {}).items():
        *keys, last = (int(key) if key.isdigit() else key for key in path.split("/")[1:])
        holder = changed
        for key in keys:
            holder = holder[key]
        if value is GONE:
            del holder[last]
        elif isinstance(holder, list):
            holder.insert(last, value)
        else:
            holder[last] = value
    return changed


def repair(changes, source=None, *, type="graph", **settings):
    context = {"source": source} if source else {}
    return Gate.load(type, **settings).repair(json.dumps(graph(changes)), context=context)
