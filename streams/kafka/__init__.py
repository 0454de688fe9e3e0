"""Kafka: Faust runs the agents, and aiokafka moves the records. Start at `topology.py`."""
