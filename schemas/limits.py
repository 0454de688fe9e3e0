"""What one contract may cost the gate. Input past a limit is refused, never trimmed."""

MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 200  # jiter's own limit, so the fast parser enforces it
MAX_ISSUES = 1000
MAX_ROUNDS = 64
