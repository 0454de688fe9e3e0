"""`micropatch suggest`: tier 1 fixes, drafted from past outcomes.

A run logs what models and people replaced (`aliases.py`), and then drafts and tries a policy for
each type (`draft.py`). `draft_yaml.py` writes the result.
"""

import pickle
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import IO

from ...inbox.resubmit import obstacle
from ...router.private import NO_MASK, mask_for, mask_of
from ...schemas.contract_type import ContractType
from ...schemas.outcome import Outcome
from ...schemas.submission import UNREAD, Submission
from .aliases import MAX_VALUES, ReplacementLog, Replacements
from .draft import MAX_DECLARATIONS, PolicyDraft, PolicyDrafter, proposed_aliases


class SuggestRun:
    """One run of `suggest`. Call `take` with every outcome, and then call `drafts`.

    `drafts` reads the inputs twice, so `take` saves them in the temporary file `spool`.
    """

    def __init__(self, types: Mapping[str, ContractType], spool: IO[bytes]) -> None:
        self.log = ReplacementLog()
        self.spooled = 0
        self._types, self._spool = types, spool
        self._spooled_types: dict[str, None] = {}
        self._without_type = 0

    def take(self, outcome: Outcome) -> None:
        mask = mask_of(outcome) if outcome.private else NO_MASK
        loaded = self._types.get(outcome.type or "")
        if loaded and not mask:
            mask = mask_for(loaded, outcome)
        logged = self.log.add(outcome, mask, loaded.schema_index if loaded else None)
        failed = not (outcome.accepted or outcome.input.resubmission)
        if not (logged or failed) or outcome.input.envelope == UNREAD or obstacle(outcome):
            return
        if outcome.type is None or loaded is None:
            self._without_type += failed
            return
        self._spooled_types[outcome.type] = None
        self.spooled += 1
        submission = replace(outcome.input, type=outcome.type, resubmission=None)
        pickle.dump((submission, failed), self._spool)

    def drafts(
        self,
        frequent: Mapping[str, list[Replacements]],
        min_for_alias: int,
        min_for_others: int,
        advance: Callable[[], None],
    ) -> dict[str, PolicyDraft]:
        """Draft a policy for each type. `advance` is called twice for each spooled input."""
        drafters = {
            name: PolicyDrafter(
                self._types[name], proposed_aliases(frequent.get(name, ()), min_for_alias)
            )
            for name in self._spooled_types
        }
        for submission, failed in self._inputs(advance):
            drafters[submission.type or ""].learn(submission, failed=failed)
        for drafter in drafters.values():
            drafter.choose(min_for_others)
        for submission, failed in self._inputs(advance):
            if failed:
                drafters[submission.type or ""].try_draft(submission)
        return {name: drafter.draft for name, drafter in drafters.items()}

    def warnings(self, drafts: Mapping[str, PolicyDraft]) -> Iterator[str]:
        if self.log.full:
            yield f"Only the first {MAX_VALUES:,} distinct values were followed."
        if any(draft.full for draft in drafts.values()):
            yield f"Only the first {MAX_DECLARATIONS:,} declarations of a type were followed."
        if untried := self._without_type:
            yield f"Nothing was tried on {untried:,} failure(s); give their type with --type."

    def _inputs(self, advance: Callable[[], None]) -> Iterator[tuple[Submission, bool]]:
        self._spool.seek(0)
        for _ in range(self.spooled):
            advance()
            yield pickle.load(self._spool)
