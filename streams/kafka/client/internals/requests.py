"""Requests that aiokafka has no method for, or whose responses it returns in raw protocol form."""

from collections.abc import Iterable, Mapping
from io import BytesIO
from typing import Any

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.coordinator.protocol import ConsumerProtocolMemberMetadata
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.commit import OffsetCommitRequest
from aiokafka.protocol.metadata import MetadataRequest, MetadataRequest_v4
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


async def live_brokers(admin: AIOKafkaAdminClient) -> dict[int, str]:
    """The address of each running broker, by its id.

    Raises ClusterError if a broker has joined that we could only log in to by exposing a secret.
    """
    metadata = await admin._send_request(MetadataRequest([]))
    for _, host, *_ in metadata.brokers:
        admin._client._pools.cluster.check_login_to(host)
    return {node: f"{host}:{port}" for node, host, port, *_ in metadata.brokers}


async def group_members(admin: AIOKafkaAdminClient, group: str) -> list[set[str]]:
    """For each member of a consumer group, the topics that it reads (none during a rebalance)."""
    (answer,) = await admin.describe_consumer_groups([group])
    stated = [member["member_metadata"] for member in answer.to_object()["groups"][0]["members"]]
    decode = ConsumerProtocolMemberMetadata.decode
    return [set(decode(each).subscription) if each else set() for each in stated]


async def create_topics(
    admin: AIOKafkaAdminClient, wanted: list[NewTopic]
) -> list[tuple[str, type[Exception], str | None]]:
    """Create topics. Return each one's name, error class (perhaps `NoError`) and error message."""
    answers = (await admin.create_topics(wanted)).topic_errors
    return [(topic, errors.for_code(code), message) for topic, code, message in answers]


async def topic_configs(
    admin: AIOKafkaAdminClient, topics: Iterable[str], keys: Iterable[str]
) -> list[tuple[str, type[Exception], dict[str, str]]]:
    """Return each topic's name, error class (perhaps `NoError`) and values for `keys`."""
    wanted = dict.fromkeys(keys)
    asked = [ConfigResource(ConfigResourceType.TOPIC, topic, wanted) for topic in topics]
    return [
        (topic, errors.for_code(code), {entry[0]: entry[1] for entry in entries})
        for response in await admin.describe_configs(asked)
        for code, _, _, topic, entries in response.resources
    ]


_TEXT, _TAGS = CompactString("utf-8"), ("tags", TaggedFields)


class _Uuid:
    encode = staticmethod(bytes)

    @staticmethod
    def decode(data: BytesIO) -> bytes:
        return data.read(16)


