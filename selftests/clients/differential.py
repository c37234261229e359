#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Send the same random requests to Kafka and to weir, and compare the answers.

A run is a series of episodes. Each has topics and groups of its own, and follows from its seed
alone. It ends early once the two servers' states may differ. differences.py has what is allowed.
"""

import argparse
import collections
import gzip
import random
import re
import select
import sys
import time
from pathlib import Path

import lz4.frame

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "serve"))

from batches import LOG_APPEND_TIME, read_batches
from differences import ABANDONED, DIFFERENCES, Mismatch, has_repeats
from random_requests import STARTED, TOPIC, Batch, Generator, Symbol, identity
from wire import APIS, Client, Closed, Error, Message, encode_request, frame

STEPS = 60
# Kafka's broker applies these a moment after its controller has answered.
CONTROLLER_APIS = {
    "CreateTopics",
    "DeleteTopics",
    "CreatePartitions",
    "AlterConfigs",
    "IncrementalAlterConfigs",
    "Metadata",
}
# These wait for other members. One that neither server has answered after PAUSE seconds is waiting.
WAITING_APIS = {"JoinGroup", "SyncGroup"}
PAUSE, PATIENCE = 0.15, 10
CLOSED, SILENT = "closed the connection", "gave no answer"

TEXTS = {"error_message", "batch_index_error_message", "documentation"}
# Fields whose values are each server's own, unless they are -1, empty or null.
OWN = {"port", "cluster_id", "log_dir", "total_bytes", "usable_bytes", "partition_size"}
CLOCKS = {"timestamp", "log_append_time_ms"}
MEMBER_ID = re.compile(r"(.*)-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def decompress(codec, body):
    return {0: bytes, 1: gzip.decompress, 3: lz4.frame.decompress}[codec](body)


def place_of(item):
    """Which item of an array this is."""
    if not isinstance(item, dict):
        return repr(item)
    return repr((identity(item), [item.get(key) for key in ("key", "api_key", "resource_type")]))


class Server:
    """One side, and the ids that it has chosen in this episode."""

    def __init__(self, port):
        self.port, self.control = port, Client(port)
        answer = self.control.call("ApiVersions", 0)
        self.oldest = {api.api_key: api.min_version for api in answer.api_keys}
        self.ids, self.symbols = {}, {}

    def symbol(self, kind, value):
        if value not in self.symbols:
            count = sum(symbol.startswith(kind + " #") for symbol in self.ids)
            self.symbols[value] = Symbol(f"{kind} #{count}")
            self.ids[self.symbols[value]] = value
        return self.symbols[value]

    def concrete(self, value, name=None):
        if isinstance(value, Batch):
            return value.encode(self.ids)
        if isinstance(value, Symbol):
            return self.ids.get(value, b"?" * 16 if name == "topic_id" else "unknown")
        if isinstance(value, dict):
            return {key: self.concrete(each, key) for key, each in value.items()}
        return [self.concrete(each, name) for each in value] if isinstance(value, list) else value

    def normal(self, value, name=None, parent=None):
        """Without what cannot be equal: ids, clocks, texts, and the order of hash tables."""
        if isinstance(value, dict):
            return Message(
                (key, self.normal(each, key, value))
                for key, each in value.items()
                if key not in TEXTS
            )
        if isinstance(value, list):
            items = [self.normal(each, name, parent) for each in value]
            return items if name in ("records", "synonyms") else sorted(items, key=place_of)
        if name == "topic_id" and any(value) and value != b"?" * 16:
            if parent["name"] and not parent["error_code"] and "partitions" in parent:
                self.ids["id of " + parent["name"]] = value
            return Symbol("a topic's id")
        if name == "producer_id" and value != -1:
            return self.symbol("producer", value)
        if name in ("member_id", "leader") and (found := MEMBER_ID.fullmatch(value)):
            return self.symbol(found[1], value)
        if name in CLOCKS and STARTED <= value <= time.time() * 1000 + 60_000:
            return "now"
        return "its own" if name in OWN and value not in (-1, "", None) else value

    def settle(self):
        """Wait until the broker has applied all that came before. It applies changes in order."""
        resource = {"resource_type": TOPIC, "resource_name": "settle"}
        for value in "86400001", "86400002":
            change = {**resource, "configs": [{"name": "retention.ms", "value": value}]}
            self.control.call("IncrementalAlterConfigs", resources=[change])
            asked = [{**resource, "configuration_keys": ["retention.ms"]}]
            self.await_answer(
                "DescribeConfigs", lambda answer, due=value: due in repr(answer), resources=asked
            )

    def await_answer(self, title, check, **fields):
        deadline = time.monotonic() + 60
        while not check(answer := self.control.call(title, **fields)):
            assert time.monotonic() < deadline, answer
            time.sleep(0.003)
        return answer

    def topics(self):
        return [topic.name for topic in self.control.call("Metadata", topics=None).topics]

    def prepare(self):
        """Kafka makes its internal topics, and its first producer ids, when it is first asked."""
        topic = {"name": "settle", "num_partitions": 1, "replication_factor": 1}
        self.control.call("CreateTopics", topics=[topic], timeout_ms=60_000)
        self.await_answer(
            "FindCoordinator", lambda a: not a.coordinators[0].error_code, coordinator_keys=["g"]
        )
        self.control.call("FindCoordinator", key_type=1, coordinator_keys=["t"])
        self.await_answer(
            "InitProducerId",
            lambda answer: not answer.error_code,
            transactional_id="t",
            transaction_timeout_ms=60_000,
        )
        self.await_answer(
            "OffsetFetch",
            lambda a: not any(group.error_code for group in a.groups),
            groups=[{"group_id": f"g{number}"} for number in range(200)],
        )


def flatten_fetch(request, answer):
    """Batches become records. Where a limit could cut the batches, only the first record counts."""
    asked = {
        (topic["topic"], each["partition"]): each
        for topic in request["topics"]
        for each in topic["partitions"]
    }
    limited = (
        min([request["max_bytes"], *(each["partition_max_bytes"] for each in asked.values())])
        < 1 << 20
    )
    room, partitions = 1 if limited else 10**9, []
    for topic in answer.responses:
        for partition in topic.partitions:
            offset = asked[topic.topic, partition.partition_index]["fetch_offset"]
            records = [
                Message(
                    item,
                    headers=repr(item.headers),
                    epoch=each.leader_epoch,
                    append_time=each.attributes & LOG_APPEND_TIME,
                )
                for each in read_batches(partition.records, decompress)
                for item in each.records
                if item.offset >= offset
            ][:room]
            room -= len(records)
            partitions.append(
                Message(
                    partition,
                    topic=topic.topic,
                    records=None if partition.records is None else records,
                )
            )
    return Message(answer, responses=partitions)


class Call:
    """One request on a connection of its own. A server that lacks its version gets its oldest."""

    def __init__(self, server, step):
        self.server, self.step = server, step
        self.client = Client(server.port, client_id=f"step{step.number}")
        self.version = max(step.version, server.oldest[APIS[step.title].key])
        self.answered = step.request.get("acks") != 0
        data = encode_request(
            step.title, self.version, server.concrete(step.request), 0, self.client.client_id
        )
        self.client.socket.sendall(frame(data[4:-1]) if step.is_cut else data)
        if self.answered:
            self.client.awaited.append((step.title, self.version, 0))
        else:
            self.client.send("ApiVersions", 0)

    def answer(self, patience=PATIENCE):
        try:
            if not select.select([self.client.socket], [], [], patience)[0]:
                return SILENT
            answer = self.client.receive()
        except (Closed, BrokenPipeError):
            return CLOSED
        finally:
            self.client.close()
        if self.step.title == "Fetch":
            answer = flatten_fetch(self.step.request, answer)
        return self.server.normal(answer) if self.answered else Message()


def compare(kafka, weir, path="", parents=(None, None)):
    """Gives paths, values and their parents. A wrong error hides the rest of its struct."""
    if isinstance(kafka, dict) and isinstance(weir, dict):
        names = [name for name in kafka if name in weir]
        if "error_code" in names and kafka.error_code != weir.error_code:
            names = ["error_code"]
        for name in names:
            yield from compare(kafka[name], weir[name], f"{path}.{name}", (kafka, weir))
    elif isinstance(kafka, list) and isinstance(weir, list):
        sides = collections.defaultdict(lambda: ([], []))
        for side, items in enumerate((kafka, weir)):
            for number, item in enumerate(items):
                sides[number if path.endswith(("records", "synonyms")) else place_of(item)][
                    side
                ].append(item)
        for ours, theirs in sides.values():
            for number in range(max(len(ours), len(theirs))):
                pair = [[*items[number:], "absent"][0] for items in (ours, theirs)]
                yield from compare(*pair, path, parents)
    elif kafka != weir:
        yield path[1:], kafka, weir, parents


def without_others(answer, prefix):
    """Leave out of a list of everything what is not this episode's."""
    if isinstance(answer, dict):
        return Message((name, without_others(each, prefix)) for name, each in answer.items())
    if not isinstance(answer, list):
        return answer
    names = [
        item.get("name") or item.get("group_id") or "" if isinstance(item, dict) else ""
        for item in answer
    ]
    return [
        without_others(item, prefix)
        for item, name in zip(answer, names)
        if name.startswith(prefix) or not re.match(r"e\d+-|settle$|__", name)
    ]


