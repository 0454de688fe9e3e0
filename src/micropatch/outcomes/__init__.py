"""What stored outcomes show: `report`, `eval`, `diff` and `suggest`."""
