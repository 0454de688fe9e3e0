"""Decides whether a comment inside a JSON or YAML document can safely be dropped.

A comment is dropped unless it stands in for content that the model left out, such as
`// and 38 more`, or may not be a comment at all, such as `10 // 3`.
"""

# ruff: noqa: RUF001
import re
import unicodedata

from .errors import FramingError, excerpt

# A `#` starts a comment only if a space follows it. `#fff` and `#12` are probably unquoted values.
COMMENT_START = r"//|/\*|\#(?=[\s#])"

COMMENT = re.compile(r"(?://|#)([^\r\n]*+)|/\*(.*?)\*/", re.DOTALL)
_MEMBER = re.compile(r"""["'][\w$ -]{1,64}+["'][ \t]*+:""")
_DIVISOR = re.compile(r"//[ \t(]*+-?[0-9][-+*/0-9.(), \t]*+")

# The next three patterns match the punctuation and words that people use for omitted content.
_DOTS = r"\.\.\. | \. [ ] \. [ ] \. | [\u22ef\u22ee] | [\u3002\u30fb\u00b7\u2022\u3001]{3}"
_ENGLISH = r"""
      \b(?:
          etc | and [ ] so [ ] (?:on|forth) | brevity | omit\w*+ | truncated | elided | snip(?:ped)?
        | skipp(?:ed|ing) | abridged | abbreviated | shortened | left [ ] out | todo | tbd
        | not [ ] (?:shown|listed|included) | the [ ] rest | rest [ ] of | remaining | remainder
        | continue[sd]? | repeat(?:ed|s)? | unchanged | ditto | likewise | similarly
        | (?:same|similar) [ ] (?:for|pattern|structure|entries|items) | as [ ] (?:above|before)
        | go(?:es)? [ ] here | fill [ ] in | (?:to|that|will) [ ] follow | more [ ] follows?
        | (?:and|add|plus|many|several|\d++) [ ] (?:the [ ] |any [ ] |\d++ [ ] )?
          (?:more|others?|further|additional)
        | (?:only|just) [ ] (?:the [ ] )? first | first [ ] \d++ [ ] (?:of|only|shown)
        | (?:more|other|further|additional) [ ] (?:\w++ [ ] )?
          (?:items|entries|elements|rows|records|fields|keys|properties|objects|values|results
            |data|here)
      )\b
    | ^\W*+ (?:more|others?|further) \b
"""
# Whole words come first. The last lines are for scripts in which `\b` cannot find a word's edge.
_OTHER_LANGUAGES = r"""
      \b(?:
          usw | u\.[ ]?a | weitere[nrs]? | restliche[nrs]? | übrigen? | und [ ] so [ ] weiter
        | (?:und|noch) [ ] (?:\w++ [ ] )? (?:mehr|andere) | (?:aus|weg)gelassen | gekürzt
        | enz | enzovoorts? | overige | weggelaten | (?:en|nog) [ ] (?:\w++ [ ] )? (?:meer|andere)
        | (?:et|les|\d++) [ ] (?:\d++ [ ] |d.)? autres | ainsi [ ] de [ ] suite | le [ ] reste
        | omise?s? | tronquée?s? | restant[eis]*+ | \d++ [ ] de [ ] plus | à [ ] suivre
        | (?:y|e|\d++) [ ] (?:\w++ [ ] ){0,2} (?:más|mais|otr[oa]s|outr[oa]s|altr[ie])
        | (?:más|mais|otr[oa]s|outr[oa]s|altr[ie]) [ ]
          (?:\d++|element|camp|ite[mn]|dat|dad|regist)\w*+
        | demás | demais | (?:el|o|il) [ ] resto | etcétera | sucesivamente | por [ ] diante
        | ecc | eccetera | omess[oaie] | così [ ] via | rimanenti
        | osv | m\.fl | ytterligare | yderligere | flere | fler | resten | jne | loput | lisää
        | itd | itp | atd | więcej | pozostał\w++ | kolejn(?:e|ych) | dalš\w++ | ďalš\w++
        | stb | további | többi | încă | altele | restul | κ\.?λπ | ακόμ[αη] | υπόλοιπ\w++
        | vb | vs\.$ | (?:tane|\d++ [ ] \w++) [ ] daha | diğerleri | geri [ ] kalan\w*+
        | (?:dll|dst|dsb) (?=\.) | lainnya | seterusnya | sisanya | v\.v | còn [ ] lại | nữa
        | ещ[её] | т\.[ ]?[дп] | так [ ] далее | остальн\w++ | други[ех] | прочие | опущен\w*+
        | пропущен\w*+ | ще [ ] \d++ | тощо | інші | інших | решта
        | [إا]لخ | و?المزيد | و?غيرها | [أا]خرى | و?الباقي | غیره | دیگر | ועוד | וכו | נוספים
        | 등 | 등등 | 외 [ ]? \d\w*+
      )\b
    | आदि | इत्यादि | अन्य | बाकी | ইত্যাদি | আরও | ฯลฯ | และอีก | อื่น[ ]?ๆ
    | 省略 | 中略 | 以下略 | 后略 | 等等 | 等\W*+$ | 其[余餘他它] | 更多 | [还還]有
    | 剩[余餘下] | 以此[类類]推 | 同上
    | 未完 | 待[续續] | など | その他 | [他ほ]か?に?[ ]?\d | 残り
    | 以下同様 | 続く | 생략 | 나머지 | 기타 | 개[ ]더
"""
_OMISSION = re.compile(f"{_DOTS}|{_ENGLISH}|{_OTHER_LANGUAGES}", re.VERBOSE | re.IGNORECASE)
# A list of examples that trails off, such as "e.g. red, blue, etc."
_EXAMPLES = re.compile(
    r"(?i:\b(?:e\.g\.|options\b|one of\b|z\. ?B\.|p\. ?ej\.|par exemple\b|например\b)|例如|例えば)"
    r"[^.]{0,200}?(?:\b(?:etc|usw|т\. ?д)\b|\.\.\.|等等?|など)"
)
# "Other" and "remaining" in several languages. Next to a key, such a word usually describes that
# key's value ("remaining days"). There it signals an omission only if the comment also has a digit
# or a word such as "field" (`_OF_KEYS`).
_ADJECTIVES = re.compile(
    r"\b(?:weitere|restliche|übrige|restant|rimanenti|overige|остальн|други|прочие)\w*+"
    r"|其[余餘他它]|更多|剩[余餘下]|その他|残り|나머지|기타",
    re.IGNORECASE,
)
_OF_KEYS = re.compile(
    r"\d|feld|veld|champ|camp[oi]|eintr|propri|propied|поля|полей|字段|[属屬]性|項目|フィールド|필드|항목",
    re.IGNORECASE,
)
# Words that are common in English comments and rare in any other language.
_ENGLISH_WORD = re.compile(
    r"""\b(?:
        the | of | for | from | with | this | that | these | and | or | not | is | are
      | it | its | as | if | when | last | first | second | third | final | one | two | three | only
      | value | values | item | name | names | list | note | comment | example | default | optional
      | required | comma | here | should | must | can | end | each | all | per | \w{3,}(?:ing|ed|ly)
    )\b""",
    re.VERBOSE | re.IGNORECASE,
)
_ONE_WORD = re.compile(r"\W*+[A-Za-z]*+\W*+")


