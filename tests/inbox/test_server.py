"""The page's server, over plain HTTP: whom it refuses, and what it does with a bad form."""

import html
import http.client
import json
import re
import socket
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import psutil
import pytest

from micropatch.demo import METRIC
from micropatch.inbox.file_store import FileStore
from micropatch.inbox.store import Scope
from micropatch.inbox.web.server import ROUTES
from micropatch.inbox.web.site import Site
from support.browser import serving
from support.operating import accepted_in, asking, call, lines, repaired, trips


class Inbox:
    def __init__(self, file, link):
        self.file, self.port, self.token = file, urlsplit(link).port, urlsplit(link).query

    def fill(self, count=2):
        """Puts a new file in the old one's place. Returns the group's path and a good form."""
        repaired(self.file.parent, *asking(count))
        return self.group_form()

    def group_form(self):
        (group,) = lines(call("inbox", "--file", self.file).stdout)
        members = lines(call("inbox", "--file", self.file, "--group", group["group"]).stdout)
        form = {
            "member": [f"sha256:{each['fingerprint']}" for each in members],
            "name": json.dumps(METRIC),
            "pick0": '"net_margin"',
            "by": "me",
            "do": "answer",
        }
        return re.search(r"/group\?[^\"]*(key=[0-9a-f]+)", self.ask("/")[1]).expand(
            r"/group?\1"
        ), form

    def follow(self, reply):
        """The page that a reply leads to."""
        return self.follow(self.ask(reply[1])) if reply[0] == 303 else reply[1]

    def ask(self, path, form=None, *, token=None, **headers):
        body = urlencode(form, doseq=True) if isinstance(form, dict) else form
        token = self.token if token is None else token
        address = path if "token=" in path else f"{path}{'&' if '?' in path else '?'}{token}"
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request("GET" if form is None else "POST", address, body, headers)
            reply = connection.getresponse()
            return reply.status, reply.getheader("Location") or reply.read().decode()
        finally:
            connection.close()


@pytest.fixture(scope="module")
def inbox(tmp_path_factory):
    file = repaired(tmp_path_factory.mktemp("inbox"), *asking(1))
    with serving("--file", file, "--type", "analysis") as link:
        yield Inbox(file, link)


def test_it_listens_on_loopback_alone(inbox):
    sockets = [each for child in psutil.Process().children() for each in child.net_connections()]
    assert {each.laddr.ip for each in sockets if each.laddr.port == inbox.port} == {"127.0.0.1"}


def test_it_refuses_a_wrong_token_and_other_origins_and_hosts(inbox):
    path, form = inbox.fill()
    before = inbox.file.read_bytes()
    for wrong in [
        {"token": ""},
        {"token": inbox.token[:-1]},
        {"token": "token=%C3%A9%FF"},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{inbox.port + 1}"},
        {"Host": f"other.example:{inbox.port}"},
    ]:
        for status, page in (inbox.ask("/", **wrong), inbox.ask(path, form, **wrong)):
            assert (status, "is meant" in page, inbox.token in page) == (403, False, False), wrong
    assert inbox.file.read_bytes() == before
    assert inbox.ask(path, form, Origin=f"http://127.0.0.1:{inbox.port}")[0] == 303


def test_a_bad_form_is_explained_and_changes_nothing(inbox):
    path, form = inbox.fill()
    before = inbox.file.read_bytes()
    for sent, status, words in [
        (form | {"member": []}, 400, "no record is ticked"),
        (form | {"by": " "}, 400, "give your name"),
        (form | {"pick0": "[1"}, 400, "reload it"),
        (form | {"name": "[1]"}, 400, "reload it"),
        (form | {"name": '"/other"'}, 400, "asks for /other"),
        (form | {"pick0": ""}, 400, "choose or type a value"),
        (form | {"typed0": "revenue"}, 400, "give only one"),
        (form | {"do": "", "note": "a note"}, 400, "press the button"),
        (form | {"do": "dismiss"}, 200, "Dismiss 2 records for good?"),
        (form | {"do": "dismiss", "note": "n" * 1001}, 400, "the most is 1,000"),
        (form | {"member": "sha256:0"}, 409, "Nothing was done"),
        (b"", 400, "no record is ticked"),
        (b"by=\xff", 400, "not UTF-8"),
        (b"n" * (2**20 + 1), 413, "over 1 MiB"),
    ]:
        got, page = inbox.ask(path, sent)
        assert (got, words in page) == (status, True), words
    pages = {"/group?key=nonsense": 409, "/record?key=1": 409, "/x": 404, "/?page=%C2%B2": 200}
    pages |= {"/search?q=%FF%ED%A0%80&self=1&path=2&page=0": 200, "/dismissed?by=%00": 200}
    assert {each: inbox.ask(each)[0] for each in pages} == pages
    assert inbox.file.read_bytes() == before


