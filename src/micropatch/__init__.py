"""A governed repair gate for JSON that language models write."""
