"""An analytics question, turned into a plan that an engine can run."""
