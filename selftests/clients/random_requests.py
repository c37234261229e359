# SPDX-License-Identifier: GPL-2.0
"""Random requests, made from the gateway's table of messages. Some of their fields are wrong."""

import gzip
import time

import lz4.frame
from batches import batch, record
from wire import APIS, STRUCTS, fields_in

# A record's own time lies before this, and any later one is a server's clock.
STARTED = int(time.time() * 1000)
# Recent enough that no retention removes it.
RECENT = STARTED - 3_600_000
LONG = 600_000
# The share of fields that are wrong. Each episode has one of these.
WRONG_SHARES = [0.01, 0.04, 0.12]
TOPIC, BROKER = 2, 4

# How often each API is chosen, if not once.
WEIGHTS = {
    "Produce": 8,
    "Fetch": 6,
    "ListOffsets": 4,
    "CreateTopics": 2,
    "Metadata": 2,
    "JoinGroup": 5,
    "SyncGroup": 2,
    "Heartbeat": 2,
    "OffsetCommit": 4,
    "OffsetFetch": 3,
    "DescribeGroups": 2,
    "DescribeConfigs": 2,
    "IncrementalAlterConfigs": 2,
    "InitProducerId": 3,
}

# For each config, right values and wrong ones.
CONFIGS = {
    "cleanup.policy": (["delete", "compact"], ["sweep"]),
    "retention.ms": (["-1", "86400000"], ["-2", "soon"]),
    "retention.bytes": (["-1", "1073741824"], ["1e9"]),
    "delete.retention.ms": (["172800000"], ["-1"]),
    "max.message.bytes": (["2000", "1048588"], ["-1"]),
    "message.timestamp.type": (["CreateTime", "LogAppendTime"], ["createtime"]),
    "min.insync.replicas": (["1"], ["0"]),
    "segment.bytes": (["104857600"], ["5"]),
    "compression.type": (["producer", "uncompressed"], ["rar"]),
}

