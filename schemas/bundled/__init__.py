"""The contract types that ship with micropatch, a folder each."""
