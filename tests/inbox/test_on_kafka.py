"""The inbox on the real broker."""

import json
import re
from collections import Counter
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from ruamel.yaml import YAML

from micropatch.demo import METRIC, analysis
from support.browser import serving
from support.kafka_backend import flow_of, local_worker
from support.kafka_process import WorkerProcess
from support.operating import SETTLED, asking, call, lines, start, submission
from support.types import order, write_type


def where(topics):
    return ["--broker", topics.address, "--prefix", topics.prefix]


def records(submissions):
    for each in submissions:
        context = json.dumps(each["context"])
        headers = {"micropatch-id": each["id"], "micropatch-context": context}
        yield {"value": each["raw"], "key": each["id"], "headers": headers}


def test_from_200_escalations_to_a_rule_that_is_tried_on_past_traffic(topics, tmp_path):
    def on(*words):
        return call(*words, *where(topics))

    def version(name, **more):
        folder = tmp_path / name
        folder.mkdir()
        (folder / "names.csv").write_text("identity,aliases\nc1,acme\nc2,acme\nc3,ace\nc4,ace\n")
        return write_type(folder, repair={"resolvers": {"/customer": "names.csv"}, **more})

    old, names = version("old"), ["acme"] * 15 + ["ace"] * 3 + ["nobody"] * 2
    sent = [submission(order(customer=names[n % 20], total=n), f"o{n}") for n in range(200)]
    acme = {f"o{n}": order(customer="c2", total=n) for n in range(200) if n % 20 < 15}
    with local_worker(topics, flow_of([old]), partitions=3) as worker:
        topics.send(records(sent))
        worker.await_verdicts(200)
        assert len(topics.read("escalation")["escalation"]) == 200
        groups = lines(on("inbox").stdout)
        listed = [(group["count"], group["found"]["/customer"]) for group in groups]
        assert listed == [(150, "acme"), (30, "ace"), (20, "nobody")]

        answer = (
            "answer",
            "--by",
            "me",
            "--wait",
            60,
            "--group",
            groups[0]["group"],
            "--all",
            "c2",
        )
        done = on(*answer)
        assert (done.exit_code, done.stderr) == (0, "150 accepted\n")
        assert lines(on("inbox").stdout) == groups[1:]
        assert "is stale" in on(*answer).stderr

    accepted = topics.read("accepted")["accepted"]
    assert len(accepted) == 150
    assert {record.id: json.loads(record.value) for record in accepted} == acme

    draft = YAML(typ="safe").load(on("suggest", "--type", old).stdout)["repair"]
    assert draft == {"aliases": {"/customer": {"acme": "c2"}}, "settle_names": True}
    tried = json.loads(on("diff", old, version("new", **draft), "--json", "--examples", 200).stdout)
    counts = [tried[name] for name in ("newly_accepted", "newly_failed", "changed", "same")]
    assert counts == [150, 0, 0, 50]
    (group,) = tried["groups"]
    assert sorted(each["id"] for each in group["examples"]) == sorted(acme)


