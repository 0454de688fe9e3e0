# ruff: noqa: RUF001
"""The normalizers and word splitters that the rest of the source shares."""

import pytest

from micropatch.schemas.text import words
from micropatch.schemas.text.spelling import near


@pytest.mark.parametrize(
    ("function", "text", "expected"),
    [
        (words.plain, "Größe １２ − ٣²", "Größe 12 - 3²"),
        (words.caseless, "Größe １２", "grösse 12"),
        (words.fold, "Größe-１２", "grosse 12"),
        (words.bare, "Größe-12", "grosse12"),
        (words.fold_name, "In-Progress_Café", "in progress café"),
        (words.fold_name, "-R A- 1-2", "-r a- 1-2"),
        (words.WORD.findall, "A4, -5, C++ 東京 किताब", ["A", "4", "5", "C++", "東", "京", "किताब"]),
        (words.name_words, "parseHTMLFile_line2", ["parse", "html", "file", "line2"]),
        (words.name_words, "DÍAS_MAX суммаРублей", ["días", "max", "сумма", "рублей"]),
        (words.name_words, "USD金额2 मुद्रा gu\u0308n", ["usd", "金额2", "मुद्रा", "gün"]),
    ],
)
def test_each_changes_only_what_it_says(function, text, expected):
    assert function(text) == expected


def test_a_position_in_the_folded_text_is_the_same_in_the_cased_one():
    text = words.Text.of("İß ﬁ Ｅ\u0301 ｶﾞ Zürich")
    start = text.folded.index("zurich")
    assert text.cased[start:] == "Zürich"


def test_near_ignores_case_and_the_order_of_the_known_names():
    known = ["colt", "Color", "cold", "size"]
    assert near("COLR", known) == near("COLR", known[::-1]) == ["Color", "colt", "cold"]
    assert near("abcde", ["abcdx", "abcxy"], cutoff=0.8) == ["abcdx"]
