# SPDX-License-Identifier: GPL-2.0
"""Where weir's answers differ from Kafka's on purpose, and why. Any other is a failure."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from random_requests import identity
from wire import Error

ABANDONED = Error.REBALANCE_IN_PROGRESS, Error.UNKNOWN_MEMBER_ID


@dataclass
class Mismatch:
    """The two values at one path of the answers. @parents are the structs that have them."""

    api: str
    version: int
    request: dict
    trimmed: int  # the highest offset before which the episode has deleted records
    refused_groups: set  # those for which it has had a commit refused
    path: str
    kafka: object
    weir: object
    parents: tuple


@dataclass
class Difference:
    """@where is a pattern for an API and a path, such as "Fetch session_id"."""

    reason: str
    where: str
    when: Callable
    changes_state: bool = False

    def covers(self, mismatch):
        return re.fullmatch(self.where, f"{mismatch.api} {mismatch.path}") and self.when(mismatch)


def structs_in(value):
    if isinstance(value, dict):
        yield value
    for each in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    ):
        yield from structs_in(each)


def is_repeated(array):
    return len({identity(item) for item in array}) < len(array)


def has_repeats(request):
    """Whether it names a topic twice, or a partition twice under one topic."""
    topics = request.get("topics") or request.get("topic_data") or []
    arrays = [
        topics,
        *(each.get("partitions") or each.get("partition_data") or [] for each in topics),
    ]
    return any(map(is_repeated, arrays))


def asks(mismatch, field, *values):
    return any(each.get(field, ...) in values for each in structs_in(mismatch.request))


DIFFERENCES = [
    Difference(
        "Fetch sessions are declined, as by a broker whose cache of them is full.",
        "Fetch session_id",
        lambda m: m.weir == 0,
    ),
    Difference(
        "weir has fewer APIs and versions, and keeps old ones that Kafka 4 dropped.",
        "ApiVersions api_keys.*",
        lambda m: m.kafka != "absent",
    ),
    Difference(
        "Kafka's controller gives min.insync.replicas a cluster-wide setting, for its elections.",
        r"\w+ .*configs\.(config_source|synonyms.*)",
        lambda m: "min.insync.replicas" in repr(m.parents),
    ),
    Difference(
        "A topic that Metadata creates is in that same answer, which saves the client's retry.",
        "Metadata topics.error_code",
        lambda m: (
            (m.kafka, m.weir) == (Error.UNKNOWN_TOPIC_OR_PARTITION, Error.NONE)
            and m.request.get("allow_auto_topic_creation", True)
        ),
    ),
    Difference(
        "An answer has its request's shape. Kafka leaves out a topic that has no partitions.",
        "(Produce|ListOffsets|(Txn)?OffsetCommit|OffsetDelete) (topics|responses)",
        lambda m: m.kafka == "absent" and [] in m.weir.values(),
    ),
    Difference(
        "What is named twice is answered twice. Kafka merges the two, and silently drops a batch.",
        "(Produce|Fetch|ListOffsets|(Txn)?OffsetCommit|OffsetDelete|DeleteRecords) .*",
        lambda m: has_repeats(m.request) and ("absent" in (m.kafka, m.weir) or m.api == "Produce"),
        changes_state=True,
    ),
    Difference(
        "A batch of an unknown format or codec fails only its partition, not the whole request.",
        "Produce responses.partition_responses.(error_code|log_start_offset)",
        lambda m: asks(m, "magic", -1, 9) or asks(m, "attributes", 5),
        changes_state=True,
    ),
    Difference(
        "An unknown operation on a config fails only its resource, not the whole request.",
        "IncrementalAlterConfigs responses.error_code",
        lambda m: m.kafka == Error.UNKNOWN_SERVER_ERROR and asks(m, "config_operation", 9),
        changes_state=True,
    ),
    Difference(
        "A new producer aborts its predecessor's transaction at once. Kafka has it ask again.",
        "InitProducerId error_code",
        lambda m: (m.kafka, m.weir) == (Error.CONCURRENT_TRANSACTIONS, Error.NONE),
        changes_state=True,
    ),
    Difference(
        "Where a transaction's offset has several faults, another may be the one that is named.",
        "TxnOffsetCommit topics.partitions.error_code",
        lambda m: Error.NONE not in (m.kafka, m.weir),
        changes_state=True,
    ),
    Difference(
        "The list of aborted transactions is always empty. Kafka's is null if no batch would fit.",
        "Fetch responses.aborted_transactions",
        lambda m: (m.kafka, m.weir) == (None, []) and not m.parents[0].records,
    ),
    Difference(
        "A protocol that a member names twice counts once. Kafka never answers.",
        "JoinGroup ",
        lambda m: m.kafka == "gave no answer" and is_repeated(m.request["protocols"]),
        changes_state=True,
    ),
    Difference(
        "A producer that was refused its first partitions may abort. To Kafka it has not begun.",
        "EndTxn error_code",
        lambda m: (
            (m.kafka, m.weir) == (Error.INVALID_TXN_STATE, Error.NONE)
            and asks(m, "committed", False)
        ),
        changes_state=True,
    ),
    Difference(
        "The greatest timestamp is never that of a deleted record, which no consumer could fetch.",
        "ListOffsets topics.partitions.(offset|timestamp|leader_epoch)",
        lambda m: asks(m, "timestamp", -3) and m.parents[0].offset < m.trimmed,
    ),
    Difference(
        "A waiting request whose member sends another, or leaves, is answered. In Kafka it hangs.",
        "(JoinGroup|SyncGroup) ",
        lambda m: m.kafka == "gave no answer" and m.weir.error_code in ABANDONED,
    ),
    Difference(
        "There are no ACLs, so a filter is not checked. Kafka closes the connection at a bad one.",
        "DescribeAcls ",
        lambda m: m.kafka == "closed the connection" and 0 in m.request.values(),
    ),
    Difference(
        "A resource that is named twice is refused. If a value is null too, Kafka never answers.",
        "(Incremental)?AlterConfigs ",
        lambda m: m.kafka == "gave no answer" and asks(m, "value", None),
        changes_state=True,
    ),
    Difference(
        "Where a topic's name and its change are both invalid, the name is what is refused.",
        "(Incremental)?AlterConfigs responses.error_code",
        lambda m: (m.kafka, m.weir) == (Error.INVALID_CONFIG, Error.INVALID_TOPIC_EXCEPTION),
    ),
    Difference(
        "A topic that is only validated has no id. Kafka makes one up.",
        "CreateTopics topics.topic_id",
        lambda m: m.request["validate_only"] and not any(m.weir),
    ),
    Difference(
        "A group that is named twice is deleted once, and answered twice.",
        "DeleteGroups results",
        lambda m: m.kafka == "absent" and m.request["groups_names"].count(m.weir.group_id) > 1,
    ),
    Difference(
        "A refused commit's empty group shows at once. In Kafka it shows after the next write.",
        r"ListGroups groups|DescribeGroups groups\.group_state",
        lambda m: (
            m.kafka in ("absent", "Dead")
            and (m.weir if m.kafka == "absent" else m.parents[1]).group_id in m.refused_groups
        ),
    ),
    Difference(
        "A producer id with a negative epoch is refused: the module keeps none below 0.",
        "Produce responses.partition_responses.error_code",
        lambda m: m.weir == Error.INVALID_PRODUCER_EPOCH and asks(m, "producer_epoch", -1),
        changes_state=True,
    ),
]
