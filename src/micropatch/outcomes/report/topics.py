# FORWARD
# ruff: noqa
from .sources import read_outcome_topics as read_outcome_topics
from .sources import tally_topics as tally_topics
