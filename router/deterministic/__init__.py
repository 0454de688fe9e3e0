"""Tier 1: the repairs that code makes, without a model.

Start at `stage.py`. It uses `framing/` to recover JSON from a reply's text, and `fixes/` to correct
values in a document. `tool_calls.py` and `text_calls.py` prepare an agent's tool calls before their
arguments are validated.
"""
