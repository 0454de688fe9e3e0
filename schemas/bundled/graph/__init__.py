"""A knowledge graph of people and films, checked against the source that it came from."""