def read_comment(text: str, start: int, after: str = "", *, in_object: bool = False) -> int:
    """Return the offset just past the comment at `start`, or raise if it is unsafe to drop.

    If the comment directly follows a value on the same line, `after` is that value's last
    character.
    """
    comment = COMMENT.match(text, start)
    if comment is None:
        cause = "the text ends inside the comment that opens"
        raise FramingError("cut_off", cause, start, reach=len(text))
    body = comment[1] or comment[2] or ""
    beside = bool(text[max(start - 80, 0) : start].rpartition("\n")[2].strip())
    if says_omitted(body, in_object=in_object, beside=beside) or _MEMBER.search(body):
        raise omission_error(text, start, comment.end())
    if after.isdigit() and _DIVISOR.fullmatch(comment[0]):
        cause = f"{excerpt(text, start)} may be a comment or a division"
        raise FramingError("syntax", cause, start, reach=comment.end())
    if after in ("'", '"') and _closes_string(body, after, touching=text[start - 1] == after):
        cause = f"{excerpt(text, start)} may be a comment or the rest of a string"
        raise FramingError("syntax", cause, start, reach=comment.end())
    return comment.end()


def omission_error(text: str, start: int, reach: int) -> FramingError:
    cause = f"the comment {excerpt(text, start)} may stand for content that was left out"
    return FramingError("omitted_content", cause, start, reach=reach)


def _closes_string(body: str, quote: str, *, touching: bool) -> bool:
    """Whether a supposed comment contains the real closing quote of the string before it.

    In `"a 5" # 10 bolt"`, the second quote is an inch sign and the string runs on to the third.
    `touching` is true if there is no space between the quote and the comment.
    """
    if touching:
        return quote in body
    return body.count(quote) % 2 == 1 and body.rstrip(" \t,]}").endswith(quote)


def says_omitted(body: str, *, in_object: bool = False, beside: bool = False) -> bool:
    """Whether a comment's text says that content was left out.

    `in_object` is true for a comment among an object's members, and `beside` for a comment that
    shares its line with data.
    """
    body = unicodedata.normalize("NFKC", body)
    # In an object, "e.g. red, blue, etc." only lists examples of one value. In an array, the same
    # words may mean that items are missing.
    claim = _EXAMPLES.sub(" example ", body) if in_object else body
    if in_object and beside and not _OF_KEYS.search(claim):
        claim = _ADJECTIVES.sub(" some ", claim)
    return bool(_OMISSION.search(claim))


def is_english(body: str) -> bool:
    """Whether a comment is English or a single word, so that `says_omitted` is reliable."""
    plain = all(letter.isascii() for letter in body if letter.isalpha())
    lone = _ONE_WORD.fullmatch(body)
    return plain and bool(lone or _ENGLISH_WORD.search(body))
