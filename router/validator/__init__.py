"""The validator, which finds what is wrong with a contract.

Start with `validate.py`, which runs every check in order. `choices.py` checks a type's `choices`.
"""
