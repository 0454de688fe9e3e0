"""Doubts about a model's value. They are fallible, so they stand outside the applier."""
