"""The inbox: where people deal with contracts that failed closed, and audit accepted repairs.

Start with `decisions.py`, which has the three things that a person can do to a failure: answer it,
dismiss it or redrive it. The commands and the page in `web/` both call those functions.

- `store.py` is the interface to the stored failures, and knows which are still open.
  `file_store.py` implements it for a file, and `kafka_store.py` with `ledger.py` for Kafka.
- `grouping.py` says which failures are listed together, and which may share one answer.
- `questions.py` says what a failure asks of a person, and reads what the person typed.
- `resubmit.py` builds the new submission or the dismissal that closes a failure.
- `audit.py` draws accepted repairs, and stores people's marks on them.
- `export.py` turns answers and marks into cases for `eval`.
"""
