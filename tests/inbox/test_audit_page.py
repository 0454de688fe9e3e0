"""The audit's pages in a real browser. The model is scripted."""

import contextlib
import json

import pytest
from selenium.webdriver.support.expected_conditions import staleness_of
from selenium.webdriver.support.wait import WebDriverWait

from micropatch import Gate
from micropatch.streams.models.scripted import ScriptedModel
from support import private
from support.auditing import drawn_ids, figures, orders_file, sent_orders
from support.browser import chromium, resize, serving
from support.kafka_backend import flow_of, local_worker
from support.operating import call, lines, repaired, start, submission
from support.types import order, write_type

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@contextlib.contextmanager
def auditing(*words):
    """The link that `audit --web` prints."""
    with start("audit", "--web", "--by", "me", *words) as process:
        try:
            yield process.stdout.readline().decode().strip()
        finally:
            process.terminate()
        assert (b"Traceback" in process.stderr.read(), process.wait(30)) == (False, 0)


def press(browser, text):
    element = browser.find_element("xpath", f"//*[self::a or self::button][.='{text}']")
    element.click()
    WebDriverWait(browser, 60, 0.05).until(staleness_of(element))


def text(browser, selector="main"):
    return browser.find_element("css selector", selector).text


def type_in(browser, id, keys):
    field = browser.find_element("id", id)
    field.clear()
    field.send_keys(keys)


def go_through_three(browser, link, where, file_option):
    first, second, third = drawn_ids(*where)
    browser.get(link)
    assert "3 drawn: 0 right, 0 wrong, 3 not marked" in text(browser)
    press(browser, "Mark the next one")
    assert text(browser, ".request") == f"Make it {first[1:]}"
    assert text(browser, ".changes").endswith(f'"many" → {first[1:]}')
    press(browser, "Right")

    assert text(browser, ".banner") == f"{first} is marked right"
    type_in(browser, "value0", "lots\n")  # Enter must not decide anything
    press(browser, "Wrong")
    assert "must be a valid `order`" in text(browser, ".banner")
    assert browser.find_element("id", "value0").get_attribute("value") == "lots"
    type_in(browser, "value0", "1000")
    press(browser, "Right")
    assert "a right value goes with a wrong mark" in text(browser, ".banner")
    press(browser, "Wrong")

    assert third in text(browser, ".facts")
    press(browser, "Audit")
    assert "3 drawn: 1 right, 1 wrong, 1 not marked" in text(browser)
    press(browser, first)
    assert "Marked right by me" in text(browser, ".decide")
    type_in(browser, "by", "Noor")
    press(browser, "Wrong")
    press(browser, "Right")
    assert "3 drawn: 1 right, 2 wrong, 0 not marked" in text(browser)
    assert text(browser).count("by Noor") == 2

    assert [figures(*where)["overall"][key] for key in ("marked", "wrong")] == [3, 2]
    cases = lines(call("inbox", *file_option, *where, "--export").stdout)
    totals = {case["id"]: case["expected"] and case["expected"]["total"] for case in cases}
    assert totals == {first: None, second: 1000, third: int(third[1:])}


def test_on_a_file(browser, tmp_path):
    file = orders_file(tmp_path, by_model=10, by_code=0)
    with auditing(file, "--sample", 3, "--type", tmp_path / "order.yaml") as link:
        go_through_three(browser, link, [file], ["--file"])


def test_on_kafka(browser, topics, tmp_path):
    where = ("--broker", topics.address, "--prefix", topics.prefix)
    kind, model, records = sent_orders(tmp_path, by_model=10, by_code=0)
    with local_worker(topics, flow_of([kind], model)) as worker:
        topics.send(records)
        worker.await_verdicts(len(records))
    with auditing(*where, "--sample", 3, "--type", kind) as link:
        go_through_three(browser, link, where, [])


def test_a_draw_from_the_inbox_shows_markup_as_text_and_fits_a_phone(browser, tmp_path):
    markup = "<img src=x onerror=alert(1)>" + "w" * 300
    kind = write_type(tmp_path, repair={"framing": True, "enums": ["/status"]})
    raw = f"```json\n{json.dumps(order(status='open', note=markup))}\n```"
    file = repaired(tmp_path, submission(raw, markup, context={"request": markup}), type=kind)
    resize(browser, (360, 800))
    with serving("--file", file, "--type", kind) as link:
        browser.get(link)
        press(browser, "Audit")
        assert "Nothing has been drawn" in text(browser)
        for button in ("Draw", "Mark the next one"):
            press(browser, button)
            assert markup in text(browser) and not browser.find_elements("tag name", "img")
            assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
        assert text(browser, ".raw") == raw
    resize(browser, (1200, 800))


@pytest.mark.parametrize("is_private", [True, False], ids=["private", "control"])
def test_no_page_has_a_private_value(browser, tmp_path, is_private):
    kind, file = private.write_type(tmp_path, is_private), tmp_path / "outcomes.jsonl"
    model = ScriptedModel(private.answer)
    gate = Gate.load(kind, patch_model=model, primary_model=model, keep=file)
    for each in private.submissions(seed=2, rounds=1):
        gate.repair(each["raw"], id=each["id"], context=each["context"])
    with auditing(file, "--sample", 100, "--type", kind) as link:
        browser.get(link)
        pages = [browser.page_source]
        links = [a.get_attribute("href") for a in browser.find_elements("css selector", "li a")]
        for address in links:
            browser.get(address)
            pages.append(browser.page_source)
        for value in (f"/pin={private.DIGITS}x", f"/pin={private.DIGITS}1"):  # refused, then kept
            type_in(browser, "other", value)
            press(browser, "Wrong")
            pages.append(browser.page_source)
        browser.get(links[-1])
        assert "Marked wrong" in text(browser)
        pages.append(browser.page_source)
    assert len(links) > 8
    assert bool(private.leaks(pages)) != is_private, private.leaks(pages)[:3]
