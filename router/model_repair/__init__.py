"""Tiers 2 and 3: repairs by a language model.

To follow one repair, start at `micro_patch/stage.py` (tier 2) or `reconsideration.py` (tier 3).
Each is a generator that yields requests, as `dialogue.py` explains. `calls.py` sends each request
to its model within the budget, and `masking.py` keeps private values out of it. `path_finder.py`
finds the value that causes an issue.
"""
