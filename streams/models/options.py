"""The optional fields of a request, and which of them a server has turned down.

Servers differ in what they take, and many do not say what was wrong. So there is one rule: after an
unexplained 400, the request is sent once more with no optional field at all. If that is answered,
the combination that failed is not sent again, and the next call starts with the next best one. A
400 that names one of the fields is explained, and rules out that field alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import TypeAlias

from .retry import Failure

_LEAST_LIMIT = 1024


@dataclass(frozen=True, slots=True)
class Option:
    """One optional field with its value. `names` are what an error would call it.

    It is not `lasting` if it differs from one request to the next, as a schema does.
    """

    value: str
    names: tuple[str, ...]
    lasting: bool = True


Chosen: TypeAlias = frozenset[Option]
Wishes: TypeAlias = Sequence[Sequence[Option]]
"""What a request would like, the most important first. Each lists its forms, the best first."""

TEMPERATURE = Option("0", ("temperature",))


@dataclass(slots=True)
class Learnt:
    """What a model's earlier calls have shown. `most_tokens` is the highest limit that it takes."""

    refused: set[Chosen] = field(default_factory=set)
    answered: set[Chosen] = field(default_factory=set)
    most_tokens: int | None = None
    wants_newer_limit: bool = False


class Form:
    """The options and the token limit of one call, which shrink as the server turns them down."""

    def __init__(self, learnt: Learnt, wishes: Wishes, max_tokens: int) -> None:
        self._learnt, self._wishes = learnt, wishes
        self._refused: set[Chosen] = set()
        self._refused_this_time: set[Chosen] = set()
        self._most_tokens: int | None = None
        self.max_tokens = min(max_tokens, learnt.most_tokens or max_tokens)
        self.newer_limit = learnt.wants_newer_limit
        self.options = self._best()

    def _best(self) -> Chosen:
        refused = self._refused | self._refused_this_time | self._learnt.refused
        for forms in product(*([*wish, None] for wish in self._wishes)):
            chosen = frozenset(filter(None, forms))
            if not any(each <= chosen for each in refused):
                break
        return chosen

    def give_way(self, failure: Failure) -> bool:
        """Change the request after this failure. False if no change could help."""
        sent = [each for wish in self._wishes for each in wish if each in self.options]
        if named := next((each for each in sent if failure.names(*each.names)), None):
            (self._refused if named.lasting else self._refused_this_time).add(frozenset([named]))
            self.options = self._best()
        elif failure.names("max_completion_tokens") and not self.newer_limit:
            self.newer_limit = True
        elif failure.about_the_limit and self.max_tokens > _LEAST_LIMIT:
            # Nearly every model's most is a power of two, and a 400 is not billed.
            self.max_tokens = 2 ** ((self.max_tokens - 1).bit_length() - 1)
            # What fits beside this prompt says nothing about the next.
            self._most_tokens = None if failure.too_long else self.max_tokens
        elif failure.unexplained and sent:
            # If these options have worked before, the fault lay in this request's content.
            if not any(self.options <= each for each in self._learnt.answered):
                self._refused.add(self.options)
            self.options = frozenset()
        else:
            return False
        return True

    def note_answer(self) -> None:
        """Only an answer shows that what was changed had been the trouble."""
        learnt = self._learnt
        learnt.answered.add(self.options)
        learnt.refused |= self._refused
        learnt.most_tokens = self._most_tokens or learnt.most_tokens
        learnt.wants_newer_limit |= self.newer_limit