def may_change_state(mismatch):
    reads = re.match("Describe|List|Find|ApiV|Sasl|Fetch|OffsetF", mismatch.api)
    return not reads and mismatch.api != "Metadata"


class Episode:
    def __init__(self, servers, seed, tally):
        self.servers, self.seed, self.tally = servers, seed, tally
        self.chance = random.Random(seed)
        self.generator = Generator(self.chance, f"e{seed}-")
        self.waiting, self.history, self.is_over = [], [], False
        self.number, self.trimmed, self.refused_groups = 0, 0, set()
        for server in servers:
            server.ids, server.symbols = {}, {}

    def judge(self, calls):
        step = calls[0].step
        weir = calls[1].answer()
        may_hang = (
            step.number < self.number and isinstance(weir, dict) and weir.error_code in ABANDONED
        )
        kafka = calls[0].answer(5 * PAUSE if may_hang else PATIENCE)
        kafka, weir = (without_others(answer, self.generator.prefix) for answer in (kafka, weir))
        self.history += [
            f"{step.number}. {step.title} v{step.version}{' cut' * step.is_cut}: {step.request}",
            f"   kafka: {kafka}",
            f"   weir:  {weir}",
        ]
        self.tally.covered.add((step.title, step.version))
        self.tally.requests += 1
        # Kafka drops a partition's first batch of two, which no answer need show.
        self.is_over |= step.title == "Produce" and has_repeats(step.request)
        # Kafka ends a transaction some time after it answers, and its markers then take offsets.
        self.is_over |= step.title == "EndTxn" and isinstance(kafka, dict) and not kafka.error_code
        for found in compare(kafka, weir):
            mismatch = Mismatch(
                step.title, step.version, step.request, self.trimmed, self.refused_groups, *found
            )
            difference = next((each for each in DIFFERENCES if each.covers(mismatch)), None)
            self.is_over |= difference.changes_state if difference else may_change_state(mismatch)
            if difference:
                self.tally.documented[difference.reason] += 1
            else:
                self.tally.fail(self.seed, mismatch, self.history)
        if isinstance(kafka, dict) and not self.is_over:
            self.generator.learn(step.title, step.request, kafka)
            self.settle(step, kafka)

    def settle(self, step, answer):
        kafka = self.servers[0]
        if step.title == "OffsetCommit" and all(
            each.error_code for topic in answer.topics for each in topic.partitions
        ):
            self.refused_groups.add(step.request["group_id"])
        if step.title == "DeleteRecords":
            marks = [each.low_watermark for topic in answer.topics for each in topic.partitions]
            self.trimmed = max([self.trimmed, *marks])
        if step.title == "Metadata":
            if not step.request.get("allow_auto_topic_creation", True):
                return
            missing = {
                topic.name
                for topic in answer.topics
                if topic.error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
            }
            for server in self.servers:
                # This also learns the new topics' ids.
                server.normal(
                    server.await_answer(
                        "Metadata",
                        lambda now: missing <= {topic.name for topic in now.topics},
                        topics=None,
                    )
                )
        if step.title in CONTROLLER_APIS:
            kafka.settle()

    def judge_waiting(self, pause):
        """Judge each call that either server has answered."""
        while self.waiting:
            sockets = [call.client.socket for calls in self.waiting for call in calls]
            ready = select.select(sockets, [], [], pause)[0]
            if not ready:
                return
            calls = next(
                calls
                for calls in self.waiting
                if any(call.client.socket in ready for call in calls)
            )
            self.waiting.remove(calls)
            self.judge(calls)

    def take_step(self, number, title, version, request):
        step = Message(
            number=number,
            title=title,
            version=version,
            request=request,
            is_cut=self.chance.random() < 0.005,
        )
        self.number = number
        calls = [Call(server, step) for server in self.servers]
        if title in WAITING_APIS:
            self.waiting.append(calls)
        else:
            self.judge(calls)
        self.judge_waiting(PAUSE if title in (*WAITING_APIS, "LeaveGroup") else 0)

    def run(self):
        topics = [{"name": self.generator.topics[0], "num_partitions": 2, "replication_factor": 1}]
        self.take_step(0, "CreateTopics", 7, {"topics": topics, "timeout_ms": 60_000})
        self.take_step(1, "Metadata", 12, {"topics": None, "allow_auto_topic_creation": False})
        for number in range(2, STEPS):
            if not self.is_over:
                self.take_step(number, *self.generator.request())
        for calls in self.waiting:
            for call in calls:
                call.client.close()
        for server in self.servers:
            names = [name for name in server.topics() if name.startswith(self.generator.prefix)]
            server.control.call("DeleteTopics", 5, topic_names=names, timeout_ms=60_000)
            # This is the one group that episodes share.
            server.control.call("DeleteGroups", groups_names=[""])


