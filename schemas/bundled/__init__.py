"""The contract types that ship with micropatch, each in its own folder."""
