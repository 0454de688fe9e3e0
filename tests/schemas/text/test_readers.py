# ruff: noqa: RUF001
import random
import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal

import pytest
from babel.dates import format_date
from babel.numbers import format_decimal

from micropatch.schemas.text.dates import read_date
from micropatch.schemas.text.locales import locale_fault
from micropatch.schemas.text.numbers import read_number
from micropatch.schemas.text.times import read_datetime, read_time

LOCALES = (  # noqa: SIM905
    "en_US en_GB en_IN de_DE de_CH de_AT fr_FR fr_CA es_ES es_MX pt_BR it_IT nl_NL sv_SE fi_FI "
    "pl_PL cs_CZ hr_HR hu_HU ru_RU uk_UA tr_TR el_GR ar_EG hi_IN bn_BD id_ID vi_VN ja_JP zh_CN "
    "zh_TW ko_KR"
).split()


@pytest.mark.parametrize(
    ("text", "locale", "number"),
    [
        ("12,480.75", None, "12480.75"),
        ("1.234.567,5", None, "1234567.5"),
        ("12,34,567", None, "1234567"),
        ("1\u202f250", None, "1250"),
        ("250 000", None, "250000"),
        ("1’250.50", None, "1250.50"),
        ("−3,5", None, "-3.5"),
        ("0,125", None, "0.125"),
        ("١٢٬٥٠٠٫٥", None, "12500.5"),
        ("１２，５００．５", None, "12500.5"),
        (" 42 ", None, "42"),
        ("2.500", "de_DE", "2500"),
        ("2,500", "de-DE", "2.5"),
        ("1,250", "en_US", "1250"),
        ("2.5", "de_DE", "2.5"),
        ("12,480.75", "de_DE", "12480.75"),
    ],
)
def test_a_number_with_one_reading(text, locale, number):
    assert read_number(text, locale) == Decimal(number)


@pytest.mark.parametrize(
    "text",
    [
        *["1,250", "2.500", "007", "00.5", "12 kg", "$64.50", "15%", "3万", "10-12", "1,2,3"],
        *["1, 250", "555 1234", "612 345 678", "+34 612 345 678", "192.168.100.200", "1.2.3"],
        *["2²", "½", "1٢", "5'11", "(12)", "5.", "", "-", "NaN", "1_000", "1,234 567", "1\n250"],
    ],
)
def test_no_number(text):
    assert read_number(text, None) is None


@pytest.mark.parametrize(("text", "locale"), [("1.250", "fr_FR"), ("1,2", "en_US"), ("1,250", "?")])
def test_a_locale_does_not_settle_what_it_does_not_write(text, locale):
    assert read_number(text, locale) is None


@pytest.mark.parametrize(
    ("text", "locale"),
    [
        *[
            (text, None)
            for text in [
                *["March 5, 2027", "Friday, the 5th of March 2027", "5-Mar-2027", "5. März 2027"],
                *["2027年3月5日", "2027年03月05日（金）", "2027년 3월 5일", "5 марта 2027 г."],
                *["5 de marzo de 2027", "٥ مارس ٢٠٢٧", "ngày 5 tháng 3 năm 2027", "2027/3/5"],
                *["Fri 05/03/2027", "5 MARCH 2027", "2027. március 5.", "5 มีนาคม 2027"],
            ]
        ],
        ("05.03.2027", "de_DE"),
        ("03/05/2027", "en_US"),
        ("05/03/2027", "en-GB"),
        ("March 5, 2027", "de_DE"),
    ],
)
def test_a_date_with_one_reading(text, locale):
    assert read_date(text, locale) == date(2027, 3, 5)


@pytest.mark.parametrize(
    "text",
    [
        *["05/03/2027", "25/03/27", "March 14", "March 2026", "March 14-16, 2026", "31/02/2027"],
        *["Monday, March 5, 2027", "2027年3月5日(日)", "2027年3月5日(月)", "March 5, 2027 14:30"],
        *["5 March 2027 pm", "5 มีนาคม 2570", "1405/01/15", "令和9年3月5日", "before 5 March 2027"],
        *["5 listopada 2027", "5 March - April 2027", "2027-03-05T00:00:00", "25/03-2027"],
        *["5 March 2027?", "~5 March 2027", "125/03/2027", "25/03/20271", "5 March 2027 BC", ""],
        *["March 5, 2027 -", "² March 2027", "5 March 2027 at 9", "2027-25-03", "20270305"],
    ],
)
def test_no_date(text):
    assert read_date(text, None) is None


