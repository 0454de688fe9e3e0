# FORWARD
# ruff: noqa
