from micropatch import Issue


def count(order):
    return sum(line["qty"] for line in order["lines"])


def gifts_have_a_note(order):
    if order["status"] == "GIFT" and "note" not in order:
        yield Issue("no_note", "/status", "a gift needs a note", kind="semantic")
