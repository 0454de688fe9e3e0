"""Submissions and outcomes in files."""
