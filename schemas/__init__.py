"""The data types that every other package uses. Nothing here does I/O.

- A contract type: `policy.py` is its file as data, and `contract_type.py` the loaded type.
  `calendar.py`, `choices.py`, `references.py` and `private/` each implement some of its keys.
- One contract: it arrives as a `submission`, has `issue`s, is repaired as a `case` by `patch`es,
  and ends as an `outcome`, which a person may `review`.
- Tools: `json/` for values and pointers, `json_schema/` for schemas, `text/` for human writing.
"""
