"""The inbox as a page, rendered on the server. It has no script."""
