"""The only way that a change gets into a contract. It imports data and the validator alone."""
