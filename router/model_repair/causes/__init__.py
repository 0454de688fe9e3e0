"""Which value is behind an issue."""
