"""What to do when a provider turns a request down: wait and retry, change the request, or stop.

`CallFailure` classifies an error response. We read the provider's message but never pass it on,
because it can quote the key or the prompt.

`Negotiation` handles servers that reject an optional field, such as `temperature`. If a 400 names
the field, that field alone is dropped. Many servers do not say what was wrong, so after any other
400 the request is sent once more with no optional fields. If that works, the combination that
failed is never sent again, and the next call starts with the next best one.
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
_CONTENT_FILTERS = (
    '"content_filter"',
    '"content_policy_violation"',
    "violating our usage policy",
    '"flagged_input"',  # OpenRouter's moderation, which comes as a 403
    "requires moderation",
)
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens")
# Google's RetryInfo. A gateway may pass it on inside a JSON string, with its quotes escaped.
_RETRY_DELAY = re.compile(r'retrydelay\\*"\s*:\s*\\*"([0-9]{1,9}(?:\.[0-9]+)?)s')
_STATUS = re.compile("[45][0-9][0-9]")


class CallFailure(Exception):
    """An HTTP request that brought no reply. `status` is None if the connection failed."""

    def __init__(
        self, status: int | None = None, body: str = "", headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status)
        self.status = status
        self._body = body.lower()
        self._headers = headers or {}

    def mentions(self, *words: str) -> bool:
        """Whether the server rejected the request with any of these words in its error message."""
        return self.status in (400, 403, 422) and any(word in self._body for word in words)

    def names(self, *fields: str) -> bool:
        """Whether the server's rejection names any of these fields, as a whole word."""
        pattern = rf"(?<![a-z])({'|'.join(fields)})(?![a-z])"
        return self.mentions(*fields) and re.search(pattern, self._body) is not None

    @property
    def is_about_token_limit(self) -> bool:
        """Whether a lower `max_tokens` may help. Some servers count it as used context."""
        return self.names(*_LIMIT_FIELDS) or (self.too_long and self.names("completion"))

    @property
    def too_long(self) -> bool:
        words = "context_length", "context length", "context limit", "context size", "too long"
        return self.status == 413 or self.mentions(*words)

    @property
    def unexplained(self) -> bool:
        """Whether the request was rejected for some other reason than its length."""
        return self.is_bad_request and not self.too_long

    @property
    def finish(self) -> Literal["length", "refusal"] | None:
        """The finish reason, if this error really reports a content filter or a cut-off reply."""
        if self.mentions(*_CONTENT_FILTERS):
            return "refusal"
        return "length" if self.mentions("output limit was reached") else None

    @property
    def spend_cap(self) -> bool:
        return (
            self.status == 402
            or (self.status == 429 and any(code in self._body for code in _SPEND_CAPS))
            or self.mentions("api usage limits", "credit balance")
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
        """The seconds to wait after this many tries: exponential backoff with jitter."""
        return max(self.retry_after(), FIRST_PAUSE * 2.0 ** (tries - 1) * random.uniform(0.5, 1))

    def retry_after(self) -> float:
        """The seconds that the server asked us to wait, or 0."""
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
        """An error message in our own words, which says what happened and what to do."""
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
    """Return the body of a 200 response, or raise the CallFailure that it describes.

    A gateway may send a 200 before its provider has answered, and put the error in the body.
    """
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

_MIN_TOKEN_LIMIT = 1024


@dataclass(frozen=True, slots=True)
class RequestOption:
    """An optional field of a request, such as `temperature`, with its `value`.

    `names` are the words by which a server's error message would refer to the field.

    `constant` is False for a field that differs between requests, such as the schema. If the server
    rejects such a field by name, later requests still try it.
    """

    value: str
    names: tuple[str, ...]
    constant: bool = True


OptionSet: TypeAlias = frozenset[RequestOption]
Preferences: TypeAlias = Sequence[Sequence[RequestOption]]
"""The optional features of a request, most important first. Each lists its alternatives, best
first. For example, the reply format may list a JSON Schema and then plain JSON mode.
"""

TEMPERATURE = RequestOption("0", ("temperature",))


@dataclass(slots=True)
class ServerLimits:
    """What earlier calls have shown about a server.

    - `refused`, `answered`: the sets of options that it has rejected and accepted.
    - `max_tokens`: the highest token limit that it takes.
    - `use_max_completion_tokens`: whether the limit must be sent as `max_completion_tokens`.
    """

    refused: set[OptionSet] = field(default_factory=set)
    answered: set[OptionSet] = field(default_factory=set)
    max_tokens: int | None = None
    use_max_completion_tokens: bool = False


class Negotiation:
    """One call's optional fields and token limit, which are cut back as the server rejects them."""

    def __init__(self, limits: ServerLimits, preferences: Preferences, max_tokens: int) -> None:
        self._limits, self._preferences = limits, preferences
        self._refused: set[OptionSet] = set()
        self._refused_this_time: set[OptionSet] = set()
        self._lowered_max_tokens: int | None = None
        self.max_tokens = min(max_tokens, limits.max_tokens or max_tokens)
        self.use_max_completion_tokens = limits.use_max_completion_tokens
        self.options = self._best()

    def _best(self) -> OptionSet:
        """The most preferred set of options that contains no refused combination."""
        refused = self._refused | self._refused_this_time | self._limits.refused
        for forms in product(*([*choices, None] for choices in self._preferences)):
            chosen = frozenset(filter(None, forms))
            if not any(each <= chosen for each in refused):
                break
        return chosen

    def adjust(self, failure: CallFailure) -> bool:
        """Change the request after a failure. Returns False if no change could help."""
        sent = [each for choices in self._preferences for each in choices if each in self.options]
        if named := next((each for each in sent if failure.names(*each.names)), None):
            (self._refused if named.constant else self._refused_this_time).add(frozenset([named]))
            self.options = self._best()
        elif failure.names("max_completion_tokens") and not self.use_max_completion_tokens:
            self.use_max_completion_tokens = True
        elif failure.is_about_token_limit and self.max_tokens > _MIN_TOKEN_LIMIT:
            # Try the next lower power of two, the usual size of a model's limit. A 400 is not
            # billed.
            self.max_tokens = 2 ** ((self.max_tokens - 1).bit_length() - 1)
            # If the prompt was too long, forget this limit, since the next prompt may be shorter.
            self._lowered_max_tokens = None if failure.too_long else self.max_tokens
        elif failure.unexplained and sent:
            # Avoid these options from now on, unless they have worked before. In that case the
            # fault lay in this request's content.
            if not any(self.options <= each for each in self._limits.answered):
                self._refused.add(self.options)
            self.options = frozenset()
        else:
            return False
        return True

    def note_answer(self) -> None:
        """Call this when the server has answered, so that later calls reuse the settings that
        worked.
        """
        limits = self._limits
        limits.answered.add(self.options)
        limits.refused |= self._refused
        limits.max_tokens = self._lowered_max_tokens or limits.max_tokens
        limits.use_max_completion_tokens |= self.use_max_completion_tokens
