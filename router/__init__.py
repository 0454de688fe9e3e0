"""What happens to a contract, with no I/O. `flow.py` holds the whole flow."""
