# FORWARD
# ruff: noqa
from .options import check_one_source as check_one_source