def test_a_locale_chooses_between_languages():
    assert read_date("5 listopada 2027", "pl_PL") == date(2027, 11, 5)
    assert read_date("5 listopada 2027", "hr_HR") == date(2027, 10, 5)


@pytest.mark.parametrize(("text", "locale"), [("05.03.2027", "en_US"), ("05/03/2027", "ja_JP")])
def test_a_locale_does_not_settle_a_date_that_it_would_not_write(text, locale):
    assert read_date(text, locale) is None


@pytest.mark.parametrize("month", range(1, 13))
@pytest.mark.parametrize("locale", ["en", "de", "fr", "es", "pt", "it", "ru"])
def test_common_month_names_need_no_locale(locale, month):
    day = date(2027, month, 9)
    for pattern in ("d MMMM y", "d MMM y"):
        assert read_date(format_date(day, pattern, locale), None) == day


@pytest.mark.parametrize("locale", LOCALES)
def test_what_a_locale_writes_is_read_back_and_never_misread_without_it(locale):
    chance = random.Random(locale)
    for _ in range(25):
        day = date(1990, 1, 1) + timedelta(chance.randrange(20_000))
        for length in ("medium", "long", "full"):
            text = format_date(day, length, locale)
            assert read_date(text, locale) == day, text
            assert read_date(text, None) in (day, None), text
        number = Decimal(chance.randrange(-(10**8), 10**8)).scaleb(-chance.randrange(4))
        text = format_decimal(number, locale=locale)
        assert read_number(text, locale) == number, text
        assert read_number(text, None) in (number, None), text


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("14:30 UTC", "14:30:00Z"),
        ("2:30 PM +02:00", "14:30:00+02:00"),
        ("12 a.m. GMT", "00:00:00Z"),
        ("9:05:07,25 GMT+5:30", "09:05:07.25+05:30"),
        ("14:30 -0500", "14:30:00-05:00"),
        ("14:30 Uhr (UTC+1)", "14:30:00+01:00"),
        ("午後2:30 UTC+9", "14:30:00+09:00"),
        *[(text, None) for text in ["14:30", "14:30 CST", "09:00-10:00", "14 UTC", "25:00Z"]],
        *[(text, None) for text in ["14:30 pm UTC", "2:30 or UTC", "14:30+25:00", "9-10"]],
    ],
)
def test_a_time_needs_its_offset(text, time):
    assert read_time(text) == time


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2027-03-05 14:30 UTC", "2027-03-05T14:30:00Z"),
        ("2027-03-05T14:30-05:00", "2027-03-05T14:30:00-05:00"),
        ("2027-03-05 14:30:00+01", "2027-03-05T14:30:00+01:00"),
        ("Fri, 05 Mar 2027 14:30:00 GMT", "2027-03-05T14:30:00Z"),
        ("March 5, 2027 at 2:30 PM UTC-5", "2027-03-05T14:30:00-05:00"),
        ("5. März 2027 um 14:30 Uhr UTC+1", "2027-03-05T14:30:00+01:00"),
        ("2027年3月5日 14:30 +09:00", "2027-03-05T14:30:00+09:00"),
        ("2027-03-05T14:30:00", None),
        ("2027-03-05 09:00-10:00", None),
        ("2027-03-05 09:00-10:00 UTC", None),
        ("05/03/2027 14:30 UTC", None),
        ("Mon, 05 Mar 2027 14:30:00 GMT", None),
        ("PM 2:30 UTC 5 March 2027", None),
        ("2027-03-05 UTC", None),
    ],
)
def test_a_date_and_time(text, moment):
    assert read_datetime(text, None) == moment


@pytest.mark.parametrize(
    "reader", [read_number, read_date, lambda text, _: read_time(text), read_datetime]
)
@pytest.mark.parametrize(
    "text", ["1" * 10**6, "de " * 30 + "2027", "1,1" * 39, "\0", "\ud800 2027"]
)
def test_hostile_text_is_refused(reader, text):
    assert reader(text, "de_DE") is None


def test_a_locale_must_be_known():
    assert [locale_fault(name) for name in ("de_DE", "de-DE", "de", "zh-Hant-TW")] == [None] * 4
    for name in ("", "german", "xx_XX", "../de", "de_DE\n", "x" * 10**5):
        assert "not a known locale" in locale_fault(name)


def test_locale_data_is_not_loaded_until_a_text_needs_it():
    program = """
import sys
from micropatch.schemas.text.dates import read_date
from micropatch.schemas.text.numbers import read_number
assert read_number("12,480.75", "de_DE") and read_date("25/03/2027", "de_DE")
assert not read_date("tomorrow", None) and "babel" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
