"""Submissions and outcomes in files.

`submissions.py` reads what producers hand in, and `outcomes.py` writes and reads the verdicts.
"""
