"""Tier 1: repairs by code."""
