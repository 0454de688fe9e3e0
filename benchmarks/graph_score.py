"""Scores a graph against the truth, so that an issue that merely went away is never a fix."""

from collections import Counter


def _items(graph, section):
    """A section's items by id, however little of its shape a model has left."""
    found = graph.get(section) if isinstance(graph, dict) else None
    if section == "entities":
        return found if isinstance(found, dict) else {}
    items, seen = {}, Counter()
    for edge in found if isinstance(found, list) else ():
        name = str(edge.get("id")) if isinstance(edge, dict) else ""
        items[f"{name}#{seen[name]}" if seen[name] else name] = edge
        seen[name] += 1
    return items


def _field(item, name):
    return item.get(name) if name and isinstance(item, dict) else item


def is_fixed(defect, graph, truth):
    """Whether the defect's own place is as in the truth. An added item must be gone."""
    found, true = (_items(each, defect.section) for each in (graph, truth))
    if not found:  # a section that is gone whole has lost its added item too
        return False
    return _field(found.get(defect.item), defect.field) == _field(
        true.get(defect.item), defect.field
    )


def drift(graph, case):
    """How many fields or whole items that had no defect now differ, plus one for a new order."""
    faulty = {(defect.section, defect.item, defect.field) for defect in case.defects}
    count = 0
    for section in ("entities", "edges"):
        found, true = _items(graph, section), _items(case.truth, section)
        for name in found.keys() | true.keys():
            ours, theirs = found.get(name), true.get(name)
            if (section, name, None) in faulty or ours == theirs:
                continue
            if isinstance(ours, dict) and isinstance(theirs, dict):
                fields = (f for f in ours.keys() | theirs.keys() if ours.get(f) != theirs.get(f))
                count += sum((section, name, field) not in faulty for field in fields)
            else:
                count += 1
    found, true = _items(graph, "edges"), _items(case.truth, "edges")
    return count + ([name for name in found if name in true] != [n for n in true if n in found])


def verdict(accepted, graph, case):
    """`unseen` is a wrong accept too: each change is right, but a defect is still there."""
    if not accepted:
        return "failed"
    if graph == case.truth:
        return "right"
    left = [defect for defect in case.defects if not is_fixed(defect, graph, case.truth)]
    untouched = all(is_fixed(defect, graph, case.broken) for defect in left)
    return "unseen" if left and untouched and not drift(graph, case) else "wrong"
