"""Guards hold back values that are allowed and valid, but may be untrue.

The applier proves that a change is permitted. Guards ask whether anything supports it. They can be
wrong in both directions, which is why they are kept out of the applier.

Start with `pipeline.py`, which runs the guards on a model's repair: `planted_text`, `evidence`
(with `options`), `confidence` and `second_question`. Each is a file here, and each looks at the
repair through `change.py`. The other files are:

- `always_on.py`: the checks that a type cannot turn off, such as for placeholders and lost words.
- `confirm.py`: has a second model check a valid contract, last of all.
- `final_answer.py`: has a model check the prose around a document, before framing drops that prose.
"""
