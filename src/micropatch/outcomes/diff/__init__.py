"""What `micropatch diff` counts, and how it shows that."""
