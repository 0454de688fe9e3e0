"""Plain JSON. `values.py` parses, compares and writes it, and `pointer.py` handles paths."""
