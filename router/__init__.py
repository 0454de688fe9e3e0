"""What happens to a contract: validation, repair and the verdict. Nothing here does I/O.

Start with `flow.py`, whose table lists every stage and where a case goes next. The stages are in
`validator/`, `triage.py`, `deterministic/` (tier 1), `model_repair/` (tiers 2 and 3) and
`applier/`. `steps.py` has what the flow returns to its caller.

`guards/` checks a model's values, `private.py` keeps private values out of records, and `loop.py`
has the parts that a user may replace. For a stored outcome, `history.py` rebuilds its earlier
contracts and `replay.py` checks its repairs.
"""
