"""Dates and numbers as people write them.

Each reader takes a whole text, and gives a value only where the text has exactly one reading. A
locale chooses between readings. It never makes one that the text does not have by itself.
"""

from .dates import read_date
from .locales import locale_fault
from .numbers import read_number
from .times import read_datetime, read_time

__all__ = [
    "locale_fault",
    "read_date",
    "read_datetime",
    "read_number",
    "read_time",
]