# Right values and wrong ones, by a field's name with or without its struct's.
INDEXES = ([0, 0, 0, 1], [2, 7, -1])
VALUES = {
    "index": INDEXES,
    "partition": INDEXES,
    "partitions": INDEXES,
    "partition_index": INDEXES,
    "partition_indexes": INDEXES,
    "timeout_ms": ([30_000], []),
    "acks": ([-1, -1, 1, 1, 0], [2, -2]),
    "replica_id": ([-1], [-2, 5]),
    "max_wait_ms": ([0, 5], [-1]),
    "min_bytes": ([0, 1, 1, 5000], [-1]),
    "max_bytes": ([1 << 24] * 4 + [1], [0]),
    "partition_max_bytes": ([1 << 20] * 4 + [1], [0]),
    "isolation_level": ([0, 1], [2]),
    "session_id": ([0], [7]),
    "session_epoch": ([-1, -1, 0], [1, -2]),
    "current_leader_epoch": ([-1, 0], [1, -2]),
    "leader_epoch": ([0], [-1, 1, -2]),
    "last_fetched_epoch": ([-1], []),
    "log_start_offset": ([-1], [3]),
    "fetch_offset": ([0, 0, 0, 1, 2, 5], [-1, 1000]),
    "rack_id": ([""], ["rack"]),
    "timestamp": ([-1, -2, -3, 0, RECENT + 30, RECENT + 60, RECENT + 90], [-4, -9, 2**63 - 1]),
    "transaction_timeout_ms": ([60_000], [-1]),
    "init_producer_id_request.producer_id": ([-1], [12345]),
    "init_producer_id_request.producer_epoch": ([-1], [3]),
    "client_software_name": (["weir-test"], ["", "a b"]),
    "client_software_version": (["1.0"], ["-"]),
    "mechanism": (["PLAIN"], [""]),
    "auth_bytes": ([b"\0a\0b"], [b""]),
    "validate_only": ([False] * 5 + [True], []),
    "allow_auto_topic_creation": ([False, False, True], []),
    "num_partitions": ([1, 2, 2, -1], [0, -2]),
    "replication_factor": ([1, -1], [0, 2, -2]),
    "broker_ids": ([1], [2, -1]),
    "count": ([2, 3, 4], [0, -1]),
    "offset": ([0, 1, 2, -1], [-2, 1000]),
    "resource_type": ([TOPIC], [BROKER, 0, 99]),
    "config_operation": ([0, 0, 0, 1], [2, 3, 9]),
    "configuration_keys": (list(CONFIGS), ["no.such"]),
    "endpoint_type": ([1], [2, 0]),
    "resource_type_filter": ([1, 2], [0]),
    "resource_name_filter": ([None, "a"], []),
    "pattern_type_filter": ([1, 3], [0]),
    "principal_filter": ([None, "User:a"], []),
    "host_filter": ([None, "*"], []),
    "operation": ([1, 3], [0]),
    "permission_type": ([1, 3], [0]),
    "key_type": ([0, 0, 1], [9]),
    "session_timeout_ms": ([LONG], [1, -1, 2**31 - 1]),
    "rebalance_timeout_ms": ([LONG], []),
    "protocol_type": (["consumer"], ["", "connect"]),
    "protocol_name": (["range"], [None, "sticky"]),
    "join_protocol.name": (["range"], ["sticky", ""]),
    "reason": ([None, "why"], []),
    "assignment": ([b"", b"yours", b"mine"], []),
    "states_filter": (
        ["Stable", "Empty", "PreparingRebalance", "CompletingRebalance"],
        ["stable", "x"],
    ),
    "types_filter": (["classic", "consumer"], ["Classic", "x"]),
    "committed_offset": ([0, 1, 3, 1000], [-1, -5]),
    "committed_leader_epoch": ([-1, 0], [9, -7]),
    "commit_timestamp": ([-1], []),
    "committed_metadata": (["", "note", None], ["m" * 4097]),
    "retention_time_ms": ([-1], [86_400_000]),
}

# Right lengths of an array and wrong ones, where they are not LENGTHS. None is null.
LENGTHS = ([1, 1, 1, 2], [0])
ARRAYS = {
    "forgotten_topics_data": ([0], [1]),
    "new_topic.assignments": ([0], [1, 2]),
    "topic_to_grow.assignments": ([None], [0, 1]),
    "broker_ids": ([1], [0, 2]),
    "new_topic.configs": ([0, 0, 1, 2], []),
    "delete_topics_request.topics": ([1], [0, 2]),
    "topic_names": ([1], [0, 2]),
    "protocols": ([1], [0, 2]),
    "states_filter": ([0, 0, 1, 2], []),
    "types_filter": ([0, 0, 1], []),
}
# An array's items are distinct in these fields, unless it is wrong.
KEYS = [
    "name",
    "topic",
    "resource_name",
    "index",
    "partition",
    "partition_index",
    "group_id",
    "member_id",
]
GROUP_FIELDS = ["group_id", "key", "coordinator_keys", "groups", "groups_names"]


class Symbol(str):
    """Stands for an id that each server chose for itself."""


class Batch(dict):
    """The arguments of batch(), and perhaps the "fault" that its bytes are to have."""

    def encode(self, ids):
        fields = dict(self, producer_id=ids.get(self["producer_id"], self["producer_id"]))
        fault, codec = fields.pop("fault"), fields["attributes"] & 7
        data = batch(compress={1: gzip.compress, 3: lz4.frame.compress}.get(codec, bytes), **fields)
        faulty = {
            "crc": data[:-1] + bytes([data[-1] ^ 1]),
            "short": data[:-1],
            "empty": b"",
            "two": 2 * data,
        }
        return faulty.get(fault, data)


