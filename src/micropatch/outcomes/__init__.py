"""What stored outcomes show: `report`, `eval`, `diff`, `suggest` and `verify`."""
