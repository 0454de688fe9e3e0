"""A group's offset, once no commit of it is under way. It reaches into aiokafka's protocol.

aiokafka's own request cannot say `require_stable`. Without that, a coordinator that has just
taken over may answer from before the last commit, and the work since would be done twice.
"""

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.commit import OffsetFetchRequest_v3
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    TaggedFields,
)

_TEXT, _TAGS = CompactString("utf-8"), ("tags", TaggedFields)
_OFFSETS = CompactArray(
    *(("partition", Int32), ("offset", Int64), ("leader_epoch", Int32), ("metadata", _TEXT)),
    *(("error_code", Int16), _TAGS),
)


class _Answer(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 9, 7
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("topics", CompactArray(("topic", _TEXT), ("partitions", _OFFSETS), _TAGS)),
        ("error_code", Int16),
        _TAGS,
    )


class _Stable(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE, FLEXIBLE_VERSION = 9, 7, _Answer, True
    SCHEMA = Schema(
        ("group", _TEXT),
        ("topics", CompactArray(("topic", _TEXT), ("partitions", CompactArray(Int32)), _TAGS)),
        ("require_stable", Boolean),
        _TAGS,
    )


class _Question(Request[OffsetFetchRequest_v3 | _Stable]):  # type: ignore[misc]
    """The older form is for brokers before 2.5."""

    API_KEY = 9

    def __init__(self, group: str, partition: TopicPartition) -> None:
        self._group, self._topic = group, (partition.topic, [partition.partition])

    def build(self, form: type[RequestStruct]) -> RequestStruct:
        if form is _Stable:
            return form(self._group, [(*self._topic, {})], True, {})
        return form(self._group, [self._topic])


async def stable_offset(
    admin: AIOKafkaAdminClient, group: str, partition: TopicPartition
) -> int | None:
    """None if nothing was ever committed. Raises KafkaError while the answer is not yet sure."""
    coordinator = await admin.find_coordinator(group)
    answer = (await admin._send_request(_Question(group, partition), coordinator)).to_object()
    found = [each for topic in answer["topics"] for each in topic["partitions"]]
    for part in (answer, *found):
        if part["error_code"]:
            raise errors.for_code(part["error_code"])(group)
    offset: int = found[0]["offset"]
    return None if offset < 0 else offset
