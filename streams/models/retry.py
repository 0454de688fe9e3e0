"""Which failures of a provider are worth another try, when, and how they are reported.

A provider's own words are read here and never passed on: they can quote the key or the prompt.
"""

import math
import random
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from itertools import product
from typing import Literal, TypeAlias

import orjson

MAX_TRIES = 5
FIRST_PAUSE = 0.5

_SPEND_CAPS = (
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit_exceeded",
    "usage_limit_exceeded",
    "enforced_spend_limit_reached",
)
_FILTERS = (
    '"content_filter"',
    '"content_policy_violation"',
    "violating our usage policy",
    '"flagged_input"',  # OpenRouter's moderation, which comes as a 403
    "requires moderation",
)
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens")
# Google's RetryInfo. A gateway may pass it on inside a JSON string, with its quotes escaped.
_RETRY_DELAY = re.compile(r'retrydelay\\*"\s*:\s*\\*"([0-9]{1,9}(?:\.[0-9]+)?)s')
_STATUS = re.compile("[45][0-9][0-9]")


class CallFailure(Exception):
    """One request that brought no reply. Without a status, no response came at all."""

    def __init__(
        self, status: int | None = None, body: str = "", headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status)
        self.status = status
        self._body = body.lower()
        self._headers = headers or {}

    def objects_to(self, *words: str) -> bool:
        """Whether the request was turned down for something that one of the words names."""
        return self.status in (400, 403, 422) and any(word in self._body for word in words)

    def names(self, *fields: str) -> bool:
        """Whether the request was turned down with the name of one of these fields."""
        pattern = rf"(?<![a-z])({'|'.join(fields)})(?![a-z])"
        return self.objects_to(*fields) and re.search(pattern, self._body) is not None

    @property
    def about_the_limit(self) -> bool:
        """Whether a lower token limit may help. Some servers count it as part of the context."""
        return self.names(*_LIMITS) or (self.too_long and self.names("completion"))

    @property
    def too_long(self) -> bool:
        words = "context_length", "context length", "context limit", "context size", "too long"
        return self.status == 413 or self.objects_to(*words)

    @property
    def unexplained(self) -> bool:
        return self.is_bad_request and not self.too_long

    @property
    def finish(self) -> Literal["length", "refusal"] | None:
        """How the model's turn ended, where a provider reports that as an error."""
        if self.objects_to(*_FILTERS):
            return "refusal"
        return "length" if self.objects_to("output limit was reached") else None

    @property
    def spend_cap(self) -> bool:
        return (
            self.status == 402
            or (self.status == 429 and any(code in self._body for code in _SPEND_CAPS))
            or self.objects_to("api usage limits", "credit balance")
        )

    @property
    def is_bad_request(self) -> bool:
        return self.status in (400, 413, 422) and not self.spend_cap

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later."""
        if self.spend_cap or self._headers.get("x-should-retry") == "false":
            return False
        return self.status is None or self.status in (408, 409, 429) or self.status >= 500

    def pause(self, tries: int) -> float:
        """Seconds to wait after this many tries. The jitter keeps concurrent calls apart."""
        return max(self.asked_pause(), FIRST_PAUSE * 2.0 ** (tries - 1) * random.uniform(0.5, 1))

    def asked_pause(self) -> float:
        for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
            try:
                seconds = float(self._headers.get(header, "")) * unit
            except ValueError:
                continue
            if math.isfinite(seconds):
                return seconds
        if delay := _RETRY_DELAY.search(self._body):
            return float(delay[1])
        try:
            date = parsedate_tz(self._headers.get("retry-after"))
            return mktime_tz(date) - time.time() if date else 0
        except (ValueError, OverflowError):
            return 0

    def explain(self, url_setting: str, key_setting: str) -> str:
        """What happened and what to do about it, in our words only."""
        if self.status is None:
            return f"the connection failed; check {url_setting} and that the server is up"
        if self.spend_cap:
            advice = "the account's spend cap or credit is used up; raise it with the provider"
        elif self.status == 401:
            advice = f"the key was refused; check {key_setting}"
        elif self.status == 403:
            advice = f"check that the key in {key_setting} may use this model"
        elif self.status == 404:
            advice = f"no such model or address; check the model's name and {url_setting}"
        elif self.status == 429:
            advice = "rate limited; make fewer calls at once, or raise the limit"
        elif self.too_long:
            advice = "the request is too long for this model"
        elif self.status >= 500 or self.transient:
            advice = "the server is failing or overloaded; try again later"
        else:
            advice = "the request was turned down; the server's own log may say why"
        return f"HTTP {self.status}: {advice}"


def checked_body(body: bytes, headers: Mapping[str, str]) -> bytes:
    """Raises the Failure inside a 200: a gateway sends its status before its provider answers."""
    try:
        reply = orjson.loads(body)
    except ValueError:
        return body
    match reply:
        case {"error": dict(error)} | {"choices": [{"error": dict(error)}, *_]}:
            code = str(error.get("code"))
            if "rate_limit" in f"{code} {error.get('type')}" and not _STATUS.fullmatch(code):
                code = "429"
            if _STATUS.fullmatch(code):
                raise CallFailure(int(code), orjson.dumps(error).decode(), headers)
    return body


# Optional fields of a request

_LEAST_LIMIT = 1024


@dataclass(frozen=True, slots=True)
class RequestOption:
    """One optional field with its value. `names` are what an error would call it.

    It is not `lasting` if it differs from one request to the next, as a schema does.
    """

    value: str
    names: tuple[str, ...]
    constant: bool = True


Chosen: TypeAlias = frozenset[RequestOption]
Preferences: TypeAlias = Sequence[Sequence[RequestOption]]
"""What a request would like, the most important first. Each lists its forms, the best first."""

TEMPERATURE = RequestOption("0", ("temperature",))


@dataclass(slots=True)
class ServerLimits:
    """What a model's earlier calls have shown. `most_tokens` is the highest limit that it takes."""

    refused: set[Chosen] = field(default_factory=set)
    answered: set[Chosen] = field(default_factory=set)
    most_tokens: int | None = None
    wants_newer_limit: bool = False


