"""Numbers that JSON can write, but that a consumer would read as infinity or as zero."""

import math
import re

from ...schemas.issue import Issue
from ...schemas.json.pointer import leaves
from ...schemas.json.values import Json, dumps, is_number, parse_trusted

NUMBER_RANGE = "number_range"

_MESSAGE = "expected a number that a 64-bit float can hold: 0, or a size from 5e-324 to 1.7e308"
# Such a number has an exponent of three digits, or else over 200 digits of its own. With every
# digit turned into 0 and the signs taken out, both are quick to look for.
_ZEROS = bytes.maketrans(b"123456789E", b"000000000e")
_LONG_EXPONENT = re.compile(rb"e000++(?![^\s,\]}])")
_LONG_DIGITS = b"0" * 200


def out_of_range(text: bytes) -> list[Issue]:
    """An issue for each such number in strict JSON."""
    shape = text.translate(_ZEROS, b"+-")
    # On such text, `rfind` takes half the time of `in`.
    has_exponent = shape.rfind(b"e000") >= 0 and _LONG_EXPONENT.search(shape)
    if not has_exponent and shape.rfind(_LONG_DIGITS) < 0:
        return []
    numbers = (leaf for leaf in leaves(parse_trusted(text)) if is_number(leaf[1]))
    return [Issue(NUMBER_RANGE, path, _MESSAGE) for path, number in numbers if _is_lost(number)]


def _is_lost(number: Json) -> bool:
    written = dumps(number).lower()
    read = float(written)
    return math.isinf(read) or (read == 0 and bool(written.partition(b"e")[0].strip(b"-0.")))
