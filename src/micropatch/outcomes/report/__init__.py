"""`micropatch report`: what the gate did, what it cost, and how many of its repairs were wrong.

Start with `tally.py`, which turns stored records into the figures. It relies on `inputs.py` to
count each input once, and on `audits.py` for people's marks. `sources.py` reads the records from
Kafka, and `tables.py` lays the figures out for a terminal or a page.
"""
