"""A real Chromium, and `micropatch inbox --web` as a process for it to visit."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest

from support.operating import start

WIDE, NARROW = (1200, 800), (360, 740)
_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    # With these it talks to the page alone.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextlib.contextmanager
def chromium():
    from selenium import webdriver

    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in _FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):  # root cannot have the sandbox
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        resize(browser, WIDE)
        yield browser


def resize(browser, size):
    """The viewport, since a window cannot be as narrow as a phone."""
    metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


class Visitor:
    """A person at the browser. With SCREENSHOTS=FOLDER, `look` saves what they see."""

    def __init__(self, browser):
        self.browser = browser

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def one(self, selector):
        (element,) = self.all(selector)
        return element

    def texts(self, selector):
        """The visible text of each element, fetched in one call since there may be hundreds."""
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.innerText.trim())"
        return self.browser.execute_script(script, selector)

    def text(self, selector="main"):
        return "\n".join(self.texts(selector))

    def leave_by(self, act):
        """Do what leads to another page, and wait until that has the focus where it wants it."""
        from selenium.common.exceptions import WebDriverException
        from selenium.webdriver.support.wait import WebDriverWait

        self.browser.execute_script("window.old = true")
        act()
        arrived = """return !window.old && document.readyState == "complete"
            && [null, document.activeElement].includes(document.querySelector("[autofocus]"))"""
        waiting = WebDriverWait(self.browser, 60, 0.05, [WebDriverException])
        waiting.until(lambda browser: browser.execute_script(arrived))

    def open(self, link):
        self.leave_by(lambda: self.browser.get(link))

    def back(self):
        self.leave_by(self.browser.back)

    def control(self, words):
        """The first link, button, label or summary that has these words."""
        kinds = "self::a or self::button or self::label or self::summary"
        return self.browser.find_element("xpath", f"//*[{kinds}][contains(., '{words}')]")

    def click(self, words):
        """Follow a link or press a button that leads to another page."""
        self.leave_by(self.control(words).click)

    def press(self, *keys):
        from selenium.webdriver import ActionChains

        ActionChains(self.browser).send_keys(*keys).perform()

    def enter(self, *keys):
        self.leave_by(lambda: self.press(*keys, "\n"))

    def is_in_view(self, selector):
        script = """return [...document.querySelectorAll(arguments[0])].some(element => {
            const box = element.getBoundingClientRect();
            return box.height > 0 && box.top >= 0 && box.bottom <= innerHeight })"""
        return self.browser.execute_script(script, selector)

    def look(self, name):
        """Check that nothing sticks out sideways, at either width."""
        for label, size in (("narrow", NARROW), ("wide", WIDE)):
            resize(self.browser, size)
            assert self.browser.execute_script("return document.body.scrollWidth <= innerWidth")
            if folder := os.environ.get("SCREENSHOTS"):
                self.browser.save_screenshot(Path(folder, f"{name}-{label}.png"))


@contextlib.contextmanager
def serving(*words):
    """The link that the command prints. It must end quietly when it is told to."""
    with start("inbox", "--web", "--by", "me", *words) as process:
        try:
            link = process.stdout.readline().decode().strip()
            assert link.startswith("http://127.0.0.1:"), process.stderr.read()
            yield link
        finally:
            process.terminate()
        assert (b"Traceback" in process.stderr.read(), process.wait(30)) == (False, 0)
