"""The page, in a real Chromium, on a file and on the real broker.

With SCREENSHOTS=FOLDER the tests also save what they saw; docs/inbox.png is `group-wide.png`.
"""

import contextlib
import json
import re
from urllib.parse import urlencode

import pytest
from selenium.webdriver import Keys

from micropatch.demo import CONTEXT, METRIC, analysis
from support.browser import NARROW, WIDE, resize, serving
from support.kafka_backend import flow_of, local_worker
from support.operating import AMBIGUOUS, SETTLED, asking, call, lines, submission, trips
from support.types import write_type

pytestmark = pytest.mark.browser
ON_BOTH = pytest.mark.parametrize(
    "inbox", ["file", pytest.param("kafka", marks=pytest.mark.kafka)], indirect=True
)

REQUESTS = [
    "Why did our margin fall this month, after tax and interest?",
    "What drove the drop in bottom-line margin month to date?",
    "Why is the margin on goods sold so low in August?",
    "Warum ist die Marge nach Steuern diesen Monat gesunken?",
    "Explain this month's margin to the board, all costs included",
]
MARGINS = [
    submission(AMBIGUOUS, f"q-{n}", context=CONTEXT | {"request": request})
    for n, request in enumerate(REQUESTS, 17)
]
MARKUP = '</mark><img src=x onerror="document.title=1"><script>document.title=1</script>{{ 7*7 }}'
CARD = "4111222233334444"
BOOKING_SCHEMA = {
    "type": "object",
    "properties": {
        "guest": {"type": "string"},
        "room": {"enum": ["single", "double"]},
        "extra_rooms": {"type": "array", "items": {"enum": ["single", "double"]}},
        "floor": {"enum": [f"floor {n}" for n in range(40)]},
        "arrival": {"type": "string", "format": "date"},
        "postcode": {"type": "string"},
        "phone": {"type": ["string", "null"]},
        "currency": {"enum": ["EUR", "USD"]},
        "card": {"type": "string", "pattern": "^[0-9]{16}$"},
        "wishes": {},
    },
    "required": ["guest", "room", "arrival", "postcode"],
    "additionalProperties": False,
}
REFUND_SCHEMA = {
    "type": "object",
    "properties": {"amount": {"type": "number"}, "to": {"type": "object"}},
}


def booking(id, request="A room, please", without=None, **changes):
    contract = {"guest": "g1", "room": "single", "arrival": "2026-08-09", "postcode": "10115"}
    contract = {key: value for key, value in (contract | changes).items() if key != without}
    return submission(contract, id, type="booking", context={"request": request})


def typed(type, submissions):
    return [each | {"type": type} for each in submissions]


class Inbox:
    """A served inbox on a file. `add` runs submissions through the gate, with no model."""

    def __init__(self, link, types, where):
        self.link, self.types, self.where = link, types, where
        self.type_flags = [f"--type={each}" for each in types]

    def add(self, *submissions):
        batch = "\n".join(map(json.dumps, submissions))
        done = call("repair", *self.type_flags, "--submissions", "-", input=batch)
        with self.where[1].open("ab") as file:
            file.write(done.stdout_bytes)

    def accepted(self):
        found = lines(self.where[1].read_bytes())
        return {each["id"]: each["contract"] for each in found if each["status"] == "accepted"}

    def call(self, *words):
        return call(*words, *self.where)

    def open_count(self):
        return sum(group["count"] for group in lines(self.call("inbox").stdout))


class KafkaInbox(Inbox):
    topics = worker = None
    sent = 0

    def add(self, *submissions):
        batch = "\n".join(map(json.dumps, submissions))
        assert call("publish", "--submissions", "-", *self.where, input=batch).exit_code == 0
        self.sent += len(submissions)
        self.worker.await_verdicts(self.sent)

    def accepted(self):
        return {
            each.id: json.loads(each.value) for each in self.topics.read("accepted")["accepted"]
        }


