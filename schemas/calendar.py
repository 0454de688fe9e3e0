"""An organization's calendar, and the dates that a time scope such as LAST_MONTH means in it."""

import re
from datetime import date, datetime, timedelta
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, StrictInt, field_validator

from .json.values import Context, show

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]

_PERIOD = re.compile(
    r"(?P<which>CURRENT|THIS|LAST|PREVIOUS)_(?P<fiscal>FISCAL_(?=[QY]))?"
    r"(?P<unit>WEEK|MONTH|QUARTER|YEAR)(?P<to_date>_TO_DATE)?"
)
_LAST_DAYS = re.compile(r"LAST_([1-9][0-9]{0,3})_DAYS")
_MONTHS = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
_DAY = timedelta(days=1)


class CalendarError(ValueError):
    """The context's date, time zone or calendar cannot be used."""


def _zone(name: object) -> ZoneInfo:
    try:
        return ZoneInfo(str(name))
    except (KeyError, ValueError, OSError):
        raise CalendarError(
            f"expected a time zone such as Asia/Jerusalem, got {show(name)}"
        ) from None


class Calendar(BaseModel):
    """A contract type's calendar settings. A context key of the same name overrides a setting."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    timezone: str | None = None
    week_starts: Weekday = "monday"
    fiscal_year_starts: Annotated[StrictInt, Field(ge=1, le=12)] = 1

    @field_validator("timezone")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        return None if name is None else _zone(name).key

    def today(self, context: Context) -> date | None:
        """The organization's date: the context's `today`, or else its `now` in the time zone.

        We never read this machine's clock, so that a replay on another day gives the same dates.
        """
        key = next((key for key in ("today", "now") if context.get(key) is not None), None)
        if key is None:
            return None
        try:
            if key == "today":
                return date.fromisoformat(context[key])
            now = datetime.fromisoformat(context[key])
        except (TypeError, ValueError):
            example = "2026-08-09" if key == "today" else "2026-08-09T07:30:00Z"
            raise CalendarError(
                f"expected `{key}` in the context to look like {example}, got {show(context[key])}"
            ) from None
        zone = context.get("timezone", self.timezone)
        if now.tzinfo is None or zone is None:
            raise CalendarError("`now` in the context needs a UTC offset and a `timezone`")
        return now.astimezone(_zone(zone)).date()

    def window(self, scope: str, context: Context) -> tuple[date, date] | None:
        """The first and last day of a scope such as LAST_MONTH.

        Returns None if the scope is not recognized, or if the context does not give today's date.
        """
        today = self.today(context)
        if today is None:
            return None
        if scope in ("TODAY", "YESTERDAY"):
            day = today if scope == "TODAY" else today - _DAY
            return day, day
        if days := _LAST_DAYS.fullmatch(scope):
            return today - int(days[1]) * _DAY, today - _DAY
        period = _PERIOD.fullmatch(scope)
        if period is None:
            return None
        last = period["which"] in ("LAST", "PREVIOUS")
        if last and period["to_date"]:
            return None
        own = self._overridden(context)
        start, end = own._around(today, period["unit"], bool(period["fiscal"]))
        if last:
            return own._around(start - _DAY, period["unit"], bool(period["fiscal"]))
        return start, today if period["to_date"] else end

    def _overridden(self, context: Context) -> "Calendar":
        given = {
            key: context[key] for key in ("week_starts", "fiscal_year_starts") if key in context
        }
        try:
            return Calendar(**{**dict(self), **given}) if given else self
        except ValueError:
            raise CalendarError(
                "expected `week_starts` in the context to be a day such as monday, and "
                f"`fiscal_year_starts` a month from 1 to 12, got {show(given)}"
            ) from None

    def _around(self, day: date, unit: str, fiscal: bool) -> tuple[date, date]:
        """The first and last day of the week, month, quarter or year that contains `day`."""
        if unit == "WEEK":
            start = day - (day.weekday() - get_args(Weekday).index(self.week_starts)) % 7 * _DAY
            return start, start + 6 * _DAY
        length = _MONTHS[unit]
        month = day.year * 12 + day.month - 1
        month -= (day.month - (self.fiscal_year_starts if fiscal else 1)) % length
        return _first_of(month), _first_of(month + length) - _DAY


def _first_of(month: int) -> date:
    return date(month // 12, month % 12 + 1, 1)
