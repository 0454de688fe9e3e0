"""Running the gate on Kafka. Read `streams/topology.py` first, for the topics and the agents.

client/   what any command needs: connecting, reading, publishing and creating topics
worker/   the long-running process that gives each record its verdict, exactly once
"""
