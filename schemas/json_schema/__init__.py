"""JSON Schema: checking a contract against it, and asking what it allows at one place.

Start with `normal_form.py`. `dialects.py` rewrites whatever a user wrote into that form, and
everything else here reads it.

- To check a contract: `shapes.py`, with `pydantic_schema.py` for a model. `explain.py` finds the
  issues, `messages.py` words them, and `unknown_keys.py` adds a check of our own.
- To ask about one place: `index.py`, which is built on `forms.py`. `excerpts.py` writes out part
  of a schema for a prompt.
"""
