"""What any command needs to use the gate's topics. Nothing here imports Faust or the worker.

cluster      which brokers and topics to use, and how to log in; start here
connection   connecting, explaining what went wrong, and closing
topics       creating missing topics, and reading their limits
headers      how a submission is laid out as a Kafka record
records      reading a topic, and publishing submissions
internals/   the only code that uses undocumented parts of aiokafka
"""
