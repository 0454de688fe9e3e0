"""A trip plan that only its own model may correct."""
