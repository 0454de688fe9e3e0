"""A declared default, for a key that nobody gave a value: not the contract, and not its request."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

from ....schemas.json.pointer import child, get, leaves, lineage, members, names, parent, split
from ....schemas.json.values import MISSING, Json
from ....schemas.text.words import fold_name, name_words
from .fix import FixContext
from .stated import Statements

# What may stand around a name: a quote of any language, also an escaped one, or emphasis.
_QUOTE = r"""(?:[\\"'`*\]\u00ab\u00bb\u2018-\u201f\u300c-\u3011\uff02]|&\#?\w{2,4};)"""


def defaults(site: FixContext) -> Iterator[tuple[str, Json]]:
    """Only a missing key is filled: a null, or a wrong value, is something that the model said."""
    declared = site.contract_type.policy.defaults
    found = [
        (path, default)
        for pattern, default in declared.items()
        for path in site.targets
        if names(pattern, path)
        and isinstance(get(site.contract, parent(path)), dict)
        and get(site.contract, path) is MISSING
    ]
    if not found:
        return
    strays = _stray_keys(site)
    folded = {fold_name(key) for keys in strays.values() for key in keys}

    @cache
    def among_strays(key: str) -> bool:
        return any(fold_name(key) in stray for stray in folded)

    @cache
    def in_texts(key: str, holder: str, deep: bool) -> bool:
        inside = get(site.contract, holder)
        texts = (value for _, value in (leaves(inside) if deep else members(inside)))
        return any(isinstance(text, str) and _labelled(key).search(text) for text in texts)

    statements = Statements(site)
    for path, default in found:
        key, holder = split(path)[-1], parent(path)
        # A key that the schema does not name may hold the value, or it ran into a text near by.
        leaked = (in_texts(key, above, above == holder) for above in lineage(holder))
        hidden = holder in strays or among_strays(key) or any(leaked)
        if not hidden and not statements.may_contradict(path, default):
            yield path, default


@lru_cache(maxsize=256)
def _labelled(key: str) -> re.Pattern[str]:
    """The key where it introduces a value: before a colon or an equals sign, or named by a tag."""
    name = "[ _-]?".join(map(re.escape, name_words(key) or [key]))
    name = rf"(?<![a-z0-9_]){name}(?![a-z0-9_])" if key.isascii() else name
    before_value = rf"{name}(?:(?:{_QUOTE}|\s){{0,8}}[:=\uff1a\uff1d>]|<|&lt;)"
    return re.compile(rf"{before_value}|={_QUOTE}{{1,3}}{name}{_QUOTE}", re.IGNORECASE)


def _stray_keys(site: FixContext) -> dict[str, set[str]]:
    """The keys that the schema does not name, by the pointer of the object that has them."""
    found = {}
    pending = [("", site.contract, site.contract_type.outline.root)]
    while pending:
        here, value, place = pending.pop()
        for key, item in members(value):
            if isinstance(item, dict | list):
                pending.append((child(here, key), item, place.member(str(key), value)))
        if isinstance(value, dict) and (keys := value.keys() - place.names.keys()):
            found[here] = keys
    return found
