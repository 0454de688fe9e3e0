"""The contract types that ship with micropatch, a folder each. Start with each folder's YAML."""
