"""The page, in a real Chromium. With SCREENSHOTS=FOLDER it also saves what it saw."""

import os
from pathlib import Path

import pytest
from selenium.common.exceptions import WebDriverException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from micropatch.demo.contracts import CONTEXT, METRIC, analysis
from support.browser import NARROW, WIDE, chromium, resize, serving
from support.operating import (
    AMBIGUOUS,
    SETTLED,
    accepted_in,
    asking,
    call,
    lines,
    repaired,
    submission,
)
from support.types import order, write_type

REQUESTS = [
    "Why did our margin fall this month, after tax and interest?",
    "What drove the drop in bottom-line margin month to date?",
    "Why is the margin on goods sold so low in August?",
    "Warum ist die Marge nach Steuern diesen Monat gesunken?",
    "Explain this month's margin to the board, all costs included",
]
MARKUP = '</mark><img src=x onerror="document.title=1"><script>document.title=1</script>{{ 7*7 }}'


class Visitor:
    def __init__(self, browser):
        self.browser = browser

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return [element.text for element in self.all(selector)]

    def leave_by(self, act):
        """Do what leads to another page, and wait until that has the focus where it wants it."""
        self.browser.execute_script("window.old = true")
        act()
        arrived = """return !window.old && document.readyState == "complete"
            && [null, document.activeElement].includes(document.querySelector("[autofocus]"))"""
        waiting = WebDriverWait(self.browser, 60, 0.05, [WebDriverException])
        waiting.until(lambda browser: browser.execute_script(arrived))

    def open(self, link):
        self.leave_by(lambda: self.browser.get(link))

    def click(self, words):
        path = f"//*[self::a or self::button][contains(., '{words}')]"
        self.leave_by(self.browser.find_element(By.XPATH, path).click)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def enter(self, *keys):
        self.leave_by(lambda: self.press(*keys, Keys.ENTER))

    def look(self, name):
        """At either width, nothing may stick out sideways."""
        for label, size in (("narrow", NARROW), ("wide", WIDE)):
            resize(self.browser, size)
            assert self.browser.execute_script("return document.body.scrollWidth <= innerWidth")
            if folder := os.environ.get("SCREENSHOTS"):
                self.browser.save_screenshot(Path(folder, f"{name}-{label}.png"))


@pytest.fixture(scope="module")
def visitor():
    with chromium() as browser:
        yield Visitor(browser)


def test_a_person_works_the_queue_until_it_is_empty(visitor, tmp_path, monkeypatch):
    margins = [
        submission(AMBIGUOUS, f"q-{n}", context=CONTEXT | {"request": request})
        for n, request in enumerate(REQUESTS, 17)
    ]
    file = repaired(tmp_path, *margins, *asking(2, "profit", "p"), submission("Sorry, no.", "r"))
    monkeypatch.chdir(tmp_path)
    with serving("--file", file.name, "--type", "analysis") as link:
        visitor.open(link)
        assert visitor.texts(".count") == ["5", "2", "1"]
        visitor.look("groups")

        # By keyboard alone: open the first group, untick a request, and choose a candidate.
        visitor.enter()
        assert visitor.texts(".request") == REQUESTS
        assert visitor.texts(".contract mark") == ['"margin"']
        assert visitor.texts(".candidates button") == ["gross_margin", "net_margin"]
        visitor.press(Keys.TAB * 7, Keys.SPACE)
        visitor.look("group")
        visitor.enter(Keys.TAB * 7)
        assert visitor.texts("h1") == ["4 accepted"]
        assert visitor.texts(".contract mark") == ['"net_margin"']
        visitor.look("verdict")
        accepted = {each["id"]: each["contract"] for each in accepted_in(file)}
        assert accepted == {f"q-{n}": SETTLED for n in (17, 18, 20, 21)}

        before = file.read_bytes()
        visitor.leave_by(visitor.browser.refresh)
        assert (visitor.texts("h1"), file.read_bytes()) == (["4 accepted"], before)

        visitor.enter()
        assert visitor.texts(".count") == ["2", "1", "1"]
        visitor.click('"profit"')
        visitor.all("#note")[0].send_keys("load test, 負荷")
        visitor.enter()
        assert visitor.texts("h1") == ["2 dismissed"]

        visitor.enter()
        visitor.click('"margin"')
        visitor.click("Send")
        assert visitor.texts("[role=alert]") == ["Nothing was done: type a value to send."]
        visitor.look("slip")
        visitor.all("[name=typed]")[0].send_keys("no such metric")
        visitor.enter()
        assert visitor.texts("h1") == ["Not accepted"]
        visitor.look("refused")

        # Someone else answers while this page is open.
        visitor.enter()
        visitor.click('"margin"')
        other = ("--type", "analysis", "--by", "you", "q-19", f"{METRIC}=gross_margin")
        assert call("answer", "--file", file, *other).exit_code == 0
        visitor.click("net_margin")
        assert "already been answered" in visitor.texts("[role=alert]")[0]
        visitor.look("stale")
        assert [each["contract"] for each in accepted_in(file)[4:]] == [
            analysis({METRIC: "gross_margin"})
        ]

        visitor.enter()
        visitor.enter()
        assert visitor.texts(".raw") == ["Sorry, no."]
        visitor.look("unreadable")
        visitor.click("Dismiss")
        visitor.enter()
        assert visitor.texts("h1") == ["Nothing is open"]
        visitor.look("empty")
    notes = lines(call("inbox", "--file", file, "--dismissed").stdout)
    assert [(each["id"], each["by"], each["note"]) for each in notes] == [
        ("p0", "me", "load test, 負荷"),
        ("p1", "me", "load test, 負荷"),
        ("r", "me", ""),
    ]


def test_markup_stays_text_and_nothing_opens_without_the_token(visitor, tmp_path):
    type = write_type(tmp_path)
    contract = order(status=MARKUP, note="\u202e" + "w" * 300) | {MARKUP: "שלום"}
    file = repaired(tmp_path, submission(contract, MARKUP, context={"request": MARKUP}), type=type)

    def is_text(name):
        assert "<img src=x" in visitor.texts("main")[0]
        assert "\u202e" not in visitor.texts("main")[0]
        assert visitor.all("img, script") == []
        assert visitor.browser.title.endswith("micropatch inbox")
        visitor.look(name)

    with serving("--file", file, "--type", type) as link:
        visitor.browser.get_log("browser")
        visitor.open(link)
        is_text("markup-groups")
        visitor.enter()
        is_text("markup-group")
        assert visitor.texts(".request") == [MARKUP]
        address = visitor.browser.current_url
        visitor.all("[name=typed]")[0].send_keys("DONE")
        visitor.enter()
        is_text("markup-verdict")
        assert accepted_in(file)[0]["contract"] == contract | {"status": "DONE"}
        assert visitor.browser.get_log("browser") == []  # no request was blocked or failed

        for each in (link, address):
            visitor.open(each.partition("?")[0])
            assert visitor.texts("h1") == ["This link does not open the inbox"]
            assert link.partition("=")[2] not in visitor.browser.page_source
        visitor.look("no-token")
