"""Set-ups that are refused before any broker is asked."""

import click
import pytest
from click.testing import CliRunner

from micropatch.cli.kafka_options import kafka_options
from micropatch.cli.main import main
from micropatch.streams.kafka.client.cluster import ClusterError


def cluster_of(*words, **env):
    @click.command()
    @kafka_options
    def command(cluster):
        return cluster

    done = CliRunner().invoke(command, words, env=env, standalone_mode=False)
    if done.exception:
        raise done.exception
    return done.return_value


def test_a_named_topic_leaves_the_others_and_the_groups_to_the_prefix():
    cluster = cluster_of("--prefix", "p", "--topic", "generated=llm.raw", "--topic", "failed=dlq")
    names = map(cluster.topic, ["generated", "failed", "accepted"])
    assert [*names, cluster.group("router")] == [
        "llm.raw",
        "dlq",
        "p.accepted",
        "micropatch.p.router",
    ]


@pytest.mark.parametrize("between", [" ", ",", ", ", "\n"])
def test_the_variable_names_several_topics(between):
    cluster = cluster_of(MICROPATCH_TOPIC=f"generated=a{between}accepted=b")
    assert cluster.names == {"generated": "a", "accepted": "b"}


@pytest.mark.parametrize(
    ("pairs", "said"),
    [
        ("generated=orders accepted=orders", "would read its own output"),
        ("generated=contracts.failed", "would read its own output"),
        ("accepted=contracts.generated", "would read its own output"),
        ("metrics=contracts.patches", "would read its own output"),
        ("issues=inner patches=inner", "would read its own output"),
        ("resubmitted=contracts.generated", "would read its own output"),
        ("accepted=out failed=out", "one kind of record for the other"),
        ("acepted=orders", "accepted"),
        ("orders", "expected ROLE=NAME"),
        ("accepted=", "cannot name a topic"),
        ("accepted=заказы", "cannot name a topic"),
        ("accepted=a accepted=b", "named twice"),
    ],
)
def test_topics_that_cannot_work_are_refused(pairs, said):
    with pytest.raises((click.BadParameter, ClusterError), match=said):
        cluster_of(*(f"--topic={pair}" for pair in pairs.split()))


def test_help_lists_the_kafka_flags_under_headings_in_every_command_that_has_them():
    expected = {
        "Kafka connection": "--broker",
        "Kafka TLS": "--tls-ca",
        "Kafka login": "--sasl-user",
        "Layout of records": "--keep-time",
    }
    commands = {name: main.get_command(None, name) for name in main.list_commands(None)}
    on_kafka = [name for name in commands if "broker" in (p.name for p in commands[name].params)]
    assert {"worker", "publish", "tail"} < set(on_kafka)
    for name in on_kafka:
        paragraphs = CliRunner().invoke(main, [name, "--help"]).output.split("\n\n")
        sections = dict(each.split(":\n", 1) for each in paragraphs if ":\n" in each)
        for heading, flag in expected.items():
            assert f"  {flag}" in sections.get(heading, ""), (name, heading)
