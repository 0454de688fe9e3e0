"""Tier 2: a small model gives values for a few named targets, and code writes the patch.

Start with `stage.py`. It calls `narrowing.py` to choose what the model sees, and `patcher.py` to
ask and to build the patch, with the wording in `prompt.py`. `keys.py` handles unknown keys, and
`repeated_faults.py` a mistake that is repeated in many places.
"""
