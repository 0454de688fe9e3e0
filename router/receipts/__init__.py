"""What stored outcomes show."""
