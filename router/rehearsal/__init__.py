"""Trying a policy before it is in force: what it permits, and what it would do to past inputs."""
