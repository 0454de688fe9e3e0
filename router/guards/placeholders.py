# ruff: noqa: E501
"""Text that stands where a value should be, and says nothing.

Most of it shows by its form, and CLDR has every language's "unknown". For the rest, the usual
wordings in widely written languages are listed. The `evidence` guard needs no such list.
"""

import re

from ...schemas.written.mentions import Text
from ...schemas.written.mentions.languages import languages_of
from ...schemas.written.mentions.names import unknown_in
from .passage import Passage

_LONGEST = 6


def _any_of(wordings: str) -> re.Pattern[str]:
    """Each is the start of a word, and `~` allows for an ending and a word between."""
    folded = (
        Text.of(wordings).folded.replace("\n", "|").strip("|").replace("~", "[^ ]* (?:[^ ]+ )?")
    )
    return re.compile(f"(?<![a-z])(?:{folded})")


_NOT_KNOWN = _any_of("""
unknown|unspecified|undefined|unavailable|unnamed|untitled|placeholder|lorem ipsum|j(?:ohn|ane) doe|123 main st|anytown
(?:not?|none)~(?:specified|provided|given|available|known|stated|mentioned|applicable|set$)
to be (?:determined|confirmed|decided|announced|provided|advised)|no (?:data|info|name|value)
unbekannt|(?:nicht|kein)~(?:angegeben|angabe|bekannt|verfügbar|vorhanden|genannt)|nachgereicht|musterma|platzhalter
inconnu|non~(?:précis|spécifi|renseign|fourni|indi[cq]|disponib|communiqu|fornit)|à (?:préciser|définir|déterminer|confirmer)
desconocid|desconhecid|(?:no|não|sin|sem)~(?:especifica|indica|proporciona|disponí|informa|fornecid|datos)|(?:por|a) (?:determinar|definir|confirmar)
sconosciut|da definire|onbekend|niet~(?:opgegeven|vermeld|bekend|beschikbaar)|okänd|ukendt|ukjent|tuntematon
nieznan|nie podano|brak(?: danych|$)|neznám|neuveden|ismeretlen|necunoscut|bilinm[ie]|belirtilme
(?:ej|inte|ikke)~(?:angi[vt]|oppgitt|oplyst|tillgänglig|specifi)|ei (?:tiedossa|ilmoitettu|määritetty)|není k dispozici|nincs megadva|nespecificat|haijulikani
tidak (?:diketahui|disebutkan|tersedia)|không (?:rõ|xác định|có$)|chưa (?:rõ|xác định)|άγνωστ|δεν (?:αναφέρ|δόθηκ|διατίθ)
неизвест|не~(?:указан|задан|вказан)|нет данных|отсутству|уточняется|відсутн|невідом
לא~(?:ידוע|צוי|זמי)|غير (?:معروف|محدد|متوفر|متاح|مذكور)|لا يوجد|مجهول|نامشخص|نامعلوم|अज्ञात|(?:उपलब्ध|पता) नहीं|नहीं (?:दिया|बताया)|ไม่(?:ทราบ|ระบุ|มีข้อมูล)
不明$|未(?:定|知|記載|指定|提供|設定|記入|入力|填写)|不[详詳]|待定|暂无|(?:指定|記載|該当)なし|알 수 없|미(?:정|상|지정|입력|기재)$|(?:정보|주소|이름|해당) 없음
""")
_UNCHANGED = _any_of("""
unchanged|no changes?$|same as (?:before|above|original|previous)|same$|as (?:before|above)$|see above|omitted|truncated
unverändert|wie (?:zuvor|oben|bisher)|inchangé|sans changement|idem$|sin cambios|sem alteraç|inalterad|invariat|ongewijzigd
bez zmian|без изменени|без змін|değişmedi|ללא שינוי|(?:دون|بدون) تغيير|変更なし|同上|省略|不[变變]|未更改|변경 없음|동일$
""")
_NO_VALUE = re.compile(r"n\W?/\W?[ad]|n\.[ad]\.?|n\.v\.t\.?|k\. ?a\.?|tb[adc]|null|nan|[-…—]|\?+")
_BY_FORM = re.compile(
    r"todo|nil|none|missing|string|dummy|example|なし|无|없음"
    r"|\W*([x0?#*])(?:\W*\1){2,}\W*|(?:0001|1900|1970)-01-01(?:t00:.*)?|9999-12-31.*"
    r"|.*(?:@|//|^)(?:www\.)?(?:example\.(?:com|org|net)|(?:domain|test)\.com)(?:/.*)?"
    r"|(?:your|my)[-_ ].*[-_ ]here|your_\w+|\+?1?\W*(?:123\W*456\W*789\W*0?|555\W*555\W*5555)"
    r"|\+\d{1,3}\W*(\d)(?:\W*\2){7,}"
)
_WRAPPED = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|\([^()]*\)|\{+[^{}]*\}+|【.*】|/\*.*\*/")
_ELLIPSIS = re.compile(r"\.\.\.|…|⋯")


def is_placeholder(text: Passage, key: Passage) -> bool:
    """Whether it is the kind of text that a model writes for `key` when it has no value."""
    folded = text.text.folded.strip()
    if text.length > _LONGEST or len(folded) > 200:
        return False
    empty = not any(char.isalnum() or char > "\u2600" for char in folded) and len(folded) != 1
    by_form = _BY_FORM.fullmatch(folded) or _WRAPPED.fullmatch(folded)
    by_key = re.fullmatch(rf"(?:no|default|your|some)?{re.escape(key.letters)}", text.letters)
    return bool(empty or by_form or by_key or says_nothing(text))


def says_nothing(text: Passage) -> bool:
    """Whether it only says that the value is not known."""
    folded = text.text.folded.strip()
    if text.length > _LONGEST:
        return False
    stems = filter(None, map(unknown_in, languages_of(text.text)))
    unknown = any(f" {stem}" in f" {folded}" for stem in stems)
    return unknown or bool(_NO_VALUE.fullmatch(folded) or _NOT_KNOWN.search(folded))


def is_elision(new: Passage, old: str) -> bool:
    """Whether a text only points at what `old` said."""
    folded = new.text.folded.strip()
    if _ELLIPSIS.search(folded) and not _ELLIPSIS.search(old):
        return True
    wrapped = _WRAPPED.fullmatch(folded) and not _WRAPPED.fullmatch(old.strip())
    return new.length <= _LONGEST and bool(wrapped or _UNCHANGED.search(folded))
