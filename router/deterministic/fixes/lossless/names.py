"""Names that differ only in how they are typed."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
# Between digits a mark is part of a number, and at an end a hyphen or a dot may be a sign.
_SEPARATOR = re.compile(
    r"(?<=[^\W\d_])[\s_.-]++(?=[^\W\d_])|(?<=[^\W\d_])[\s_]++(?=\d)|(?<=\d)[\s_]++(?=[^\W\d_])"
)
_MAX_NAME = 1000


@lru_cache(maxsize=4096)
def _bare(name: str) -> str:
    plain = unicodedata.normalize("NFC", name.translate(_NARROW).casefold())
    return _SEPARATOR.sub("", plain.strip().strip("_"))


def bare(name: str) -> str:
    """A name without its case and separators: `loanId`, `loan_id` and "Loan ID" are alike."""
    return _bare(name) if len(name) < _MAX_NAME else name


def only_name(text: str, names: Iterable[str]) -> str | None:
    """The one name that a text respells. A near match is none."""
    wanted = bare(text)
    found = [name for name in names if wanted and bare(name) == wanted]
    return found[0] if len(found) == 1 else None
