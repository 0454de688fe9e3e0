"""The validator, which finds what is wrong with a contract.

Start with `validate.py`, which runs every check in order. `admit.py` wraps it for a submission that
has just arrived, and `choices.py` checks a type's `choices`.
"""
