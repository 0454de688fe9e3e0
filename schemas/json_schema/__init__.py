"""A contract's shape, as a JSON Schema or a pydantic model, and what can be read from it."""
