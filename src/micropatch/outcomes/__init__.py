"""The commands that analyse outcomes: `report`, `eval`, `diff`, `suggest` and `verify`."""
