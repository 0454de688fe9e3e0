"""Reading the records for a report from Kafka, where they are spread over four topics.

`receipts` and `failed` hold outcomes. The ledger (`resubmitted`) lists what was resubmitted,
dismissed or audited. A contract that was valid as it came has no outcome at all, so it is counted
from `accepted`.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable

from ...inbox.ledger import audit_entry_in, dismissal_in, entries, key_of
from ...inbox.resubmit import fingerprint
from ...schemas.errors import FormatError, VersionError
from ...schemas.outcome import Outcome
from ...schemas.patch import Tier
from ...streams.files import Damaged, Entry, read_outcome
from ...streams.kafka.client.cluster import Cluster
from ...streams.kafka.client.headers import ID, TIER, Record, location, submission_in, time_of
from ...streams.kafka.client.records import read
from ...streams.topology import ACCEPTED, FAILED, RECEIPTS
from .inputs import Summary, agent_of
from .tally import Tally


async def read_outcome_topics(cluster: Cluster, take: Callable[[Outcome | Damaged], None]) -> None:
    for name in (RECEIPTS, FAILED):
        async for record in read(cluster, name):
            take(read_outcome(record.value or b"", location(record)))


async def tally_topics(cluster: Cluster, tally: Tally, take: Callable[[Entry], None]) -> None:
    """Count every record on the topics. `take` must add the entries that it gets to `tally`."""
    async for record in entries(cluster):
        if entry := _ledger_entry(record):
            take(entry)
        else:
            tally.inputs.resubmitted.add(key_of(record))

    # A redriven input may turn out valid as it is, for example once its type has been loaded. It
    # then has no outcome that links it to its failure, so we recognize it by its id and its bytes.
    resubmitted: defaultdict[bytes, set[str]] = defaultdict(set)

    def take_outcome(found: Outcome | Damaged) -> None:
        if isinstance(found, Outcome) and found.accepted and found.tier is Tier.NONE:
            tally.add_readings(found)  # unrepaired, so it is counted from `accepted` below
            return
        take(found)
        if isinstance(found, Outcome) and not found.accepted:
            key, value = fingerprint(found.input), found.input.record(found.input.raw or b"")
            if key in tally.inputs.resubmitted:
                resubmitted[_signature(found.id.encode(), value)].add(key)

    await read_outcome_topics(cluster, take_outcome)
    pending = tally.inputs.pending()
    awaited = {
        signature: left for signature, keys in resubmitted.items() if (left := keys & pending)
    }
    async for record in read(cluster, ACCEPTED):
        if (TIER, Tier.NONE.encode()) not in record.headers:
            continue
        context, time = submission_in(record, cluster.layout).context, time_of(record)
        if awaited and (
            keys := awaited.get(_signature(dict(record.headers).get(ID), record.value))
        ):
            tally.inputs.add_summary(
                location(record), keys.pop(), time, Summary(*agent_of(context))
            )
        else:
            tally.add_valid(context, time)


def _ledger_entry(record: Record) -> Entry | None:
    """Return the dismissal or audit entry in a ledger record, or None for a resubmission."""
    try:
        return dismissal_in(record) or audit_entry_in(record)
    except FormatError as error:
        return Damaged(location(record), str(error), newer=isinstance(error, VersionError))


def _signature(id: bytes | None, value: bytes | None) -> bytes:
    return hashlib.sha256(value or b"").digest() + (id or b"")
