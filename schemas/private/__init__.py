"""Private values, which no model, log, message or page may see.

`places.py` finds the private values of a contract. `mask.py` hides them in whatever is shown, and
uses `recurrences.py` to find copies of them in other text. `router/private.py` applies the masks.
"""
