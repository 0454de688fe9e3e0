"""The verdicts that the topics still hold, for a report."""

from collections.abc import Callable

from ...schemas.outcome import Outcome
from ...schemas.patch import Tier
from ...streams.files.outcomes import Damaged, read_outcome
from ...streams.kafka.client.cluster import Cluster
from ...streams.kafka.client.headers import TIER, location, submission_in, time_of
from ...streams.kafka.client.reader import read
from ...streams.topology import ACCEPTED, FAILED, RECEIPTS
from .tally import Tally


async def read_outcome_topics(cluster: Cluster, take: Callable[[Outcome | Damaged], None]) -> None:
    for name in (RECEIPTS, FAILED):
        async for record in read(cluster, name):
            take(read_outcome(record.value or b"", location(record)))


async def tally_topics(
    cluster: Cluster, tally: Tally, take: Callable[[Outcome | Damaged], None]
) -> None:
    """Outcomes go to `take`. A contract that needed no repair has none, so it is only counted."""

    def take_once(found: Outcome | Damaged) -> None:
        if isinstance(found, Outcome) and found.accepted and found.tier is Tier.NONE:
            tally.add_readings(found)  # confirmed as it came, and so counted below
        else:
            take(found)

    await read_outcome_topics(cluster, take_once)
    async for record in read(cluster, ACCEPTED):
        if (TIER, Tier.NONE.encode()) in record.headers:
            tally.add_valid(submission_in(record, cluster.layout).context, time_of(record))
