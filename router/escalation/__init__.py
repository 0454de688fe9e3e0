"""The escalation stage, and the questions that only a person can answer."""
