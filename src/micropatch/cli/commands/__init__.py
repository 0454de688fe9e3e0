"""One module a command, each exposing `command`. Import heavy libraries inside it."""
