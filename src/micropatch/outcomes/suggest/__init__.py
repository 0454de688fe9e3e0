"""`micropatch suggest`: tier 1 fixes drafted from past outcomes. Start at `run.py`."""
