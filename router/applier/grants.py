# FORWARD
# ruff: noqa
from .authority import authority_of as authority_of
from .authority import authority_of_person as authority_of_person
