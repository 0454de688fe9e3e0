"""Tier 2: a small model gives values for named targets."""
