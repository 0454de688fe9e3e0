# FORWARD
# ruff: noqa
# mypy: implicit-reexport
from ..excerpts import MAX_REFERENCES as MAX_REFERENCES
from ..excerpts import excerpt as excerpt
from ..excerpts import abridged as abridged
