"""Tiers 2 and 3: repairs by a model, with their prompts, budget and rules for stopping."""
