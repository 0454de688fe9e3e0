"""Lossless framing: the one JSON document in a model's reply, or the reason that there is none.

`reply` walks the text, `document` reads each bracket, `choice` decides which is the answer,
`drafts` checks that it is not reasoning, and `surplus`, `edges` and `closing` that it is whole.
Each raises a `Fault` where a second reading is possible. `framed` calls them in order.
"""

from .framed import Framed, frame

__all__ = ["Framed", "frame"]