class Generator:
    """Makes the requests of one episode, all of whose names start with @prefix."""

    def __init__(self, chance, prefix):
        self.chance, self.prefix, self.version = chance, prefix, 0
        self.topics = [prefix + letter for letter in "aaaabbc"]
        self.groups = [prefix + "g"] * 6 + [prefix + "h /\u00e9"]
        # What Kafka's answers have shown.
        self.members, self.generations, self.producers, self.sequences = {}, {}, [], {}
        self.has_joined, self.transactional = False, (12345, 0)
        self.keys, self.wrong_share = 0, chance.choice(WRONG_SHARES)

    def is_wrong(self):
        return self.chance.random() < self.wrong_share

    def pick(self, right, wrong):
        return self.chance.choice(wrong if wrong and self.is_wrong() else right)

    def request(self):
        (title,) = self.chance.choices(list(APIS), [WEIGHTS.get(title, 1) for title in APIS])
        if self.has_joined and self.chance.random() < 0.5:
            title = "SyncGroup"
        self.has_joined = False
        self.version = self.chance.choice(APIS[title].versions)
        return title, self.version, self.struct(APIS[title].name + "_request", {})

    def struct(self, name, outer):
        """@outer has the fields that were chosen before, in this and enclosing structs."""
        message = {}
        for field in fields_in(name, self.version):
            known = {**outer, **message}
            make = self.array if field.is_array else self.value
            message[field.name] = make(name, field, known)
        return message

    def array(self, struct, field, known):
        right, wrong = ARRAYS.get(f"{struct}.{field.name}") or ARRAYS.get(field.name, LENGTHS)
        nullable = field.nullable_since <= self.version
        length = self.pick(right + [None] * nullable, wrong)
        if length is None:
            return None
        items = [self.value(struct, field, known) for _ in range(length)]
        if self.is_wrong():
            return items
        return list({identity(item): item for item in items}.values())

    def value(self, struct, field, known):
        name = field.name
        if field.kind in STRUCTS:
            return self.struct(field.kind, known)
        if choices := VALUES.get(f"{struct}.{name}") or VALUES.get(name):
            return self.pick(*choices)
        if field.kind == "BOOL":
            return self.chance.random() < 0.5
        if struct in ("config_value", "config_change"):
            return self.config(name, known)
        if name == "transactional_id":
            ledger = self.prefix + "ledger"
            if struct == "produce_request":
                return self.pick([None], [ledger])
            return self.pick([ledger, None][: 2 if field.nullable_since == 0 else 1], [""])
        if name in GROUP_FIELDS:
            return self.pick(self.groups, [""])
        if name == "resource_name" and known["resource_type"] == BROKER:
            return "9"
        if name in ("name", "topic", "topic_names", "resource_name"):
            return self.topic(field.nullable_since <= self.version)
        return getattr(self, name)(known)

    def topic(self, nullable):
        if nullable and self.chance.random() < 0.2:
            return None
        return self.pick(self.topics, ["", ".", self.prefix + " ", self.prefix + "x" * 250])

    def topic_id(self, known):
        by_id = known.get("name", "") is None or self.chance.random() < 0.1
        return (
            self.pick([Symbol("id of " + self.chance.choice(self.topics))], [b"?" * 16])
            if by_id
            else bytes(16)
        )

    def config(self, field, known):
        if field == "name":
            return self.pick(list(CONFIGS), ["no.such"])
        right, wrong = CONFIGS.get(known["name"], (["1"], []))
        return self.pick(right, [*wrong, None])

    def producer_id(self, known):
        return self.pick([self.transactional[0]], [12345])

    def producer_epoch(self, known):
        return self.transactional[1] + self.pick([0], [1, -1])

    def members_of(self, known):
        return self.members.setdefault(known["group_id"], {})

    def member_id(self, known):
        members = list(self.members_of(known))
        if known.get("generation_id_or_member_epoch") == -1:
            return self.pick([""], members)
        newcomers = (
            [""] if not members or ("session_timeout_ms" in known and len(members) < 2) else []
        )
        return self.pick(members + newcomers, ["", "stranger"])

    def group_instance_id(self, known):
        if known["member_id"] == "" and "session_timeout_ms" in known:
            return self.chance.choice([None, None, "static"])
        return self.pick(
            [self.members_of(known).get(known["member_id"])], [None, "static", "other"]
        )

    def generation_id(self, known):
        current = self.generations.get(known["group_id"], 0)
        return self.pick([current], [current - 1, current + 1, -1])

    def generation_id_or_member_epoch(self, known):
        return self.generation_id(known) if self.members_of(known) else self.pick([-1], [0, 1])

    def metadata(self, known):
        """A consumer's subscription to one topic."""
        topic = self.chance.choice(self.topics).encode()
        return self.pick(
            [b"\0\0\0\0\0\1\0%c%s\xff\xff\xff\xff" % (len(topic), topic)], [b"", b"junk"]
        )

    def record(self):
        """Keys are never repeated, since only weir would compact so short a log."""
        self.keys += 1
        headers = [(b"h", self.chance.choice([b"", b"v", None]))] * self.chance.choice([0, 0, 1, 2])
        return record(
            self.chance.choice([b"", None, b"value", b"v" * 700]),
            self.pick([b"k%d" % self.keys], [None]),
            headers,
            self.pick([RECENT + self.chance.randrange(100)], [STARTED + 86_400_000]),
        )

    def records(self, known):
        records = [self.record() for _ in range(self.pick([1, 2, 3, 5], [0]))]
        made = Batch(
            records=records,
            attributes=self.pick([0, 0, 0, 1, 3], [5, 8, 16, 32]),
            producer_id=-1,
            fault=self.pick([None], ["crc", "short", "empty", "two"]),
        )
        if self.producers and self.chance.random() < 0.6:
            producer = self.chance.choice(self.producers)
            last, due = self.sequences.get((producer, known["name"], known["index"]), (0, 0))
            made.update(producer_id=producer, producer_epoch=self.pick([0], [1, -1]))
            made["base_sequence"] = self.pick([due] * 4 + [last], [due + 1, -1])
        if self.is_wrong():
            field = self.chance.choice(["count", "last_offset_delta", "base_offset", "magic"])
            made[field] = self.chance.choice([-1, 1, 9])
        return made

    def learn(self, title, request, answer):
        """@answer is Kafka's, with symbols for its ids."""
        if title == "InitProducerId" and not answer["error_code"]:
            if request["transactional_id"]:
                self.transactional = answer["producer_id"], answer["producer_epoch"]
            else:
                self.producers.append(answer["producer_id"])
        elif title == "Produce":
            self.learn_sequences(request, answer)
        elif title == "JoinGroup" and isinstance(answer["member_id"], Symbol):
            self.learn_member(request, answer)
        elif title == "LeaveGroup":
            for member in request.get("members", [request]):
                self.members_of(request).pop(member["member_id"], None)

    def learn_sequences(self, request, answer):
        stored = {
            (topic["name"], partition["index"])
            for topic in answer.get("responses", [])
            for partition in topic["partition_responses"]
            if not partition["error_code"]
        }
        for topic in request["topic_data"]:
            for partition in topic["partition_data"]:
                sent, place = partition["records"], (topic["name"], partition["index"])
                if place in stored and "base_sequence" in sent:
                    first = sent["base_sequence"]
                    self.sequences[sent["producer_id"], *place] = (
                        first,
                        first + len(sent["records"]),
                    )

    def learn_member(self, request, answer):
        members, instance = self.members_of(request), request.get("group_instance_id")
        if instance and not answer["error_code"]:
            for replaced in [member for member in members if members[member] == instance]:
                del members[replaced]
        members.setdefault(answer["member_id"], instance)
        if not answer["error_code"]:
            self.generations[request["group_id"]] = answer["generation_id"]
            self.has_joined = True


def identity(item):
    if not isinstance(item, dict):
        return item
    return tuple(item[key] for key in KEYS if key in item)