@pytest.fixture(scope="module")
def types(tmp_path_factory):
    folder = tmp_path_factory.mktemp("types")
    (folder / "guests.csv").write_text("identity,aliases\ng1,smith\ng2,smith\ng3,jones\n")
    policy = {"locked": ["/currency"], "repair": {"resolvers": {"/guest": "guests.csv"}}}
    return [
        "analysis",
        "trip",
        write_type(folder, BOOKING_SCHEMA, name="booking", **policy),
        write_type(folder, BOOKING_SCHEMA, name="payment", private=["/card"], **policy),
        write_type(
            folder, REFUND_SCHEMA, name="refund", confirm=["/amount", "/to"], private=["/to/card"]
        ),
    ]


@pytest.fixture(scope="module")
def file_inbox(tmp_path_factory, types):
    """One server for every test on a file. Each test empties the file first."""
    (file := tmp_path_factory.mktemp("inbox") / "outcomes.jsonl").touch()
    flags = [f"--type={each}" for each in types]
    with contextlib.ExitStack() as stack:
        with contextlib.chdir(file.parent):  # so that the page shows a short name
            link = stack.enter_context(serving("--file", file.name, *flags))
        yield Inbox(link, types, ["--file", file])


@pytest.fixture
def inbox(request, visitor, types):
    if getattr(request, "param", "file") == "file":
        inbox = request.getfixturevalue("file_inbox")
        inbox.where[1].write_bytes(b"")
        yield inbox
        visitor.browser.execute_script("sessionStorage.clear()")  # forget the ticks
        return
    topics = request.getfixturevalue("topics")
    where = ["--broker", topics.address, "--prefix", topics.prefix]
    with (
        local_worker(topics, flow_of(types), inline=True) as worker,
        serving("--wait=60", *where, *(f"--type={each}" for each in types)) as link,
    ):
        inbox = KafkaInbox(link, types, where)
        inbox.topics, inbox.worker = topics, worker
        yield inbox


def open_largest_group(visitor, inbox):
    visitor.open(inbox.link)
    visitor.enter()


def search(visitor, inbox, words):
    """Returns the ids that were found."""
    visitor.open(inbox.link.replace("/?", f"/search?{urlencode({'q': words})}&"))
    return visitor.texts(".results code")


def open_record(visitor, inbox, id):
    assert search(visitor, inbox, id)[0] == id
    visitor.leave_by(visitor.all(".results a")[0].click)


def type_answer(visitor, text, field=0):
    visitor.all(".typed")[field].send_keys(text)
    visitor.enter()


def choose(visitor, option):
    visitor.browser.find_element("xpath", f"//fieldset//label[contains(., '{option}')]").click()
    visitor.leave_by(visitor.one("[value=answer]").click)


def notice(visitor):
    return visitor.text("main > .banner")


@ON_BOTH
def test_the_choice_of_records_is_kept_and_its_count_is_in_view(visitor, inbox):
    inbox.add(*typed("analysis", [*MARGINS, *asking(2, "profit", "p")]))
    visitor.open(inbox.link)
    assert visitor.texts(".count") == ["5", "2"]
    visitor.look("groups")
    visitor.enter()
    assert visitor.texts(".request") == REQUESTS
    assert visitor.texts(".choices label") == ["gross_margin", "net_margin"]
    # The requests differ, so nothing is ticked until the person has ticked it.
    assert visitor.text(".toolbar .ticked") == "0 of 5 ticked"
    choose(visitor, "net_margin")
    assert notice(visitor) == "Nothing was done: no record is ticked"
    visitor.control("Tick all").click()
    visitor.control("on goods sold").click()

    visitor.click("q-20")
    assert visitor.texts(".contract mark") == ['"margin"']
    visitor.look("record")
    visitor.back()
    assert visitor.text(".toolbar .ticked") == "4 of 5 ticked"
    visitor.click("q-17")
    visitor.click("Back to the group")
    assert [box.is_selected() for box in visitor.all("[type=checkbox]")] == [1, 1, 0, 1, 1]
    assert visitor.text("[value=answer]") == "Answer 4 records"
    visitor.control("net_margin").click()
    visitor.look("group")

    choose(visitor, "net_margin")
    assert notice(visitor).startswith("4 accepted")
    visitor.control("Show an accepted contract").click()
    assert visitor.texts(".banner mark") == ['"net_margin"']
    visitor.look("accepted")
    visitor.leave_by(visitor.browser.refresh)
    assert visitor.texts(".request") == [REQUESTS[2]]
    assert inbox.accepted() == {f"q-{n}": SETTLED for n in (17, 18, 20, 21)}


