"""The audit's pages in a real browser. The model is scripted."""

import contextlib
import json

import pytest

from micropatch import Gate
from micropatch.streams.models.scripted import ScriptedModel
from support import private
from support.auditing import drawn_ids, figures, orders_file, sent_orders
from support.browser import serving
from support.kafka_backend import flow_of, local_worker
from support.operating import call, lines, repaired, start, submission
from support.types import order, write_type

pytestmark = pytest.mark.browser


@contextlib.contextmanager
def auditing(*words):
    """The link that `audit --web` prints."""
    with start("audit", "--web", "--by", "me", *words) as process:
        try:
            yield process.stdout.readline().decode().strip()
        finally:
            process.terminate()
        assert (b"Traceback" in process.stderr.read(), process.wait(30)) == (False, 0)


def press(visitor, text):
    control = visitor.browser.find_element("xpath", f"//*[self::a or self::button][.='{text}']")
    visitor.leave_by(control.click)


def type_in(visitor, id, keys):
    field = visitor.one(f"#{id}")
    field.clear()
    field.send_keys(keys)


def go_through_three(visitor, link, where, file_option):
    first, second, third = drawn_ids(*where)
    visitor.open(link)
    assert "3 drawn: 0 right, 0 wrong, 3 not marked" in visitor.text()
    press(visitor, "Mark the next one")
    assert visitor.text(".request") == f"Make it {first[1:]}"
    assert visitor.text(".changes").endswith(f'"many" → {first[1:]}')
    visitor.look("audit-repair")
    press(visitor, "Right")

    assert visitor.text(".banner") == f"{first} is marked right"
    type_in(visitor, "value0", "lots\n")  # Enter must not decide anything
    press(visitor, "Wrong")
    assert "must be a valid `order`" in visitor.text(".banner")
    assert visitor.one("#value0").get_attribute("value") == "lots"
    visitor.look("audit-refused")
    type_in(visitor, "value0", "1000")
    press(visitor, "Right")
    assert "a right value goes with a wrong mark" in visitor.text(".banner")
    press(visitor, "Wrong")

    assert third in visitor.text(".facts")
    press(visitor, "Audit")
    assert "3 drawn: 1 right, 1 wrong, 1 not marked" in visitor.text()
    visitor.look("audit")
    press(visitor, first)
    assert "Marked right by me" in visitor.text(".decide")
    type_in(visitor, "by", "Noor")
    press(visitor, "Wrong")
    press(visitor, "Right")
    assert "3 drawn: 1 right, 2 wrong, 0 not marked" in visitor.text()
    assert visitor.text().count("by Noor") == 2

    assert [figures(*where)["overall"][key] for key in ("marked", "wrong")] == [3, 2]
    cases = lines(call("inbox", *file_option, *where, "--export").stdout)
    totals = {case["id"]: case["expected"] and case["expected"]["total"] for case in cases}
    assert totals == {first: None, second: 1000, third: int(third[1:])}


def test_on_a_file(visitor, tmp_path):
    file = orders_file(tmp_path, by_model=10, by_code=0)
    with auditing(file, "--sample", 3, "--type", tmp_path / "order.yaml") as link:
        go_through_three(visitor, link, [file], ["--file"])


def test_on_kafka(visitor, topics, tmp_path):
    where = ("--broker", topics.address, "--prefix", topics.prefix)
    kind, model, records = sent_orders(tmp_path, by_model=10, by_code=0)
    with local_worker(topics, flow_of([kind], model)) as worker:
        topics.send(records)
        worker.await_verdicts(len(records))
    with auditing(*where, "--sample", 3, "--type", kind) as link:
        go_through_three(visitor, link, where, [])


def test_a_double_click_does_not_mark_the_next_repair_unseen(visitor, tmp_path):
    def click_right(number):
        box = visitor.one("[value=right]").rect
        event = {"x": box["x"] + 9, "y": box["y"] + 9, "button": "left", "clickCount": number}
        for kind in ("mousePressed", "mouseReleased"):
            visitor.browser.execute_cdp_cmd("Input.dispatchMouseEvent", event | {"type": kind})

    file = orders_file(tmp_path, by_model=3, by_code=0)
    with auditing(file, "--sample", 3) as link:
        visitor.open(link)
        press(visitor, "Mark the next one")
        visitor.leave_by(lambda: click_right(1))
        click_right(2)
        press(visitor, "Audit")
        assert "1 right, 0 wrong, 2 not marked" in visitor.text()


def test_a_draw_from_the_inbox_shows_markup_as_text_and_fits_a_phone(visitor, tmp_path):
    markup = "<img src=x onerror=alert(1)>" + "w" * 300
    kind = write_type(tmp_path, repair={"framing": True, "enums": ["/status"]})
    raw = f"```json\n{json.dumps(order(status='open', note=markup))}\n```"
    file = repaired(tmp_path, submission(raw, markup, context={"request": markup}), type=kind)
    with serving("--file", file, "--type", kind) as link:
        visitor.open(link)
        press(visitor, "Audit")
        assert "Nothing has been drawn" in visitor.text()
        visitor.look("audit-empty")
        for button in ("Draw", "Mark the next one"):
            press(visitor, button)
            assert markup in visitor.text() and not visitor.all("img")
            visitor.look(f"audit-markup-{button.split()[0].lower()}")
        assert visitor.text(".raw") == raw


@pytest.mark.parametrize("is_private", [True, False], ids=["private", "control"])
def test_no_page_has_a_private_value(visitor, tmp_path, is_private):
    kind, file = private.write_type(tmp_path, is_private), tmp_path / "outcomes.jsonl"
    model = ScriptedModel(private.answer)
    gate = Gate.load(kind, patch_model=model, primary_model=model, keep=file)
    for each in private.submissions(seed=2, rounds=1):
        gate.repair(each["raw"], id=each["id"], context=each["context"])
    with auditing(file, "--sample", 100, "--type", kind) as link:
        visitor.open(link)
        pages = [visitor.browser.page_source]
        links = [a.get_attribute("href") for a in visitor.all("li a")]
        for address in links:
            visitor.open(address)
            pages.append(visitor.browser.page_source)
        for value in (f"/pin={private.DIGITS}x", f"/pin={private.DIGITS}1", ""):
            visitor.open(links[-1])
            type_in(visitor, "other", value)
            press(visitor, "Wrong")
            pages.append(visitor.browser.page_source)
        visitor.open(links[-1])
        assert "Marked wrong" in visitor.text()
        pages.append(visitor.browser.page_source)
    assert len(links) > 8
    assert bool(private.leaks(pages)) != is_private, private.leaks(pages)[:3]
