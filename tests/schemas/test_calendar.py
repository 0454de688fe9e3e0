import pytest

from micropatch.schemas.calendar import Calendar, CalendarError

SUNDAY = {"today": "2026-08-09"}


def window(scope, context=SUNDAY, **calendar):
    days = Calendar(**calendar).window(scope, context)
    return days and " ".join(day.isoformat() for day in days)


@pytest.mark.parametrize(
    ("scope", "dates"),
    {
        "TODAY": "2026-08-09 2026-08-09",
        "YESTERDAY": "2026-08-08 2026-08-08",
        "CURRENT_WEEK": "2026-08-03 2026-08-09",
        "LAST_WEEK": "2026-07-27 2026-08-02",
        "THIS_MONTH": "2026-08-01 2026-08-31",
        "CURRENT_MONTH_TO_DATE": "2026-08-01 2026-08-09",
        "PREVIOUS_MONTH": "2026-07-01 2026-07-31",
        "CURRENT_QUARTER": "2026-07-01 2026-09-30",
        "CURRENT_QUARTER_TO_DATE": "2026-07-01 2026-08-09",
        "LAST_QUARTER": "2026-04-01 2026-06-30",
        "CURRENT_YEAR_TO_DATE": "2026-01-01 2026-08-09",
        "LAST_YEAR": "2025-01-01 2025-12-31",
        "LAST_7_DAYS": "2026-08-02 2026-08-08",
        "LAST_0_DAYS": None,
        "LAST_MONTH_TO_DATE": None,
        "CUSTOM": None,
    }.items(),
)
def test_scopes(scope, dates):
    assert window(scope) == dates


def test_the_week_starts_where_the_type_or_the_context_says():
    assert window("CURRENT_WEEK_TO_DATE", week_starts="sunday") == "2026-08-09 2026-08-09"
    context = SUNDAY | {"week_starts": "saturday"}
    assert window("LAST_WEEK", context, week_starts="sunday") == "2026-08-01 2026-08-07"


def test_only_fiscal_scopes_follow_the_fiscal_year():
    assert window("CURRENT_FISCAL_YEAR", fiscal_year_starts=10) == "2025-10-01 2026-09-30"
    assert window("LAST_FISCAL_QUARTER", fiscal_year_starts=2) == "2026-05-01 2026-07-31"
    assert window("CURRENT_YEAR", fiscal_year_starts=10) == "2026-01-01 2026-12-31"


def test_leap_days_and_year_ends():
    assert window("LAST_MONTH", {"today": "2028-03-31"}) == "2028-02-01 2028-02-29"
    assert window("LAST_QUARTER", {"today": "2027-01-01"}) == "2026-10-01 2026-12-31"


def test_now_is_read_in_the_organizations_zone():
    now = {"now": "2026-07-31T22:30:00Z"}
    assert window("TODAY", now, timezone="Asia/Jerusalem") == "2026-08-01 2026-08-01"
    assert window("TODAY", now | {"timezone": "America/Lima"}) == "2026-07-31 2026-07-31"


def test_without_a_date_there_is_no_window():
    assert window("TODAY", {}) is None


@pytest.mark.parametrize(
    "context",
    [
        {"today": "09/08/2026"},
        {"today": 20260809},
        {"now": "2026-08-09T01:00:00Z"},
        {"now": "2026-08-09T01:00:00", "timezone": "UTC"},
        {"now": "2026-08-09T01:00:00Z", "timezone": "Mars/Olympus"},
        SUNDAY | {"fiscal_year_starts": 13},
    ],
)
def test_an_unusable_context_is_named(context):
    with pytest.raises(CalendarError, match=r"expected|needs"):
        window("LAST_WEEK", context)
