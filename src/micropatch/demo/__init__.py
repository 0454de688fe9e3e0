"""The contracts and the model replies that `micropatch demo` runs."""
