"""Decides whether the text around a document is harmless, so that it may be dropped.

Prose can retract a document in endless ways and in any language: "Do NOT send", "for example", "no
wait". So we do not look for warning signs. We split the text into marks (fences, tags and chat
template tokens) and whole sentences, and require each of them to match a pattern listed below.

A sentence is matched in lower case, without asterisks, and with its final punctuation. In a
pattern, `{name}` stands for any of the alternatives in `SLOTS[name]`, where a line break separates
alternatives just as `|` does.

Before you add a pattern, ask whether any sentence that it matches could mean that the document is
not the model's own, final and complete answer. That rules out a slot for free text, and words such
as "example", "input", "schema", "template", "old" or "not".
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from ....schemas.json.pointer import child, get
from ....schemas.json.values import parse_trusted
from ....schemas.json_schema.index import SchemaIndex
from ....schemas.text.words import name_words
from .errors import FramingError
from .reply import ScannedReply

_OWN_NAME = "@"
"""In a pattern, `@` stands for the name of the contract type or of the function being called."""

_OWN_PURPOSE = "%"
"""In a pattern, `%` stands for a phrase made from the type's or function's name.

For `book_flight`, that could be "to book a flight".
"""

PURPOSE_VERBS = "build|calculate|compute|create|find|generate|get|make|retrieve"
PURPOSE_JOINERS = "the|an?|and|of"

SLOTS = {
    "language": "json[c5l]?|javascript|js|typescript|ts|python|py|text|txt|plaintext",
    "answer_tag": """
        answer|final_answer|final|solution|json|json_output|output|response|result
        tool_call|function_call|arguments
    """,
    "assent": """
        sure|sure thing|certainly|of course|absolutely|ok|okay|alright|all right|got it
        understood|done|great|no problem|happy to help
    """,
    "here_is": "here is|here's|here are|below is|below are|the following is",
    "json": "(valid )?json( object| array| representation| file)?",
    "call": "(function|tools?|api) calls?",
    "arguments": "(function |tool )?(arguments|args|parameters)",
    # General words for a document.
    "document": """
        {json}|{call}|{arguments}|object|array|list|document|data|payload|output|answer|response
        results?|solution|details|information|plan|summary|text
    """,
    # Everyday topics. None of them suggests that the document is partial or quoted from elsewhere.
    "subject": """
        account|address|agenda|analysis|appointment|article|billing|book|booking|breakdown|budget
        calendar|chart|classification|config|configuration|contract|cooling|curve|delivery|entry
        evaluation|event|expense|firing|flight|forecast|graph|heating|hiring|hotel|inventory
        invoice|item|itinerary|job|meal|meeting|menu|metadata|movie|order|overview|payment|pricing
        product|profile|project|purchase|quiz|receipt|recipe|record|report|reservation|review
        route|sales|schedule|sentiment|settings|shipment|shipping|shopping|sign|table|task|ticket
        timeline|transaction|transfer|translation|travel|trip|weather|workflow|search query
        (company|contact|customer|patient|user) (details|profile|record)
    """,
    "quality": """
        requested|final|complete|completed|full|structured|formatted|extracted|generated
        resulting|corresponding|corrected|fixed|updated|revised
    """,
    "label": "({quality} ){0,2}(json |{subject} )?{document}",
    "thing": "{label}|({quality} ){0,2}(json )?(({subject} )?{subject}s?|@)",
    "task": "(requests?|questions?|query|tasks?|problem|scenarios?|requirements)",
    "asked": "(the|your|this) (given |requested )?{task}( you (described|requested))?",
    "source": "{asked}|the (given |provided )?(information|details|text|data)( you provided)?",
    "schema": "(the|your) (requested |required |given |provided |specified )?(json )?{format}",
    "format": "schema|format|structure",
    "manner": """
        (as|in) (an? )?{json}( format)?|(in|using|following) {schema}
        (that matches|matching|that follows|conforming to|according to) {schema}
        (that )?you (requested|asked for)|as( you)? requested|(based on|as per) {source}
        for (you|{asked}|(the|your) ({subject}|@))|to( solve| answer)? {asked}|%
    """,
    "lead_in": """
        {assent}( -| —|,)|as requested,
        (based on {source}|to (solve|answer) {asked}|%( as per {source})?),
    """,
    "statement": """
        {here_is} ((the|your|my) {thing}|an? {json})(,? {manner}){0,2}|here (it is|you go|you are)
        (the|your|my) {thing} (follows|(is|are)( as follows| below)?)
        i('ve| have) (created|generated|prepared|extracted) (the|your) {thing}
        (i|we)('ll| will| can| need to| will need to) (use|call|make) the {tool}
    """,
    "tool": "following {call}|(provided )?@ (function|tool)( with the following {arguments})?",
    "tell_me": "(please |just )?(feel free to )?(let me know|tell me|ask|reach out)",
    "you_want": "you (need|want|would like)|you'd like",
    "more": """
        more|anything( else| more| further)?( changed| adjusted)?
        (any )?(more |further |other |additional )?(help|assistance|information|details|changes)
        (any )?(further |other )?(adjustments|modifications|clarification)
        an? ({subject} )?{subject} (as well|too)
    """,
    "offer": """
        if {you_want} {more}
        if you have (any )?(more |other |further )?questions( or need {more})?
        if there('s| is) anything else( (that )?(i can help( you)? with|you need))?
    """,
}

# Markup that may come before and after the document.
OPENING_MARKS = (
    r"`{3,}+( ?{language}(?![\w+#-]))?|~{3,}+( ?{language})?(?=[ \t\r]*\n)|`(?!`)",
    r"<{answer_tag}>|<\|begin_of_solution\|>",
    # Tokens that chat templates put before an answer.
    r"<\|(im_)?start\|>assistant|<\|channel\|>final|<\|constrain\|>json|<\|message\|>",
    r"<\|python_tag\|>|<\|tool_call\|>|\[TOOL_CALLS\]|<\|START_(ACTION|RESPONSE)\|>",
)
CLOSING_MARKS = (
    # Only one fence is allowed, because a second fence would open another code block.
    r"(`{3,}+|(?<=\n)~{3,}+)(?!\s*+[`~])|`(?!`)",
    r"</{answer_tag}>|<\|end_of_solution\|>",
    # Tokens that end a model's turn.
    r"<\|(end|call|return|im_end|eot_id|eom_id|endoftext|end_of_text|END_ACTION|END_RESPONSE)\|>",
    r"</s>|<eos>|<end_of_turn>|<\|(im_)?start\|>assistant",
)

# Sentences that may come before and after the document.
ANNOUNCEMENTS = (
    "{assent}[.!:]|({lead_in} )?{statement}[.!:]?",
    "{label}( {manner})?:|json",
    # "Here is the JSON" in German, French, Spanish, Portuguese, Italian and Dutch.
    "((gerne?|klar|natürlich)[.!]|((gerne?|klar|natürlich), )?hier ist"
    " (das (angeforderte |gewünschte )?(json|json-objekt|ergebnis)|die antwort)[.:])",
    "bien sûr!|(bien sûr, )?voici (le json|l'objet json|le résultat|la réponse)( demandée?)?[.:]",
    "claro[.!]|(claro, )?aquí (está|tienes?) (el (objeto )?json|el resultado|la respuesta)"
    "( solicitad[oa])?[.:]",
    "(claro, )?aqui está (o (objeto )?json|o resultado|a resposta)( solicitad[oa])?[.:]",
    "certo[.!]|(certo, )?ecco (il json|l'oggetto json|il risultato|la risposta)"
    "( richiest[oa])?[.:]",
    "hier is (de json|het json-object|het resultaat|het antwoord)[.:]",
    # The same in Russian, Chinese, Japanese and Korean.
    "конечно[.!]|(конечно, )?вот (json|результат|ответ)[.:]",
    "好的[.!]|(好的, ?)?((以下|下面|这)是 ?(json ?(数据|对象|结果)?|结果)|(json ?|结果)如下)[.:]",
    "(以下|こちら)が ?(json|結果) ?です[.:]|(json|結果) ?は(以下|次)の(通り|とおり)です[.:]",
    "다음은 (json|결과) ?입니다[.:]",
)
SIGN_OFFS = (
    "({tell_me} {offer}|{offer}, {tell_me})[.!]?",
    "((i )?hope (this|that|it) helps|thanks|thank you|done|enjoy|happy to help)[.!]?",
    r"(is there |do you need |need )?anything else( (that )?(i can help( you)? with|you need))?\?",
    "(ich hoffe, das hilft|j'espère que cela (vous )?aide|espero que (te |le )?ayude)[.!]?",
    "(,? ?希望(这|对你|对您)?有帮助|надеюсь, это поможет)[.!]?",
)


EXTRA_TEXT = "extra_text"
"""The issue code for a reply that has one whole document, but prose that we cannot drop."""

_MAX_PIECES = 40  # the most marks and sentences in one stretch of prose
_BLANK = re.compile(r"\s*+")
_ENDINGS = ".!?:\u3002\uff01\uff1f\uff1a"
# A sentence ends at its punctuation, at the end of the line, or where a mark could begin.
_SENTENCE = re.compile(rf"((?:[^{_ENDINGS}\n`<\[]|`[\w.-]{{1,80}}+`){{1,200}}+)([{_ENDINGS}]?)\**+")
_PLAIN = str.maketrans("\u2019\u3002\uff01\uff1f\uff1a\uff0c", "'.!?:,", "*\u00a1")
_FULL_STOP = re.compile(r"[.;\u3002]?")
_FUNCTION_KEYS = ("function", "function_name", "name", "tool", "tool_name")
_MAX_CALLS = 20  # in a list of calls, only this many are searched for function names


class _Allowed(NamedTuple):
    """The marks and sentences that are allowed on one side of the document."""

    marks: re.Pattern[str]
    sentences: re.Pattern[str]


def check_prose(reply: ScannedReply, schema_index: SchemaIndex, name: str) -> None:
    """Raise if the reply has any prose that is not listed as harmless.

    `name` is the contract type's name, which a sentence may use: "Here is the purchase order:".
    """
    text, last = reply.text, reply.copies[-1]
    # The patterns only know the word "JSON". "YAML" has the same length, so offsets do not move.
    if "yaml" in last.notes:
        text = re.sub("(?i)yaml", "json", text)
    if reply.reasoning and reply.reasoning[-1][0] >= last.end:
        raise FramingError(EXTRA_TEXT, "reasoning follows the document", reply.reasoning[-1][0])

    @cache
    def names() -> list[str]:
        own = [name, *schema_index.root.titles, *_functions_called(last.json, schema_index)]
        return [each for each in dict.fromkeys(own) if name_words(each)]

    for start, end in reply.gaps():
        if start == last.end:
            at = _first_unknown(
                text, _skip(_FULL_STOP, text, start, end), end, _allowed_after(), names
            )
        else:
            at = _first_unknown(text, start, end, _allowed_before(), names)
        if at < end:
            raise FramingError(EXTRA_TEXT, "there is text beside the document", at)


def without_marks(text: str) -> str:
    """Remove fences, answer tags and chat template tokens from a text."""
    return _allowed_after().marks.sub(" ", _allowed_before().marks.sub(" ", text))


def _first_unknown(
    text: str, at: int, end: int, allowed: _Allowed, names: Callable[[], list[str]]
) -> int:
    """Return the offset of the first mark or sentence that is not allowed, or `end` if all are."""
    for _ in range(_MAX_PIECES):
        at = _skip(_BLANK, text, at, end)
        if mark := allowed.marks.match(text, at, end):
            at = mark.end()
        elif (sentence := _SENTENCE.match(text, at, end)) and _is_listed(sentence, allowed, names):
            at = sentence.end()
        else:
            break
    return at


def _is_listed(found: re.Match[str], allowed: _Allowed, names: Callable[[], list[str]]) -> bool:
    sentence = " ".join(found[1].translate(_PLAIN).lower().split()) + found[2].translate(_PLAIN)
    if _OWN_NAME in sentence or _OWN_PURPOSE in sentence:
        return False
    if allowed.sentences.fullmatch(sentence):
        return True
    return any(map(allowed.sentences.fullmatch, _with_placeholders(sentence, names())))


def _with_placeholders(sentence: str, names: list[str]) -> Iterator[str]:
    """Yield variants of a sentence that have `_OWN_NAME` or `_OWN_PURPOSE` in place of a name."""
    words = list(map(name_words, names))
    for each in words:
        yield re.sub(rf"`?\b{'[ ._-]?'.join(each)}\b`?", _OWN_NAME, sentence, count=1)
    if own := "|".join(f"{word}s?" for each in words for word in each):
        purpose = rf"\bto (?:{PURPOSE_VERBS}|{own})(?: (?:{PURPOSE_JOINERS}|{own})\b)+"
        yield re.sub(purpose, _OWN_PURPOSE, sentence, count=1)


def _functions_called(json: str, schema_index: SchemaIndex) -> Iterator[str]:
    """Yield the function names in a document that is a call or a list of calls.

    Only names that the schema offers as options count, since any other could be arbitrary text.
    """
    document = parse_trusted(json)
    count = min(len(document), _MAX_CALLS) if isinstance(document, list) else 0
    for call in ("", *(child("", index) for index in range(count))):
        for path in (child(call, key) for key in _FUNCTION_KEYS):
            value = get(document, path)
            if isinstance(value, str) and value in schema_index.choices(path, document):
                yield value


def _skip(pattern: re.Pattern[str], text: str, at: int, end: int) -> int:
    found = pattern.match(text, at, end)
    return found.end() if found else at


@cache
def _allowed_before() -> _Allowed:
    return _compile(OPENING_MARKS, ANNOUNCEMENTS)


@cache
def _allowed_after() -> _Allowed:
    return _compile(CLOSING_MARKS, SIGN_OFFS)


def _compile(marks: Iterable[str], sentences: Iterable[str]) -> _Allowed:
    return _Allowed(
        re.compile(_expand("|".join(marks)), re.IGNORECASE),
        re.compile(_expand("|".join(sentences))),
    )


def _expand(forms: str) -> str:
    """Replace each `{slot}` in a pattern with that slot's alternatives."""

    def fill(slot: re.Match[str]) -> str:
        lines = SLOTS[slot[1]].strip().splitlines()
        return f"(?:{_expand('|'.join(line.strip() for line in lines))})"

    return re.sub(r"\{([a-z_]+)\}", fill, forms)
