import pytest

from micropatch import Matches
from micropatch.streams.loader import load_type

CSV = "identity,aliases\nrevenue,sales|turnover\n007,\n"


def typed(reference):
    return f"name: t\nschema: s.json\nrepair:\n  resolvers:\n    /m: {reference}"


@pytest.mark.parametrize(
    ("reference", "content"),
    [
        ("t.csv", CSV),
        ("T.CSV", b"\xef\xbb\xbf" + CSV.replace("\n", "\r\n").strip().encode()),
        ("t.csv", CSV.replace(",", ";")),
        ("t.tsv", CSV.replace(",", "\t")),
        ("t.csv", "Our metrics, 2026\n\n" + CSV.replace("\n", "\n,\n\n")),
        ("t.csv", "Identity\nIdentity,Aliases\nrevenue,sales|turnover\n007,"),
        ("t.csv", 'ALIASES, Identity ,note\n"sales | turnover", revenue,x\n,"007"'),
        ("t.csv", "identity,alias\nrevenue,sales\n007\nidentity,alias\nrevenue,turnover"),
        ("t.csv", "identity,alias 1,alias_2\nrevenue,sales,turnover\n007,,"),
        ("m.yaml", "revenue: [sales, turnover]\n007:"),
        ("m.YML#metrics", "other: 1\nmetrics: {revenue: [sales, turnover], 007: []}"),
    ],
)
def test_every_form_of_a_table_gives_the_same(save, reference, content):
    save(reference.partition("#")[0], content)
    table = load_type(save("t.yaml", typed(reference))).resolvers["/m"]
    assert table.identities == ("revenue", "007")
    assert table("Sales", {}) == table("turnover", {}) == Matches(("revenue",))


@pytest.mark.parametrize(
    ("name", "content"), [("m.yaml", "[1.10, true, NO]"), ("t.csv", "identity\n1.10\ntrue\nNO")]
)
def test_a_plain_list_keeps_each_name_as_it_was_typed(save, name, content):
    save(name, content)
    table = load_type(save("t.yaml", typed(name))).resolvers["/m"]
    assert table.identities == ("1.10", "true", "NO")


@pytest.mark.parametrize(
    ("reference", "content", "words"),
    [
        ("t.csv", "revenue,sales", "expected a header row such as `identity,aliases`"),
        ("t.csv", "identity,aliases\n", "the table is empty"),
        ("t.csv", "identity,synonyms\na,b", "line 1: expected an `aliases` column"),
        ("t.csv", "\n" + CSV + "cost,spend,outlay", "line 5: expected 2 cell(s)"),
        ("t.csv", CSV + ",spend", "line 4: expected an identity"),
        ("t.csv", CSV + '"cost,spend\nother,', "not CSV"),
        ("t.csv", CSV + "cost;spend", "line 4: expected , between the cells"),
        ("t.csv", "identity\nKöln".encode("cp1252"), "not UTF-8 text"),
        ("t.csv", f"```csv\n{CSV}```", 'line 5: expected an identity on one line, got "```"'),
        ("t.csv#a", CSV, "only a YAML file has sections"),
        ("m.yaml", "revenue: sales, turnover", "revenue: expected a list of names"),
        ("m.yaml", "metrics: {revenue: []}", "name it as FILE#SECTION"),
        ("m.yaml", "a: []\na: [b]", "line 2: not valid YAML: found duplicate key"),
        ("m.yaml#metric", "metrics: [a]", "no section metric; did you mean metrics?"),
        ("t.xlsx", "", "expected table.csv, table.yaml"),
    ],
)
def test_a_wrong_table_is_named(save, fault, reference, content, words):
    save(reference.partition("#")[0], content)
    message = fault(typed(reference))
    assert message.startswith("repair.resolvers[/m]: ")
    assert words in message
