"""JSON itself. `values.py` parses, compares and writes it; `pointer.py` finds places in it."""
