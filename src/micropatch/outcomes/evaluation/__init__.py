"""Measuring a type's repairs against known answers, beside whole-contract regeneration."""
