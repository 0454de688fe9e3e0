"""How contracts move: files, the library, Kafka, model clients and the command line."""