class Negotiation:
    """The options and the token limit of one call, which shrink as the server turns them down."""

    def __init__(self, limits: ServerLimits, preferences: Preferences, max_tokens: int) -> None:
        self._limits, self._preferences = limits, preferences
        self._refused: set[Chosen] = set()
        self._refused_this_time: set[Chosen] = set()
        self._most_tokens: int | None = None
        self.max_tokens = min(max_tokens, limits.most_tokens or max_tokens)
        self.newer_limit = limits.wants_newer_limit
        self.options = self._best()

    def _best(self) -> Chosen:
        refused = self._refused | self._refused_this_time | self._limits.refused
        for forms in product(*([*choices, None] for choices in self._preferences)):
            chosen = frozenset(filter(None, forms))
            if not any(each <= chosen for each in refused):
                break
        return chosen

    def adjust(self, failure: CallFailure) -> bool:
        """Change the request after this failure. False if no change could help."""
        sent = [each for choices in self._preferences for each in choices if each in self.options]
        if named := next((each for each in sent if failure.names(*each.names)), None):
            (self._refused if named.constant else self._refused_this_time).add(frozenset([named]))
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
            if not any(self.options <= each for each in self._limits.answered):
                self._refused.add(self.options)
            self.options = frozenset()
        else:
            return False
        return True

    def note_answer(self) -> None:
        """Only an answer shows that what was changed had been the trouble."""
        limits = self._limits
        limits.answered.add(self.options)
        limits.refused |= self._refused
        limits.most_tokens = self._most_tokens or limits.most_tokens
        limits.wants_newer_limit |= self.newer_limit
