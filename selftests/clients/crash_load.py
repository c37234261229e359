#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Kill the gateway and cut its guest's power under librdkafka's clients, which run on the host.

crash_load.py DIRECTORY KILLS CUTS SEED [no-ids] writes DIRECTORY/history, for crash_judge.py.
"""

import itertools
import json
import random
import sys
import threading
import time
from collections import Counter
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, Producer
from crash_guest import SELFTESTS, Guest, Task, run_and_record, wait_for

sys.path.insert(0, str(SELFTESTS / "serve"))

from commits import fetch_offsets, try_commit
from wire import Client, Closed

TOPIC, PARTITIONS = "numbers", range(4)
# One group's sessions end during a power cut, and the other's outlast it.
GROUPS = {
    "eager": {"partition.assignment.strategy": "range", "session.timeout.ms": 30000},
    "cooperative": {
        "partition.assignment.strategy": "cooperative-sticky",
        "session.timeout.ms": 6000,
    },
}

GUEST = """
start() { setsid weir serve --listen "127.0.0.1:$1" --partitions 4 </dev/null & gateway=$!; }
start "$1"
while echo . && read -r command; do
    case $command in
    all) kill -KILL -- -$gateway; wait $gateway 2>/dev/null; start "$1" ;;
    worker) pkill -KILL -P $gateway ;;
    dump) weir consume numbers --json ;;
    esac
done
"""


class History:
    def __init__(self):
        self.events, self.lock = [], threading.Lock()
        self.counts = Counter()
        # By partition: the end of the acknowledged records, and each group's last commit.
        self.ends, self.commits = Counter(), Counter()

    def note(self, *event):
        with self.lock:
            self.events.append(event)
            self.counts[event[0]] += 1
            if event[0] == "acked":
                self.ends[event[1]] = max(self.ends[event[1]], event[2] + 1)
            if event[0] == "committed":
                self.counts[event[1]] += 1
                self.commits[event[1:3]] = event[3]


class Sender(Task):
    def __init__(self, name, pause, **settings):
        settings = {key.replace("_", "."): value for key, value in settings.items()}
        self.producer = Producer({**guest.client_settings(name), "message.timeout.ms": 0, **settings})
        self.label, self.pause, self.numbers = name, pause, itertools.count()
        super().__init__()

    def note(self, error, message):
        if error:
            history.note("failed", message.value().decode(), str(error))
        elif self.label != "loose":
            history.note("acked", message.partition(), message.offset(), message.value().decode())

    def step(self):
        if len(self.producer) < 200:
            partition = random.choice(PARTITIONS)
            for _ in range(random.randint(1, 5)):
                value = f"{self.label}:{next(self.numbers)}"
                self.producer.produce(TOPIC, value, partition=partition, on_delivery=self.note)
        time.sleep(self.pause)
        self.producer.poll(0)

    def finish(self):
        self.producer.flush()


class Member(Task):
    numbers = itertools.count()

    def __init__(self, group):
        self.group, self.number = group, next(self.numbers)
        settings = {
            **guest.client_settings(f"{group}-{self.number}"),
            **GROUPS[group],
            "group.id": group,
            "heartbeat.interval.ms": 200,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "fetch.error.backoff.ms": 50,
        }
        self.consumer = Consumer(settings)
        self.consumer.subscribe([TOPIC], on_assign=self.note)
        super().__init__()

    def note(self, consumer, partitions):
        for each in partitions:
            history.note("assigned", self.group, self.number, each.partition)

    def step(self):
        # consume() could mix records from before and after a rebalance in one batch.
        has_read = False
        message = self.consumer.poll(0.05)
        while message is not None:
            if not message.error():
                place = message.partition(), message.offset()
                history.note("read", self.group, self.number, *place, message.value().decode())
                has_read = True
            message = self.consumer.poll(0)
        if has_read:
            self.commit()
        time.sleep(0.05)

    def commit(self):
        try:
            done = self.consumer.commit(asynchronous=False)
        except KafkaException:
            return
        for each in done:
            if not each.error and each.offset >= 0:
                history.note("committed", self.group, each.partition, each.offset)

    def finish(self):
        self.consumer.close()


class Annotator(Task):
    """Commits with metadata, which this binding of librdkafka cannot."""

    client = None

    def step(self):
        partition = random.choice(PARTITIONS)
        offset = history.ends[partition]
        try:
            self.client = self.client or Client(guest.port)
            if not try_commit(self.client, "notes", TOPIC, offset, f"at {offset}", -1, partition):
                history.note("committed", "notes", partition, offset)
        except (OSError, Closed):
            self.client = None
        time.sleep(0.03)


def note_offsets(group):
    history.note("asking", group)
    try:
        answer = fetch_offsets(Client(guest.port), group, TOPIC, PARTITIONS)
    except (OSError, Closed):
        return False
    for each in answer.topics[0].partitions if not answer.error_code else []:
        history.note("fetched", group, each.partition_index, each.committed_offset, each.metadata)
    return not answer.error_code


def wait_for_progress(groups, enough):
    before = history.counts.copy()
    wait_for("acknowledgements", lambda: history.counts["acked"] > before["acked"])
    wait_for("commits", lambda: enough(history.counts[name] > before[name] for name in groups))


def inflict(fault):
    history.note("fault", fault)
    if fault == "cut":
        guest.cut()
    else:
        guest.tell(fault)
    history.note("up")
    for group in *GROUPS, "notes":
        wait_for("offsets", lambda group=group: note_offsets(group))


def has_caught_up():
    return all(history.commits[group, i] >= history.ends[i] for group in GROUPS for i in PARTITIONS)


def run(kills, cuts, chance, has_ids):
    guest.boot()
    safe = {"enable_idempotence": has_ids, "acks": "all"}
    senders = [Sender("a", 0.02, **safe), Sender("b", 0.03, compression_codec="lz4", **safe)]
    wait_for("the first record", lambda: history.counts["acked"])
    others = [Sender("loose", 0.015, acks=1), Annotator()]
    members = {group: [Member(group), Member(group)] for group in GROUPS}
    wait_for_progress(GROUPS, all)

    faults = [chance.choice(["all", "worker"]) for _ in range(kills)] + ["cut"] * cuts
    chance.shuffle(faults)
    for fault in faults:
        if chance.random() < 0.4:
            group = chance.choice(list(GROUPS))
            if len(members[group]) > 2:
                members[group].pop(0).ending = True
            else:
                members[group].append(Member(group))
        time.sleep(chance.uniform(0, 0.25))
        inflict(fault)
        wait_for_progress(GROUPS, any)

    for task in senders + others:
        task.ending = True
    wait_for("the producers", lambda: not any(task.is_alive() for task in senders + others))
    wait_for("the groups to catch up", has_caught_up)
    for record in map(json.loads, guest.tell("dump")):
        history.note("found", record["partition"], record["offset"], record["value"])
    guest.stop()


guest, history = Guest(Path(sys.argv[1]), GUEST), History()
options = int(sys.argv[2]), int(sys.argv[3]), random.Random(sys.argv[4]), sys.argv[5:] != ["no-ids"]
run_and_record(guest, history.events, run, *options)
