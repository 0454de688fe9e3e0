"""The user's own functions, each run on a value that has an issue."""

from collections.abc import Iterator

from ....schemas.errors import describe_error
from ....schemas.json.pointer import covers, get, parent
from ....schemas.json.values import MISSING, Json, as_json, same
from ....schemas.outcome import Reason
from .fix import CannotFix, Fix, FixContext

_ABOUT_THE_OBJECT = ("required", "additional_properties")


def converted(site: FixContext) -> Iterator[Fix]:
    contract_type = site.contract_type
    for pattern, name in contract_type.policy.convert.items():
        by = f"convert:{name}"
        # Once is all: a function that turns cents into euros must not be given its own result.
        done = {op["path"] for each in site.case.repairs if each.by == by for op in each.patch}
        faulty = (
            parent(i.target) if i.code in _ABOUT_THE_OBJECT else i.target for i in site.issues
        )
        for path in dict.fromkeys(faulty):
            value = get(site.contract, path)
            if value is MISSING or path in done or not covers(pattern, path):
                continue
            new = _call(site, pattern, value)
            if new is None or same(new, value):
                continue
            if contract_type.outline.accepts(path, new, site.contract):
                yield Fix(by, [{"op": "replace", "path": path, "value": new}])


def _call(site: FixContext, pattern: str, value: Json) -> Json:
    """The function's result, or None if it declines, which a parser does by raising ValueError."""
    function = site.contract_type.converters[pattern]
    try:
        try:
            result = function(as_json(value), as_json(site.case.input.context))
        except ValueError:
            return None
        return as_json(result)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        name = site.contract_type.policy.convert[pattern]
        message = f"the converter {name} raised {describe_error(error)}"
        raise CannotFix(Reason.RULE_ERROR, message) from None
