"""The verdicts that the topics still hold, for a report."""

from collections.abc import Callable

from ...schemas.outcome import Outcome
from ...schemas.patch import Tier
from ..files.outcomes import Damaged, read_outcome
from ..kafka.cluster import Cluster
from ..kafka.headers import TIER, location, to_submission
from ..kafka.reader import read
from .tally import Tally


async def tally_topics(
    cluster: Cluster, tally: Tally, take: Callable[[Outcome | Damaged], None]
) -> None:
    """Outcomes go to `take`. A contract that needed no repair has none, so it is only counted."""
    for name in ("receipts", "failed"):
        async for record in read(cluster, name):
            take(read_outcome(record.value or b"", location(record)))
    async for record in read(cluster, "accepted"):
        if (TIER, Tier.NONE.encode()) in record.headers:
            tally.add_valid(to_submission(record)[0].context)
