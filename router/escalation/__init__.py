"""Tier 3, the primary model's second look, and the questions that only a person can settle."""
