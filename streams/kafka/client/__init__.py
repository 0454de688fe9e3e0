"""What any command needs to use the topics. Nothing here imports Faust or the worker."""
