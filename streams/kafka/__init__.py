"""Kafka, in two rooms: `client` for any command, and `worker`. Start at `streams/topology.py`."""
