"""What `micropatch demo` runs: sample contracts, and recordings of two real models' replies.

The recordings match on the exact prompt. After a change to a prompt, record them again with
`micropatch demo --patch-model ... --record FILE`, and never edit them by hand.
"""
