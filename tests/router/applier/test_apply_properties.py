"""Whatever the patch, an accepted result keeps to its authority.

The oracle here shares no code with the applier: it compares flattened documents.
"""

import copy
import json
import random

import pytest

from support.types import gate

SCALARS = [0, 1, 1.5, True, False, None, "", "a", "b"]


def document(rng):
    lines = [
        {"sku": f"s{n}", "unit": rng.choice("ab"), "tags": ["x", "y"][: rng.randrange(3)]}
        for n in range(rng.randrange(1, 5))
    ]
    return {"id": 1, "note": "a", "meta": {"k": 1, "a/b": True}, "lines": lines}


def flat(value, path=()):
    """Every node: a container as its kind, a scalar as its JSON."""
    if not isinstance(value, dict | list):
        return {path: json.dumps(value)}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    below = (flat(item, (*path, str(key))) for key, item in items)
    return {path: type(value)} | {p: v for each in below for p, v in each.items()}


def node(value, path):
    for key in path:
        value = value[int(key) if isinstance(value, list) else key]
    return value


def pointer(path):
    return "".join("/" + key.replace("/", "~1") for key in path)


def under(patterns, path):
    return any(
        len(keys) <= len(path) and all(k in ("*", p) for k, p in zip(keys, path, strict=False))
        for keys in (pattern.split("/")[1:] for pattern in patterns)
    )


def operation(rng, before):
    paths = list(flat(before))
    path = rng.choice(paths)
    value = copy.deepcopy(node(before, rng.choice([path, rng.choice(paths)])))
    if rng.random() < 0.4:
        value = rng.choice(SCALARS)
    elif isinstance(value, list) and value:
        rng.choice([value.pop, value.reverse, lambda: value.append(value[0])])()
    elif isinstance(value, dict):
        rng.choice([value.popitem, lambda: value.update(unit="c")])()
    return {
        "op": rng.choice(["add", "remove", "replace", "replace", "move", "copy", "test"]),
        "path": pointer(path) + rng.choice(["", "", "", "/-", "/new"]),
        "from": pointer(rng.choice(paths)),
        "value": value,
    }


@pytest.mark.parametrize(
    ("allow", "locked", "remove"),
    [
        (["/lines/*/unit", "/note"], [], []),
        (["/lines", "/meta"], ["/lines/*/sku"], []),
        (["/lines"], ["/lines/1"], ["/lines/*"]),
        ([""], ["/id", "/meta/k"], ["/lines/*/tags"]),
        ([""], [], []),
    ],
)
def test_an_accepted_result_keeps_to_its_authority(tmp_path, allow, locked, remove):
    policy = {"micro_patch": {"allow": allow, "remove": remove, "max_operations": 3}}
    applier = gate(tmp_path, {}, locked=locked, repair=policy)
    rng = random.Random(20260809)
    changed = refused = 0
    for _ in range(2500):
        before = document(rng)
        patch = [operation(rng, before) for _ in range(rng.choice([1, 1, 2, 3]))]
        outcome = applier.apply(json.dumps(before), patch)
        if not outcome.accepted:
            assert outcome.contract is None
            refused += 1
            continue
        after = outcome.contract
        old, new = flat(before), flat(after)
        differing = [path for path in old | new if old.get(path) != new.get(path)]
        changed += bool(differing)
        assert all(under(allow, path) for path in differing), patch
        assert not any(under(locked, path) for path in differing), patch
        if not under(remove, ("lines", "0")):
            assert len(after["lines"]) >= len(before["lines"]), patch
            assert [key for key in after if key in before] == list(before), patch
            assert set(before["meta"]) <= set(after["meta"]), patch
        if not remove:
            assert len(new) >= len(old), patch
    assert changed > 20
    assert refused > 500
