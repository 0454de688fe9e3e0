"""The economics of the gate: outcomes tallied into figures, and figures laid out for people."""
