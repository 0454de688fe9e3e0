"""A trip plan that only the model that wrote it may correct (tier 3)."""