class Tally:
    def __init__(self, directory):
        self.directory, self.requests, self.covered = directory, 0, set()
        self.documented, self.failures = collections.Counter(), collections.Counter()

    def fail(self, seed, mismatch, history):
        """Each kind is printed once, and each episode's requests are kept."""
        values = f"Kafka {mismatch.kafka!r:.150}, weir {mismatch.weir!r:.150}"
        kind = re.sub(r"e\d+-", "", f"{mismatch.api} {mismatch.path}: {values}")
        if not self.failures[kind]:
            print(
                f"seed {seed}: v{mismatch.version} {kind}\n    {mismatch.request!r:.700}",
                flush=True,
            )
        self.failures[kind] += 1
        (self.directory / f"seed-{seed}.log").write_text("\n".join(history) + "\n")

    def report(self):
        for reason, count in self.documented.most_common():
            print(f"{count:6} {reason}")
        versions = sum(len(api.versions) for api in APIS.values())
        print(f"{self.requests} requests in {len(self.covered)} of {versions} versions of the APIs")
        print(
            f"{self.failures.total()} differences are not documented"
            + f": see {self.directory}" * bool(self.failures)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kafka", type=int, required=True, metavar="PORT")
    parser.add_argument("--weir", type=int, required=True, metavar="PORT")
    parser.add_argument("--output", type=Path, required=True, metavar="DIRECTORY")
    parser.add_argument("--seed", type=int, default=1, help="of the first episode")
    parser.add_argument("--episodes", type=int, default=100)
    options = parser.parse_args()
    servers, tally = [Server(options.kafka), Server(options.weir)], Tally(options.output)
    for server in servers:
        server.prepare()
    for seed in range(options.seed, options.seed + options.episodes):
        Episode(servers, seed, tally).run()
    tally.report()
    sys.exit(bool(tally.failures))


if __name__ == "__main__":
    main()