class _TopicIdResponse(Response):  # type: ignore[misc]
    """Version 10 of the Metadata response, decoded only as far as the id of its single topic."""

    API_KEY, API_VERSION = 3, 10
    _BROKERS = CompactArray(("id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS)
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", _BROKERS),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        ("topics", CompactArray(("error_code", Int16), ("topic", _TEXT), ("id", _Uuid))),
    )


class _TopicIdStruct(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE, FLEXIBLE_VERSION = 3, 10, _TopicIdResponse, True
    SCHEMA = Schema(
        ("topics", CompactArray(("id", _Uuid), ("topic", _TEXT), _TAGS)),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_authorized_operations", Boolean),
        ("include_topic_authorized_operations", Boolean),
        _TAGS,
    )


class _TopicIdRequest(Request[MetadataRequest_v4 | _TopicIdStruct]):  # type: ignore[misc]
    """A Metadata request in version 10, the first with topic ids. Older brokers get version 4."""

    API_KEY = 3

    def __init__(self, topic: str) -> None:
        self._topic = topic

    def build(self, form: type[RequestStruct]) -> RequestStruct:
        if form is _TopicIdStruct:
            return form([(bytes(16), self._topic, {})], False, False, False, {})
        return form([self._topic], False)


async def topic_id(admin: AIOKafkaAdminClient, topic: str) -> bytes | None:
    """A topic's unique id, which changes if it is deleted and created again. None if it is missing.

    The id is all zeros on a broker that has no topic ids, such as Kafka before 2.8.
    """
    answer = await admin._send_request(_TopicIdRequest(topic))
    code, _, id, *_ = answer.topics[0]
    if code == errors.UnknownTopicOrPartitionError.errno:
        return None
    if code:
        raise errors.for_code(code)(topic)
    return id if isinstance(answer, _TopicIdResponse) else bytes(16)


class _OffsetsResponse(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 9, 7
    _OFFSETS = CompactArray(
        *(("partition", Int32), ("offset", Int64), ("leader_epoch", Int32), ("metadata", _TEXT)),
        *(("error_code", Int16), _TAGS),
    )
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("topics", CompactArray(("topic", _TEXT), ("partitions", _OFFSETS), _TAGS)),
        ("error_code", Int16),
        _TAGS,
    )


class _OffsetsStruct(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE, FLEXIBLE_VERSION = 9, 7, _OffsetsResponse, True
    SCHEMA = Schema(
        ("group", _TEXT),
        ("topics", CompactArray(("topic", _TEXT), ("partitions", CompactArray(Int32)), _TAGS)),
        ("require_stable", Boolean),
        _TAGS,
    )


class _OffsetsRequest(Request[_OffsetsStruct]):  # type: ignore[misc]
    """An OffsetFetch request with `require_stable`, which aiokafka's own request cannot set.

    With that flag, the broker answers with an error while a transaction is committing the offset.
    """

    API_KEY = 9

    def __init__(self, group: str, topic: str, partitions: list[int]) -> None:
        self._group, self._topic = group, (topic, partitions)

    def build(self, form: type[RequestStruct]) -> RequestStruct:
        return form(self._group, [(*self._topic, {})], True, {})


_UNSTABLE_OFFSET_COMMIT = 88


def require_stable_offsets(api_versions: Mapping[int, tuple[int, int]]) -> None:
    """Raise IncompatibleBrokerVersion if a broker lacks `require_stable`, new in Kafka 2.5."""
    _, highest = api_versions.get(_OffsetsStruct.API_KEY, (0, 0))
    if highest < _OffsetsStruct.API_VERSION:
        raise errors.IncompatibleBrokerVersion(f"OffsetFetch goes up to version {highest}")


async def stable_offset(
    admin: AIOKafkaAdminClient, group: str, partition: TopicPartition
) -> int | None:
    """A group's committed offset on a partition, or None if it has never committed one.

    Raises KafkaError while a commit is in progress. Otherwise a coordinator that has just taken
    over could return the offset before that commit, and those records would be processed twice.
    """
    (found,) = await _fetch_offsets(admin, group, partition.topic, [partition.partition])
    raise_for_code(found["error_code"], group)
    return None if found["offset"] < 0 else int(found["offset"])


async def has_offsets(
    admin: AIOKafkaAdminClient, group: str, topic: str, partitions: Iterable[int]
) -> bool:
    """Whether the group has committed, or is committing, an offset on any of the partitions."""
    for found in await _fetch_offsets(admin, group, topic, list(partitions)):
        if found["offset"] >= 0 or found["error_code"] == _UNSTABLE_OFFSET_COMMIT:
            return True
        raise_for_code(found["error_code"], group)
    return False


async def _fetch_offsets(
    admin: AIOKafkaAdminClient, group: str, topic: str, partitions: list[int]
) -> list[dict[str, Any]]:
    answer = await _ask_coordinator(admin, group, _OffsetsRequest(group, topic, partitions))
    raise_for_code(answer["error_code"], group)
    return [each for topic in answer["topics"] for each in topic["partitions"]]


async def set_offsets(
    admin: AIOKafkaAdminClient, group: str, topic: str, offsets: Mapping[int, int]
) -> None:
    """Commit a group's offsets on a topic in one request, from outside the group.

    Raises UnknownMemberIdError if the group has members.
    """
    wanted = [(topic, [(partition, offset, "") for partition, offset in offsets.items()])]
    answer = await _ask_coordinator(admin, group, OffsetCommitRequest(group, -1, "", -1, wanted))
    for each in answer["topics"][0]["partitions"]:
        about_topic = each["error_code"] == errors.TopicAuthorizationFailedError.errno
        raise_for_code(each["error_code"], topic if about_topic else group)


async def _ask_coordinator(admin: AIOKafkaAdminClient, group: str, request: Any) -> Any:
    try:
        coordinator = await admin.find_coordinator(group)
    except errors.GroupAuthorizationFailedError:
        # Our error message needs just the group's name, without aiokafka's wording around it.
        raise errors.GroupAuthorizationFailedError(group) from None
    return (await admin._send_request(request, coordinator)).to_object()


def raise_for_code(code: int, name: str) -> None:
    if code:
        raise errors.for_code(code)(name)
