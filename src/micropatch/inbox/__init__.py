"""The queue of open failures, for people: on a file or on Kafka, from a terminal or a page."""
