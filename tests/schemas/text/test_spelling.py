# ruff: noqa: RUF001
"""Case and spacing change only where they are style, at every place that matches a name."""

import pytest

from micropatch.schemas.text.spelling import respells
from support.lossless import WHOLE, closed, options, repaired

STYLE = [
    *(("open", "OPEN"), ("in progress", "IN_PROGRESS"), ("In-Progress", "inProgress")),
    *(("KG", "kg"), ("us", "US"), ("No", "no"), ("pdf", "PDF"), ("en-us", "en_US")),
    *(("Loan ID", "loanId"), ("userID", "userId"), ("timeoutMs", "timeout_ms"), ("isOn", "is_on")),
    *(("Option A", "option_a"), ("plan b", "PLAN_B"), ("posX", "pos_x"), ("Line 1", "line1")),
    *(("p1", "P1"), ("sha256", "SHA256"), ("gpt-4", "GPT-4"), ("24 Hours", "24 hours")),
    *(("JavaScript", "javascript"), ("wifi", "WiFi"), ("parseHTMLFile", "parse_html_file")),
    *(("calId", "CAL_ID"), ("NotFound", "not_found")),
    *(("size MB", "size_MB"), ("rig & sail", "Rig & Sail"), ("ＯＫ", "ok")),
    *(("GRÖẞE", "größe"), ("ОТКРЫТ", "открыт"), ("Да", "да"), ("ΟΔΟΣ ΜΙΑ", "οδος_μια")),
    *(("датаНачала", "дата_начала"), ("पहला नाम", "पहला_नाम"), ("顧客 ID", "顧客_id")),
    *(("Kapalı", "kapalı"), ("e\u0301te\u0301", "ÉTÉ")),
]
MEANING = [
    *(("MW", "mW"), ("mw", "MW"), ("Mb", "MB"), ("Gb", "gb"), ("MG", "mg"), ("MS", "ms")),
    *(("MBps", "Mbps"), ("MBPS", "Mbps"), ("GBp", "GBP"), ("MeV", "meV"), ("mPa", "MPa")),
    *(("MBit", "Mbit"), ("MOhm", "mOhm"), ("kwh", "kWh"), ("Nm", "nm"), ("Co", "CO")),
    *(("M", "m"), ("T", "t"), ("1M", "1m"), ("1 M", "1 m"), ("5MS", "5ms"), ("10Mi", "10mi")),
    *(("-R", "-r"), ("-RF", "-rf"), ("-Wall", "-wall"), ("%Y", "%y"), ("HH:mm", "hh:mm")),
    *(("size_Mb", "size_MB"), ("sizeMb", "sizeMB"), ("size_Mb", "size_mb"), ("dose_M", "dose_m")),
    *(("powerMW", "power_mW"), ("rate_MBps", "rate_Mbps"), ("energy_MeV", "energy_meV")),
    *(("not able", "notable"), ("re-sign", "resign"), ("nowHere", "noWhere"), ("1 2", "12")),
    *(("NotAble", "notable"), ("noTable", "notable"), ("Cal", "cal"), ("Mohm", "mohm")),
    *(("MASSE", "Maße"), ("Buße", "Busse"), ("KIR", "kır"), ("ŞIK", "şik"), ("año", "ano")),
    *(("МВт", "мВт"), ("Мб", "МБ"), ("MΩ", "mΩ"), ("µS", "µs"), ("A-", "A"), ("C#", "C")),
]


def both_ways(pairs):
    return pytest.mark.parametrize(("sent", "known"), [*pairs, *(pair[::-1] for pair in pairs)])


@both_ways(STYLE)
def test_style_is_changed_in_an_option_and_in_a_key(sent, known):
    outcome = repaired(closed(**{known: options(known)}), {sent: sent})
    assert outcome.contract == {known: known}


@both_ways(MEANING)
def test_what_may_be_meaning_is_never_changed(sent, known):
    assert not respells(sent, known)
    schema = closed(**{known: options(known)})
    assert not repaired(schema, {known: sent}).accepted
    assert not repaired(schema, {sent: known}).accepted


@pytest.mark.parametrize(
    ("sent", "choices", "meant"),
    [
        ("No", ["YES", "NO"], "NO"),
        ("not able", ["notable", "NOT_ABLE"], "NOT_ABLE"),
        ("kb", ["kB", "KB"], None),
        ("KIR", ["kir", "kır"], None),
        ("KIR", ["kir", "dağ"], None),
    ],
)
def test_the_other_options_count(sent, choices, meant):
    assert repaired(closed(x=options(*choices)), {"x": sent}).contract == (meant and {"x": meant})


@pytest.mark.parametrize(
    ("sent", "declared", "matches"),
    [("Kilo Watt", "kilo_watt", True), ("MW", "mW", False), ("mW", "mW", True)],
)
def test_the_owners_own_names_follow_the_same_rule(tmp_path, sent, declared, matches):
    (tmp_path / "units.yaml").write_text(f"unit: [{declared}]")
    schema = closed(x=options("unit"))
    for policy in (
        {"aliases": {"/x": {declared: "unit"}}},
        {"resolvers": {"/x": str(tmp_path / "units.yaml")}},
    ):
        assert repaired(schema, {"x": sent}, repair=policy).accepted == matches
    policy = {"lossless": [""], "key_aliases": {"": {declared: "unit"}}}
    assert repaired(closed(unit=WHOLE), {sent: 1}, repair=policy).accepted == matches
    enums = repaired(closed(x=options(declared)), {"x": sent}, repair={"enums": ["/x"]})
    assert enums.accepted == matches
