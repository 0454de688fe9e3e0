"""A default acts only where nothing that was said may contradict it."""

import pytest

from support.lossless import FLAG, TEXT, WHOLE, closed, listed, options, repaired

# Each field's schema and default, requests that leave it the default, and requests that block it.
FIELDS = {
    "currency": (
        TEXT,
        "EUR",
        [
            "Twelve for Juan, and send all of it as a PDF. I won't try again.",
            "What is the current sum? It is really urgent.",
            "Twelve euros, no receipt.",
            "12 or so, para el nuevo pedido",
            "12 €, in EUR",
            "Bitte zwölf an Mira überweisen.",
            "请在元旦支付十二",
            "12欧元",
        ],
        [
            *("I pay in USD.", "in usd please", "$12", "12 dollars", "in US-Dollar", "12 bucks"),
            *("用美元支付", "12ドルで", "1200円", "в долларах", "12달러로", "بالدولار", "12 zł"),
            *("12 dolarów", "12 ดอลลาร์", "12 BTC"),
            *("12 dólares", "£12", "12 Franken", "in yen", "12 won", "12 try", "CHF 12", "₹12"),
            *("12 EUR or else GBP", "Not in euros.", "anything but EUR", "in the local currency"),
            *("all but euros", "dont use euros", "没有欧元"),
        ],
    ),
    "billing_currency": (
        options("usd", "cad"),
        "usd",
        ["$12", "12 dollars", "12 US dollars", "12美元"],
        ["12 Canadian dollars", "CA$12", "S$12", "12 CAD", "12 euros", "12元"],
    ),
    "country": (
        TEXT,
        "DE",
        ["Send it to us in a box at 12 am.", "Ship to Germany.", "nach Deutschland"],
        ["Ship to France.", "to the US", "to the UK", "nach Österreich", "寄到日本", "во Францию"],
    ),
    "lang": (
        options("en", "de", "it"),
        "en",
        ["Summarize it.", "in English"],
        ["in German", "auf Italienisch", "en français", "use de"],
    ),
    "unit": (
        options("cm", "in"),
        "cm",
        ["Put it in a box of 12.", "12 cm, and 2 kg"],
        ["12 in", "12 inches", "12 Zoll", "in meters"],
    ),
    "order_priority": (
        options("low", "normal", "urgent"),
        "normal",
        ["Follow my order up.", "Normal priority."],
        ["I need it urgently", "LOW", "top priority", "asap"],
    ),
    "size": (options("S", "M", "L"), "M", ["It's a shirt.", "size M"], ["One in L.", "size large"]),
    "paper": (TEXT, "A4", ["Print it.", "on A4"], ["on A3"]),
    "zone": (
        TEXT,
        "Europe/Berlin",
        ["at noon"],
        ["in America/New_York", "UTC+2", "noon PT", "Tokyo time"],
    ),
    "locale": (TEXT, "en-US", ["Write it.", "in en-US"], ["in en-GB", "in French"]),
    "scale": (TEXT, "celsius", ["Is it warm?", "in °C"], ["in °F", "in Fahrenheit"]),
    "quantity": (
        WHOLE,
        1,
        ["A lamp for twelve.", "One lamp, ref. A-77, on 3 May 2027"],
        ["3 lamps for 12", "drei Lampen", "三个", "a dozen for 12", "12 for 12", "double quantity"],
    ),
    "start": (TEXT, "09:00", ["Room 12, on Monday"], ["at 3 pm", "um 14:30"]),
    "dry_run": (FLAG, False, ["Run it."], ["Just a dry run.", "dryRun=true", "--dry-run"]),
    "send_notification": (FLAG, True, ["Book it."], ["Don't notify anyone."]),
    "tags": (listed(options("vip", "trial")), [], ["Add Mira."], ["Mira is a VIP", "Tag her."]),
    "box": (closed(wrapped=FLAG), {"wrapped": False}, ["A lamp."], ["Wrap it."]),
}


def filled(key, sent=None, **context):
    schema, default = FIELDS[key][:2]
    policy = {"framing": True, "defaults": {f"/{key}": default}}
    if key == "order_priority":
        policy["aliases"] = {f"/{key}": {"asap": "urgent"}}
    schema = closed(["note"], total=WHOLE, note=TEXT, **{key: schema})
    outcome = repaired(schema, sent or {"total": 12}, context=context, name="order", repair=policy)
    assert outcome.contract[key] == default if outcome.accepted else outcome.reason == "invalid"
    return outcome.accepted


@pytest.mark.parametrize("key", FIELDS)
def test_a_request_that_agrees_or_says_nothing_leaves_the_default(key):
    assert [text for text in FIELDS[key][2] if not filled(key, request=text)] == []


@pytest.mark.parametrize("key", FIELDS)
def test_a_request_that_names_another_value_blocks_it(key):
    assert [text for text in FIELDS[key][3] if filled(key, request=text)] == []


@pytest.mark.parametrize(
    "shape",
    [
        lambda text: ["Hello.", text],
        lambda text: [{"role": "user", "content": text}],
        lambda text: [{"role": "user", "content": [{"type": "text", "text": text}]}],
        lambda text: {"form": {"remarks": text}},
    ],
)
def test_a_request_of_any_shape_is_read(shape):
    assert filled("currency", request=shape("Twelve."))
    assert not filled("currency", request=shape("Twelve dollars."))


def test_a_form_states_values_by_its_keys_and_numbers():
    assert not filled("dry_run", request={"dryRun": True})
    assert not filled("quantity", request={"lamps": 3})


@pytest.mark.parametrize(
    "reply",
    [
        '<think>She pays %s.</think>{"total": 12}',
        'She pays %s.\n</think>\n{"total": 12}',
        '{"total": 12 /* paid %s */, "note": ""}',
        '{"total": 12, "note": "paid %s"}',
    ],
)
def test_the_reply_is_read_too(reply):
    assert filled("currency", (reply % "by card").encode())
    assert not filled("currency", (reply % "in dollars").encode())


def test_a_fence_label_is_no_statement():
    schema = closed(format=options("json", "csv"))
    policy = {"framing": True, "defaults": {"/format": "csv"}}
    assert repaired(schema, b"```json\n{}\n```", repair=policy).accepted


@pytest.mark.parametrize("text", ["word " * 30_000, "12 " * 1001], ids=["words", "numbers"])
def test_a_request_too_long_to_read_blocks_it(text):
    assert not filled("currency", request=text)
