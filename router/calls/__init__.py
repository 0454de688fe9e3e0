"""How a tier talks to a model, and when it must stop."""
