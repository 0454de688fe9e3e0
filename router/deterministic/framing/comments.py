"""Comments may be dropped, unless one stands for content or may not be a comment at all."""

import re

from .fault import Fault, excerpt
from .omissions import says_omitted

# A hash needs a space after it, since `#fff` and `#12` are values without their quotes.
COMMENT_START = r"//|/\*|\#(?=[\s#])"

_COMMENT = re.compile(r"(?://|#)([^\r\n]*+)|/\*(.*?)\*/", re.DOTALL)
_MEMBER = re.compile(r"""["'][\w$ -]{1,64}+["'][ \t]*+:""")
_DIVISOR = re.compile(r"//[ \t(]*+-?[0-9][-+*/0-9.(), \t]*+")


def read_comment(text: str, start: int, after: str = "", *, in_object: bool = False) -> int:
    """The offset after the comment at `start`.

    `after` is the last character of the value that it directly follows on the same line, if any.
    """
    comment = _COMMENT.match(text, start)
    if comment is None:
        cause = "the text ends inside the comment that opens"
        raise Fault("cut_off", cause, start, reach=len(text))
    body = comment[1] or comment[2] or ""
    beside = bool(text[max(start - 80, 0) : start].rpartition("\n")[2].strip())
    if says_omitted(body, in_object=in_object, beside=beside) or _MEMBER.search(body):
        raise omission(text, start, comment.end())
    if after.isdigit() and _DIVISOR.fullmatch(comment[0]):
        cause = f"{excerpt(text, start)} may be a comment or a division"
        raise Fault("syntax", cause, start, reach=comment.end())
    if after in ("'", '"') and _closes_string(body, after, touching=text[start - 1] == after):
        cause = f"{excerpt(text, start)} may be a comment or the rest of a string"
        raise Fault("syntax", cause, start, reach=comment.end())
    return comment.end()


def omission(text: str, start: int, reach: int) -> Fault:
    cause = f"the comment {excerpt(text, start)} may stand for content that was left out"
    return Fault("omitted_content", cause, start, reach=reach)


def _closes_string(body: str, quote: str, *, touching: bool) -> bool:
    """As in `"a 5" # 10 bolt"`, where the quote before the hash was meant as a character."""
    if touching:
        return quote in body
    return body.count(quote) % 2 == 1 and body.rstrip(" \t,]}").endswith(quote)
