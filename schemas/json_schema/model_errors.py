# FORWARD
# ruff: noqa
# mypy: implicit-reexport

