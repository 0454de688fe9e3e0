"""A real Chromium, and `micropatch inbox --web` as a process for it to visit."""

import contextlib
import os
import shutil

import pytest

from support.operating import start

WIDE, NARROW = (1200, 800), (390, 844)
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