def test_the_inbox_of_a_tool_set_inside_someone_elses_pipeline(topics, tmp_path):
    def calling(tool, unit):
        function = {"name": tool, "arguments": json.dumps({"unit": unit}, separators=(",", ":"))}
        return b"\0\0\0\0\7" + json.dumps({"function": function, "by": "模型"}).encode()

    schema = {"type": "object", "properties": {"unit": {"enum": ["celsius", "kelvin"]}}}
    tools = [{"name": name, "input_schema": schema} for name in ("weather", "oven")]
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    (type := tmp_path / "tools.yaml").write_text("tools: tools.json")
    roles = ("generated", "accepted", "failed", "receipts", "resubmitted")
    topics.names = {role: f"theirs.{topics.prefix}.{role}" for role in roles}
    flags = [f"--topic={role}={name}" for role, name in topics.names.items()]
    flags += ["--type-from=/function/name", "--contract-at=/function/arguments", "--wire=confluent"]

    def on(*words):
        return call(*words, *where(topics), *flags)

    sent = {b"w1": "weather", b"w2": "weather", b"w3": "weather", b"o1": "oven", b"o2": "oven"}
    with WorkerProcess(topics, "--partitions=1", "--inline", *flags, type=type) as worker:
        worker.await_ready()
        topics.send({"key": key, "value": calling(tool, "°C")} for key, tool in sent.items())
        topics.send([{"value": calling("wether", "°C")}])
        topics.await_verdicts(6, check=worker.check)
        weather, oven, misnamed = lines(on("inbox").stdout)
        assert (weather["type"], weather["count"], oven["type"]) == ("weather", 3, "oven")
        assert lines(on("inbox", "--type", type).stdout) == [weather, oven]
        done = on("answer", "--by=me", "--wait=60", "--group", weather["group"], "--all", "celsius")
        assert done.stderr == "3 accepted\n"
        assert on("dismiss", "--by=me", "--group", misnamed["group"]).stderr == "1 dismissed\n"

        members = lines(on("inbox", "--group", oven["group"]).stdout)
        form = {"name": '"/unit"', "pick0": '"kelvin"', "by": "you", "do": "answer"}
        form["member"] = [f"sha256:{each['fingerprint']}" for each in members]
        with serving("--wait=60", *where(topics), *flags) as link:
            visit = build_opener(ProxyHandler({})).open
            key = re.search(f"key=({oven['group'][:6]}[0-9a-f]+)", visit(link).read().decode())[1]
            page = link.replace("/?", f"/group?key={key}&")
            assert "°C" in visit(page).read().decode()
            assert b"2 accepted" in visit(page, urlencode(form, doseq=True).encode()).read()
            assert b"Nothing is open" in visit(link).read()

    units = {"weather": "celsius", "oven": "kelvin"}
    accepted = sorted((each.key, each.value) for each in topics.read("accepted")["accepted"])
    assert accepted == sorted((key, calling(tool, units[tool])) for key, tool in sent.items())
    scored = call("eval", "--type", type, "-", "--json", input=on("inbox", "--export").stdout)
    assert len(json.loads(scored.stdout)["results"][0]["cases"]) == 5


def test_two_people_at_once_and_a_dismissal_leave_at_most_one_contract_each(topics):
    def on(*words):
        return call(*words, *where(topics))

    with local_worker(topics, flow_of(["analysis"]), partitions=2) as worker:
        topics.send(records([*asking(6), *asking(2, "profit", "p")]))
        worker.await_verdicts(8)
        margin, profit = (each["group"] for each in lines(on("inbox").stdout))
        topics.send(records(asking(1, prefix="late")))
        worker.await_verdicts(9)

        words = ["answer", "--by", "me", "--group", margin, "--all", *where(topics)]
        runs = [start(*words, value) for value in ("net_margin", "gross_margin")]
        told = sorted((run.communicate(timeout=120)[1].decode(), run.returncode) for run in runs)
        assert told[0] == ("6 accepted\n", 0)
        assert ("already been answered" in told[1][0], told[1][1]) == (True, 2)

        before = topics.ends("generated", "failed", "receipts")
        done = on("dismiss", "--by", "me", "--group", profit, "--note", "a test")
        assert done.stderr == "2 dismissed\n"
        assert topics.ends("generated", "failed", "receipts") == before  # as older readers need
        assert on("answer", "--by", "me", "p0", "revenue").exit_code == 2
        assert [each["note"] for each in lines(on("inbox", "--dismissed").stdout)] == ["a test"] * 2

        topics.send([{"value": b"{"}], "failed")
        listed = on("inbox")
        assert [each["ids"] for each in lines(listed.stdout)] == [["late0"]]
        assert (listed.exit_code, f"{topics.prefix}.failed/" in listed.stderr) == (1, True)

    accepted = topics.read("accepted")["accepted"]
    assert Counter(record.id for record in accepted) == {f"q{n}": 1 for n in range(6)}
    (contract,) = {record.value for record in accepted}
    assert json.loads(contract) in (SETTLED, analysis({METRIC: "gross_margin"}))
    assert [case["expected"] for case in lines(on("inbox", "--export").stdout)] == [
        json.loads(contract)
    ] * 6
