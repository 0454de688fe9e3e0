"""`micropatch eval`: running cases with known answers through the gate, and scoring the results.

`cases.py` reads or makes the cases, and `score.py` runs and scores them; start there.
`regeneration.py` is the baseline to compare with. `floors.py` is `--max-wrong`, and `bound.py` has
its statistics, which the report's audits use too. `tables.py` prints the results.
"""
