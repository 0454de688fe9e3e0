"""The Python library, which repairs contracts inside the caller's own process.

Start at `gate.py`, which has `Gate` for one contract type. `tools.py` has `Tools` for an agent's
tool calls. `messages.py` reads those from a provider's reply and writes them back. `adapters.py` is
the common part of the framework adapters.
"""
