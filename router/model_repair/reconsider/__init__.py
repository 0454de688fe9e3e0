"""Tier 3: the primary model reconsiders the contract, with the request and every issue in view."""
