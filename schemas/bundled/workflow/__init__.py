"""A workflow of named steps, whose names differ from one contract to the next."""
