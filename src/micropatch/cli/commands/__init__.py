"""The commands. Each parses its arguments, calls the feature that does the work, and prints.

`COMMANDS` in `cli/main.py` says which module has which command. A command imports heavy libraries
inside its function, so that `--help` stays quick.
"""
