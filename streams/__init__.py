"""How contracts move: the library, files, Kafka, type files and model clients."""
