import pytest

from support.browser import Visitor, chromium


@pytest.fixture(scope="session")
def visitor():
    """One browser for all the tests of the pages, since starting it is slow."""
    with chromium() as browser:
        yield Visitor(browser)
