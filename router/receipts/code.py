"""Which of a record's repairs code would make now.

A later release has more fixes, and they must not undo an earlier receipt. So code need not make
just the recorded fixes. It must offer each of them.
"""

from collections.abc import Sequence
from itertools import takewhile

from ...schemas.case import Case, Proposal
from ...schemas.contract_type import ContractType
from ...schemas.issue import Issue
from ...schemas.json.values import as_json, same
from ...schemas.patch import Repair, Tier
from ..deterministic.fixes import find_fixes
from ..deterministic.fixes.fix import CannotFix, Fix, as_repairs


def by_code(
    contract_type: ContractType, case: Case, recorded: Sequence[Repair]
) -> Proposal | Issue:
    """The first of the recorded repairs that code offers; if none, what it would do instead."""
    try:
        fixes = find_fixes(contract_type, case)
        # A fix that was not there at the time may now give a value a second reading.
        known = {repair.by for repair in recorded}
        repairs = max(
            _offered(fixes, recorded),
            _offered(find_fixes(contract_type, case, known), recorded),
            key=len,
        )
    except CannotFix as error:
        return Issue("not_replayed", "", str(error))
    return Proposal(Tier.DETERMINISTIC, repairs or as_repairs(fixes), case.codes)


def _offered(fixes: Sequence[Fix], recorded: Sequence[Repair]) -> tuple[Repair, ...]:
    waiting: dict[tuple[str, str], list[Fix]] = {}
    for fix in fixes:
        waiting.setdefault((fix.by, fix.patch[0]["path"]), []).append(fix)
    made: set[Fix | None] = {None}

    def is_offered(repair: Repair) -> bool:
        patch, done = repair.patch, 0
        while done < len(patch):
            for fix in waiting.get((repair.by, str(patch[done].get("path"))), ()):
                claimed = patch[done : done + len(fix.patch)]
                if fix.after in made and fix not in made and same(as_json(fix.patch), claimed):
                    made.add(fix)
                    done += len(fix.patch)
                    break
            else:
                return False
        return done > 0 and repair.tier is Tier.DETERMINISTIC and not repair.notes

    return tuple(takewhile(is_offered, recorded))
