"""Guards hold back values that are allowed and valid, but may be untrue.

The applier proves that a change is permitted. Guards ask whether anything supports it. They can be
wrong in both directions, which is why they are kept out of the applier.

Start with `pipeline.py`, which runs the guards on a model's repair in order: `planted_text`,
`wrong_results`, `evidence` (with `options`), `confidence` and `second_question`. Each is a file
here, and each looks at the repair through `change.py`. Three more checks run at other times:

- `lost_words.py` checks every patch that is applied, whoever wrote it.
- `confirm.py` checks a valid contract last of all. It shares `reading.py` with `second_question`.
- `final_answer.py` checks the prose around a document before framing may drop that prose.
"""
