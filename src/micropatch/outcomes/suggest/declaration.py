"""One tier 1 declaration, and a type with some of them added."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ...schemas.contract_type import ContractType
from ...schemas.json.values import Json, parse_trusted


@dataclass(frozen=True, slots=True)
class Declaration:
    """An entry under one key of `repair`. `value` is JSON text.

    It has only the parts that its key needs: none for `framing`, and all for `aliases`.
    """

    key: str
    pattern: str | None = None
    name: str | None = None
    value: str | None = None


SETTLE_NAMES = Declaration("settle_names")
"""What an alias needs in order to answer a resolver's question."""


def with_declarations(base: ContractType, declarations: Iterable[Declaration]) -> ContractType:
    """Repair is turned on. What the type already says about a value stays as it is."""
    policy: dict[str, Json] = {"enabled": True}
    for each in declarations:
        held = policy.get(each.key, getattr(base.policy, each.key))
        if each.pattern is None:
            policy[each.key] = True
        elif each.value is None:
            policy[each.key] = (*held, each.pattern)
        elif each.name is None:
            policy[each.key] = {each.pattern: parse_trusted(each.value), **held}
        else:
            table = {each.name: parse_trusted(each.value), **held.get(each.pattern, {})}
            policy[each.key] = {**held, each.pattern: table}
    spec = base.spec.model_copy(update={"repair": base.policy.model_copy(update=policy)})
    tried = replace(base, spec=spec)
    vars(tried).update(outline=base.outline, schema_hash=base.schema_hash)  # costly, and the same
    return tried
