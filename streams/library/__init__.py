"""The Python library, which repairs contracts inside the caller's own process.

Start at `gate.py`, which has `Gate` for one contract type. `tools.py` has `Tools` for an agent's
tool calls. It reads them from a provider's reply with `messages.py`, and writes the repaired
message back with `history.py`. `adapters.py` is the common part of the framework adapters.
"""
