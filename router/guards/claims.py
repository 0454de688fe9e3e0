# FORWARD
# ruff: noqa
from ...schemas.text.claims import claim_of as claim_of