def test_a_group_can_be_answered_by_keyboard_alone(visitor, inbox):
    inbox.add(*typed("analysis", MARGINS[:3]))
    open_largest_group(visitor, inbox)

    def tab_to(selector):
        for _ in range(20):
            visitor.press(Keys.TAB)
            if visitor.all(f"{selector}:focus"):
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to("[data-tick=all]")
    visitor.press(Keys.SPACE)
    tab_to("[type=checkbox]")
    visitor.press(Keys.SPACE)
    tab_to("[type=radio]")
    visitor.press(Keys.ARROW_DOWN)
    tab_to("[value=answer]")
    visitor.enter()
    assert inbox.accepted() == {"q-18": SETTLED, "q-19": SETTLED}


@ON_BOTH
def test_only_the_button_dismisses_after_a_confirmation_and_the_list_says_why(visitor, inbox):
    inbox.add(*typed("analysis", asking(3)))
    open_largest_group(visitor, inbox)
    visitor.control("Tick all").click()
    visitor.control("margin 2 low").click()
    visitor.control("net_margin").click()
    visitor.one("#by").send_keys(Keys.BACKSPACE * 2, "Zoë")
    visitor.browser.execute_script("window.stayed = true")
    visitor.one("#note").send_keys("load test, 負荷", Keys.ENTER)
    visitor.all("[type=checkbox]")[0].send_keys(Keys.ENTER)
    assert visitor.browser.execute_script("return window.stayed")

    visitor.click("Dismiss…")
    assert visitor.texts("h1") == ["Dismiss 2 records for good?"]
    assert visitor.texts(".members code") == ["q0", "q1"]
    visitor.look("confirmation")
    visitor.enter()  # the focus is on Cancel
    assert (visitor.text(".toolbar .ticked"), inbox.open_count()) == ("2 of 3 ticked", 3)

    visitor.one("#note").send_keys("load test, 負荷")
    visitor.click("Dismiss…")
    visitor.click("Dismiss 2 records")
    assert notice(visitor) == "2 dismissed"
    visitor.click("Dismiss…")
    visitor.click("Dismiss 1 record")
    assert visitor.texts("h1") == ["Nothing is open"]
    visitor.look("empty")

    visitor.click("Dismissed")
    assert visitor.texts(".results .id") == ["q2", "q1", "q0"]
    assert visitor.texts(".results .note") == ["No note", "load test, 負荷", "load test, 負荷"]
    assert visitor.texts(".results .by") == ["Zoë"] * 3
    assert all(re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d", each) for each in visitor.texts("time"))
    visitor.look("dismissed")
    notes = lines(inbox.call("inbox", "--dismissed").stdout)
    assert [(each["id"], each["note"]) for each in notes[:1]] == [("q0", "load test, 負荷")]
    visitor.click("q0")
    assert "Zoë dismissed it: load test" in visitor.text(".history")
    assert visitor.all("[name=do]") == []


@ON_BOTH
def test_records_whose_right_values_may_differ_are_answered_one_by_one(visitor, inbox):
    inbox.add(*typed("trip", trips(3)))
    open_largest_group(visitor, inbox)
    assert visitor.all(".typed, [value=answer]") == []
    visitor.look("one-by-one")
    visitor.click("Answer one by one")
    for nights in (2, 3, 4):
        assert visitor.texts(".request") == [f"Plan {nights} nights in Rome for two"]
        assert visitor.text(".format") == "A whole number, such as 12."
        visitor.look("next-record")
        type_answer(visitor, nights)
        assert notice(visitor).startswith(f"t{nights - 2} accepted")
    assert visitor.texts("h1") == ["Nothing is open"]
    nights = {id: trip["nights"] for id, trip in inbox.accepted().items()}
    assert nights == {"t0": 2, "t1": 3, "t2": 4}


def test_identical_records_come_ticked_and_share_one_answer(visitor, inbox):
    (trip,) = typed("trip", trips(1))
    inbox.add(trip, trip | {"id": "retry"})
    open_largest_group(visitor, inbox)
    assert visitor.text(".toolbar .ticked") == "2 of 2 ticked"
    visitor.look("identical")
    type_answer(visitor, 2)
    assert {id: each["nights"] for id, each in inbox.accepted().items()} == {"t0": 2, "retry": 2}


def test_a_tick_does_not_carry_over_to_a_records_next_question(visitor, inbox):
    rooms = ["twin", "solo"]
    inbox.add(*(booking(id, f"Rooms for {id}", extra_rooms=rooms) for id in "ab"))
    open_largest_group(visitor, inbox)
    visitor.control("Tick all").click()
    choose(visitor, "double")
    assert (notice(visitor).startswith("Saved"), '"solo"' in visitor.text("h1")) == (True, True)
    assert visitor.text(".toolbar .ticked") == "0 of 2 ticked"


def test_one_correction_goes_only_to_records_with_the_same_wrong_word(visitor, inbox):
    rooms = {"a": "twin", "b": "solo", "c": "twin"}
    inbox.add(*(booking(id, f"A {room} room for {id}", room=room) for id, room in rooms.items()))
    open_largest_group(visitor, inbox)
    assert "got" not in visitor.text("h1")
    assert visitor.texts(".members mark") == ['"twin"', '"solo"', '"twin"']
    visitor.control("Tick all").click()
    choose(visitor, "double")
    assert "different faulty values" in notice(visitor)
    visitor.control('Tick only "twin"').click()
    visitor.look("mixed-words")
    choose(visitor, "double")
    assert {id: each["room"] for id, each in inbox.accepted().items()} == dict.fromkeys(
        "ac", "double"
    )


@ON_BOTH
def test_failures_with_an_unknown_or_missing_type_are_listed(visitor, inbox):
    inbox.add(submission({}, "misnamed", type="invoice"), submission({}, "untyped"))
    visitor.open(inbox.link)
    assert visitor.texts("h1") == ["2 open records"]
    assert sorted(visitor.texts(".facts bdi")) == ["invoice", "no type"]
    visitor.click("invoice")
    assert "did not know which contract type" in visitor.text(".why")
    visitor.look("unknown-type")
    visitor.click("Dismiss…")
    visitor.click("Dismiss 1 record")
    visitor.click("Dismissed")
    assert (visitor.texts(".results .id"), inbox.open_count()) == (["misnamed"], 1)


def test_the_page_says_how_many_records_its_filter_hides(visitor, inbox):
    inbox.add(*typed("analysis", asking(2)))
    with serving(*inbox.where, "--type", "trip") as link:
        visitor.open(link)
        assert "leaves out 2 open records" in visitor.text()
        visitor.click("Search")
        assert visitor.all(".results li") == []


@ON_BOTH
def test_back_after_a_typo_gives_the_same_records_form_with_the_refusal(visitor, inbox):
    inbox.add(*typed("trip", trips(2)))
    open_largest_group(visitor, inbox)
    visitor.click("Answer one by one")
    type_answer(visitor, "2x")
    assert notice(visitor) == "Not accepted"
    visitor.look("refused")
    visitor.back()
    assert visitor.texts(".id") == ["t0"]
    assert 'at /nights: expected integer, got "2x"' in visitor.text(".refusal")
    type_answer(visitor, 2)
    assert (inbox.accepted()["t0"]["nights"], visitor.texts(".id")) == (2, ["t1"])


def test_back_after_a_typo_for_a_group_keeps_the_ticks_and_shows_the_refusal(visitor, inbox):
    inbox.add(*typed("analysis", asking(3)))
    open_largest_group(visitor, inbox)
    visitor.control("Tick all").click()
    visitor.control("margin 0 low").click()
    type_answer(visitor, "net_margni")
    assert "refused for 2 records" in notice(visitor)
    assert "Settled in this group" not in visitor.text()
    visitor.look("group-refused")
    visitor.back()
    assert len(visitor.all(".members .refusal")) == 2
    choose(visitor, "net_margin")
    assert inbox.accepted() == {"q1": SETTLED, "q2": SETTLED}


@ON_BOTH
def test_an_answer_to_one_of_two_faults_is_saved_and_the_other_is_asked(visitor, inbox):
    inbox.add(booking("b", room="twin", arrival="soon"))
    open_largest_group(visitor, inbox)
    assert sorted(visitor.texts("legend code")) == ["/arrival", "/room"]
    visitor.look("two-faults")
    choose(visitor, "double")
    assert notice(visitor).startswith("Saved")
    assert visitor.texts("legend code") == ["/arrival"]
    assert 'me answered /room = "double"' in visitor.text(".history")
    visitor.look("saved")
    type_answer(visitor, "2026-08-10")
    (accepted,) = inbox.accepted().values()
    assert (accepted["room"], accepted["arrival"]) == ("double", "2026-08-10")


@ON_BOTH
def test_search_finds_open_and_settled_records_by_id_or_by_words(visitor, inbox):
    inbox.add(*typed("analysis", MARGINS))
    flags = inbox.type_flags
    assert inbox.call("answer", *flags, "--by=ana", "q-20", "net_margin").exit_code == 0
    assert inbox.call("dismiss", "--by=bo", "q-21", "--note=asked twice").exit_code == 0
    visitor.open(inbox.link)
    visitor.click("Search")
    visitor.enter("q-19")
    assert visitor.texts(".results code") == ["q-19"]
    assert search(visitor, inbox, "STEUERN marge") == ["q-20"]
    assert f'ana answered {METRIC} = "net_margin"' in visitor.text(".results")
    assert search(visitor, inbox, "no such words") == []
    assert search(visitor, inbox, "mon") == ["q-17", "q-18", "q-20", "q-21"]
    assert visitor.texts(".state") == ["open", "open", "answered", "dismissed"]
    visitor.look("search")
    visitor.one("select").send_keys("Settled")
    visitor.leave_by(visitor.one(".search button").click)
    assert visitor.texts(".results code") == ["q-20", "q-21"]
    visitor.click("q-20")
    visitor.look("settled")


def test_every_record_of_a_large_group_is_on_a_page_and_has_room(visitor, inbox):
    inbox.add(*typed("analysis", asking(520)))
    open_largest_group(visitor, inbox)
    # The list is as tall as its rows, and the count of ticks stays in view all the way down.
    members = visitor.one(".members")
    assert members.get_property("scrollHeight") <= members.get_property("offsetHeight")
    for size in (NARROW, WIDE):
        resize(visitor.browser, size)
        visitor.browser.execute_script("scrollTo(0, 4000)")
        assert visitor.is_in_view(".toolbar .ticked")
    assert visitor.is_in_view("[value=answer]")
    visitor.look("large-group")
    seen = visitor.texts(".members code")
    for _ in range(2):
        visitor.click("Next")
        seen += visitor.texts(".members code")
    assert seen == [f"q{n}" for n in range(520)]
    visitor.control("Tick this page").click()
    choose(visitor, "net_margin")
    assert sorted(inbox.accepted()) == seen[400:]

    assert len(search(visitor, inbox, "low")) == 50
    visitor.click("Last")
    assert visitor.texts(".results code") == seen[500:]


@ON_BOTH
def test_a_fault_that_no_value_can_mend_offers_only_dismissal(visitor, inbox):
    cases = [
        (booking("extra", colour="red"), "The key /colour is not allowed there. An answer can"),
        (booking("misspelt", without="room", rooom="single"), "may be a misspelling of /room"),
        (booking("locked", currency="GBP"), "locks /currency, so nobody may change it"),
        (booking("both", currency="GBP", room="twin"), "locks /currency"),
        (submission("Sorry, no.", "prose", type="trip"), "no value that a person could correct"),
    ]
    for record, why in cases:
        inbox.add(record, record | {"id": f"{record['id']} too"})
        open_largest_group(visitor, inbox)
        for page in ("group", "record"):
            assert visitor.texts("[name=do]") == ["Dismiss…"]
            assert visitor.all("fieldset") == []
            assert why in visitor.text(".why")
            visitor.look(f"{record['id']}-{page}")
            if page == "group":
                visitor.click(record["id"])
        assert visitor.texts(".raw") == ["Sorry, no."] * (record["id"] == "prose")
        (group,) = lines(inbox.call("inbox").stdout)
        assert inbox.call("dismiss", "--by=me", "--group", group["group"]).exit_code == 0


@ON_BOTH
def test_a_field_shows_its_options_or_its_format(visitor, inbox):
    inbox.add(
        booking("enum", without="room"),
        booking("long", floor="top"),
        booking("ambiguous", guest="smith"),
        booking("nobody", guest="xyzzy"),
        booking("day", without="arrival"),
        booking("digits", without="postcode"),
        booking("optional", phone=[]),
        booking("none", phone=[]),
    )
    open_record(visitor, inbox, "enum")
    assert (visitor.texts(".choices label"), visitor.all(".typed")) == (["single", "double"], [])
    choose(visitor, "double")

    open_record(visitor, inbox, "long")
    assert len(visitor.all("select option[value*=floor]")) == 40
    visitor.one("select").send_keys("floor 39")
    visitor.look("long-enum")
    visitor.leave_by(visitor.one("[value=answer]").click)

    open_record(visitor, inbox, "ambiguous")
    assert visitor.texts(".choices label") == ["g1", "g2"]
    assert [each.get_attribute("value") for each in visitor.all("datalist option")] == ["g3"]
    visitor.control("g1").click()
    type_answer(visitor, "g3")  # typing clears the choice

    open_record(visitor, inbox, "nobody")
    assert visitor.texts(".choices label") == ["g1", "g2", "g3"]
    choose(visitor, "g2")

    open_record(visitor, inbox, "day")
    assert "YYYY-MM-DD" in visitor.text(".format")
    type_answer(visitor, "2026-09-01")

    open_record(visitor, inbox, "digits")
    type_answer(visitor, "20095")

    open_record(visitor, inbox, "optional")
    visitor.look("optional-text")
    type_answer(visitor, "4930123")

    open_record(visitor, inbox, "none")
    choose(visitor, "null")

    accepted = inbox.accepted()
    assert (accepted["optional"]["phone"], accepted["none"]["phone"]) == ("4930123", None)
    keys = {"enum": "room", "long": "floor", "ambiguous": "guest", "nobody": "guest"}
    keys |= {"day": "arrival", "digits": "postcode"}
    given = [accepted[id][key] for id, key in keys.items()]
    assert given == ["double", "floor 39", "g3", "g2", "2026-09-01", "20095"]


@pytest.mark.kafka
def test_without_the_type_a_field_has_what_the_record_says(visitor, topics, types):
    where = ["--broker", topics.address, "--prefix", topics.prefix]
    with (
        local_worker(topics, flow_of(types), inline=True) as worker,
        serving("--wait=60", *where) as link,
    ):
        inbox = KafkaInbox(link, [], where)
        inbox.worker = worker
        inbox.add(booking("two", room="twin", arrival="soon"), booking("locked", currency="GBP"))
        open_record(visitor, inbox, "two")
        assert visitor.texts(".choices label") == ["single", "double", "Leave this open"]
        assert "YYYY-MM-DD" in visitor.text(".format")
        open_record(visitor, inbox, "locked")
        choose(visitor, "EUR")
        assert ("locks /currency" in visitor.text(".why"), visitor.all("fieldset")) == (True, [])


def test_a_groups_heading_quotes_no_record_that_has_gone(visitor, inbox):
    inbox.add(booking("a", room="gone"), booking("b", room="twin"), booking("c", room="twin"))
    inbox.call("dismiss", "--by=me", "a")
    visitor.open(inbox.link)
    assert ("gone" in visitor.text(), '"twin"' in visitor.text()) == (False, True)
    visitor.enter()
    assert ("gone" in visitor.text(), '"twin"' in visitor.text("h1")) == (False, True)


def test_long_text_can_be_read_to_its_end(visitor, inbox):
    long = "word " * 6000
    wishes = [*range(1500), "the last item"]
    inbox.add(booking("b", f"{long}request's end", arrival=f"{long}value's end", wishes=wishes))
    open_largest_group(visitor, inbox)
    ends = ["request's end", "value's end", "the last item"]
    assert [end for end in ends if end in visitor.text()] == []
    visitor.look("long-text")
    for summary in visitor.all("summary"):
        summary.click()
    assert [end for end in ends if end in visitor.text()] == ends


@ON_BOTH
def test_a_second_tab_is_told_who_answered_what(visitor, inbox):
    inbox.add(*typed("analysis", asking(4)))
    gross = analysis({METRIC: "gross_margin"})

    def in_another_tab(id):
        first = visitor.browser.current_window_handle
        visitor.browser.switch_to.new_window("tab")
        open_record(visitor, inbox, id)
        visitor.one("#by").send_keys(Keys.BACKSPACE * 2, "ana")
        choose(visitor, "gross_margin")
        visitor.browser.close()
        visitor.browser.switch_to.window(first)

    open_record(visitor, inbox, "q0")
    in_another_tab("q0")
    choose(visitor, "net_margin")
    assert f'q0: ana answered {METRIC} = "gross_margin"' in notice(visitor)
    visitor.look("second-tab")

    open_largest_group(visitor, inbox)
    visitor.control("Tick all").click()
    in_another_tab("q1")
    choose(visitor, "net_margin")
    assert notice(visitor).startswith("2 accepted")
    assert f'q1: ana answered {METRIC} = "gross_margin"' in notice(visitor)
    visitor.back()
    assert len(visitor.all(".results .decision")) == 4
    assert inbox.accepted() == {"q0": gross, "q1": gross, "q2": SETTLED, "q3": SETTLED}


def test_a_value_to_confirm_is_kept_or_corrected_for_each_record_alone(visitor, inbox):
    contract = {"amount": 9999, "to": {"card": CARD}}
    requests = {"r1": "Refund 9999 euros", "r2": "Refund twenty euros"}
    inbox.add(
        *(
            submission(contract, id, type="refund", context={"request": text})
            for id, text in requests.items()
        )
    )
    open_largest_group(visitor, inbox)
    visitor.click("Answer one by one")
    assert CARD not in visitor.browser.page_source
    visitor.look("confirm")
    for keep in visitor.all("[value=keep]"):
        keep.click()
    visitor.click("Answer")
    visitor.all("[value=keep]")[1].click()
    type_answer(visitor, 20)
    assert inbox.accepted() == {"r1": contract, "r2": contract | {"amount": 20}}


@ON_BOTH
def test_no_page_or_search_shows_or_reveals_a_private_value(visitor, inbox):
    typo, right = "55006666777788", "5500666677778888"
    records = [
        booking("room", f"Charge {CARD} for a twin", card=CARD, room="twin", wishes=f"use {CARD}"),
        booking("room2", f"Put it on {CARD}", card=CARD, room="twin"),
        booking("short", f"My card is {right}", card=CARD[:-1]),
        submission(f'{{"card": "{CARD}", ', "cut", context={"request": f"Charge {CARD}"}),
    ]
    inbox.add(*typed("payment", records), submission({"card": CARD}, "stray", type="paymnt"))

    def has_no_secret():
        source = visitor.browser.page_source
        return not [each for each in (CARD[:12], typo) if each in source]

    for guess in (CARD, CARD[:8], CARD[-8:], right):
        assert search(visitor, inbox, guess) == []
    assert search(visitor, inbox, "charge twin") == ["room"]
    assert has_no_secret()
    visitor.open(inbox.link)
    for address in [link.get_attribute("href") for link in visitor.all(".groups a")]:
        assert has_no_secret()
        visitor.open(address)
        assert has_no_secret()

    open_record(visitor, inbox, "room")
    assert has_no_secret()
    visitor.look("private")
    visitor.click("Dismiss…")
    assert has_no_secret()
    visitor.click("Cancel")
    choose(visitor, "double")
    assert (notice(visitor).startswith("room accepted"), has_no_secret()) == (True, True)

    open_record(visitor, inbox, "short")
    visitor.one("#by").clear()
    type_answer(visitor, typo)
    assert ("give your name" in notice(visitor), has_no_secret()) == (True, True)
    type_answer(visitor, typo)
    assert (notice(visitor), has_no_secret()) == ("Not accepted", True)
    type_answer(visitor, right)
    assert ('/card = "<redacted>"' in visitor.text(".history"), has_no_secret()) == (True, True)
    assert (len(search(visitor, inbox, "")), has_no_secret()) == (5, True)
    assert search(visitor, inbox, right) == []
    assert inbox.accepted()["short"]["card"] == right
    if isinstance(inbox, KafkaInbox):  # the ledger is kept for ever
        ledger = inbox.topics.read("resubmitted")["resubmitted"]
        assert [each for each in ledger if typo.encode() in each.value] == []


def test_markup_stays_text_and_nothing_opens_without_the_token(visitor, inbox):
    wishes = {MARKUP: "שלום", "long": "\u202e" + "w" * 300}
    records = [booking(f"{MARKUP}{n}", f"{MARKUP}{n}", room=MARKUP, wishes=wishes) for n in "123"]
    inbox.add(*records)

    def is_text(name):
        assert "<img src=x" in visitor.text()
        assert "\u202e" not in visitor.text()
        assert (visitor.all("img"), len(visitor.all("script"))) == ([], 1)
        assert visitor.browser.title.endswith("micropatch inbox")
        visitor.look(f"markup-{name}")

    visitor.browser.get_log("browser")
    visitor.open(inbox.link)
    is_text("groups")
    visitor.enter()
    is_text("group")
    assert visitor.texts(".request")[0] == f"{MARKUP}1"
    address = visitor.browser.current_url
    visitor.leave_by(visitor.all(".members a")[0].click)
    is_text("record")
    choose(visitor, "double")
    is_text("accepted")
    assert inbox.accepted()[f"{MARKUP}1"]["wishes"] == wishes
    visitor.control("Tick all").click()
    visitor.one("#note").send_keys(MARKUP)
    visitor.click("Dismiss…")
    is_text("confirmation")
    visitor.click("Dismiss 2 records")
    visitor.click("Dismissed")
    assert visitor.texts(".note") == [MARKUP] * 2
    is_text("dismissed")
    assert len(search(visitor, inbox, MARKUP)) == 3
    is_text("search")
    assert visitor.browser.get_log("browser") == []  # nothing was blocked, and nothing failed

    for each in (inbox.link, address):
        visitor.open(each.partition("?")[0])
        assert visitor.texts("h1") == ["This link does not open the inbox"]
        assert inbox.link.partition("=")[2] not in visitor.browser.page_source
    visitor.look("no-token")