def test_a_double_click_gets_one_verdict_and_a_second_person_is_told(inbox):
    path, form = inbox.fill(3)
    first = inbox.ask(path, form | {"once": "a"})
    assert inbox.ask(path, form | {"once": "a"}) == first
    assert "3 accepted" in inbox.follow(first)
    second = inbox.follow(inbox.ask(path, form | {"once": "b"}))
    assert ("already been decided" in second, "q0 and 2 more: me answered" in second) == (
        True,
        True,
    )
    assert len(accepted_in(inbox.file)) == 3


def test_a_damaged_newer_or_missing_file_is_an_error_page_until_it_is_mended(inbox):
    path, form = inbox.fill()
    clean = inbox.file.read_bytes()
    newer = clean.splitlines()[0].replace(b'"version":1', b'"version":2', 1)
    for line, status, words in [(b"{oops", 200, "outcomes.jsonl:3"), (newer, 503, "version 2")]:
        inbox.file.write_bytes(before := clean + line + b"\n")
        for wanted, (got, page) in [(status, inbox.ask("/")), (503, inbox.ask(path, form))]:
            assert (got, words in page) == (wanted, True)
        assert inbox.file.read_bytes() == before
    inbox.file.unlink()
    assert inbox.ask("/")[0] == 503
    inbox.file.write_bytes(clean)
    assert "2 open records" in inbox.ask("/")[1]


def test_the_server_refuses_one_value_for_records_that_may_need_different_ones(tmp_path):
    file = repaired(tmp_path, *trips(3), type="trip")
    before = file.read_bytes()
    with serving("--file", file, "--type", "trip") as link:
        inbox = Inbox(file, link)
        path, form = inbox.group_form()
        status, page = inbox.ask(path, form | {"name": '"/nights"', "pick0": "13"})
    assert (status, "answer these records one by one" in page) == (400, True)
    assert file.read_bytes() == before


@pytest.mark.parametrize("release", ["v1", "v1_extended"])
def test_every_failure_that_a_release_stored_has_its_pages(tmp_path, release):
    stored = (Path(__file__).parents[1] / "formats" / release / "outcomes.jsonl").read_bytes()
    (file := tmp_path / "outcomes.jsonl").write_bytes(stored)
    failed = [each for each in lines(stored) if each["status"] == "failed"]
    types = {each["type"] for each in failed}
    site = Site(FileStore(file, print), Scope(), "me")
    site.routes = ROUTES

    def page(path, **query):
        reply = site.reply(path, query, None)
        assert reply.status in (200, 303), reply.html
        return reply.html

    groups = re.findall(r"/group\?[^\"]*key=([0-9a-f]+)", page("/"))
    records = re.findall(r"key=sha256%3A([0-9a-f]+)", page("/search"))
    for key in groups:
        page("/group", key=key)
    shown = "".join(page("/record", key=f"sha256:{key}") for key in records)
    assert groups
    assert [each["id"] for each in failed if html.escape(each["id"]) not in shown] == []
    assert ("Nobody has dismissed" in page("/dismissed")) == ("(dismissed)" not in types)


def test_a_port_that_is_taken_is_a_clear_error(inbox):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        words = ("--type", "analysis", "--by", "me", "--port", taken.getsockname()[1])
        done = call("inbox", "--web", "--file", inbox.file, *words)
    assert (done.exit_code, "another --port" in done.stderr) == (2, True)
