"""The only way that a change gets into a contract, whoever proposed it.

Start with `apply.py`. It carries a patch out with `rfc6902.py`, finds what really changed with
`diff.py`, and asks `authority.py` whether that is allowed. This is the trusted core: it imports
only data types and the validator, and `benchmarks/mutants.py` checks that its tests cover it.
"""
