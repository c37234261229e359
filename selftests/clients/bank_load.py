#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The bank in Kafka's transactions, under kills of the gateway and power cuts.

bank_load.py DIRECTORY KILLS CUTS SEED writes DIRECTORY/history, for bank_judge.py.
"""

import json
import random
import sys
import time
from pathlib import Path

from bank_judge import STEPS, outputs_of
from confluent_kafka import OFFSET_STORED, Consumer, KafkaException, Producer, TopicPartition
from crash_guest import Guest, Task, run_and_record, wait_for

PARTITIONS = 3
# The reader follows the book throughout. The writer's notes come between the transactions' records.
GUEST = """
topics='transfers debits credits book'
for topic in $topics; do
    [[ -e /dev/weir/$topic ]] || weir create $topic --partitions 3 --open-transactions 1m >&2
done
start() { setsid weir serve --listen "127.0.0.1:$1" </dev/null & gateway=$!; }
write() { while echo note >/dev/weir/book && echo note >/dev/weir/debits; do sleep 0.3; done; }
weir consume book --follow --from latest --format 'followed %p %o %s\\n' >&2 &
while echo . && read -r command; do
    case $command in
    start) start "$1"; write >&2 & ;;
    all) kill -KILL -- -$gateway; wait $gateway 2>/dev/null; start "$1" ;;
    worker) pkill -KILL -P $gateway ;;
    survey) weir groups --json; weir consume $topics --json ;;
    esac
done
"""


class Step(Task):
    """Does one transaction after another. Some it aborts, and in some its successor fences it."""

    def __init__(self, name):
        self.label, self.producer, self.commits = name, None, 0
        super().__init__()

    def new_producer(self):
        settings = {"transactional.id": self.label, "transaction.timeout.ms": 60000}
        producer = Producer({**guest.client_settings(self.label), **settings})
        producer.init_transactions()
        return producer

    def step(self):
        try:
            if self.producer is None:
                self.producer = self.new_producer()
                self.rewind()
            self.transact(*self.take())
        except KafkaException as error:
            events.append(("restarted", self.label, str(error)))
            if self.producer is not None:
                # librdkafka 2.0.2 frees its last error twice if an answer comes while it is destroyed.
                self.producer.purge()
            self.producer = None
            time.sleep(0.05)

    def transact(self, outputs, offsets):
        if not offsets:
            return
        producer, told, fate = self.producer, [], random.random()

        def note(error, sent):
            told.append(
                ("acked", sent.topic(), sent.partition(), sent.offset(), sent.value().decode())
            )

        producer.begin_transaction()
        for topic, value in outputs + [("book", "void")] * (fate < 0.15):
            producer.produce(topic, value, partition=random.randrange(PARTITIONS), on_delivery=note)
        producer.send_offsets_to_transaction(offsets, self.consumer.consumer_group_metadata())
        if fate < 0.1:
            producer.flush()
            producer.abort_transaction()
            events.append(("aborted", self.label))
            self.rewind()
            return
        if fate < 0.15:
            producer.flush()
            self.new_producer()
            events.append(("fenced", self.label))
        producer.commit_transaction()
        events.extend(told)
        self.commits += 1

    def open_consumer(self, group):
        settings = {
            "group.id": group,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "session.timeout.ms": 6000,
            "heartbeat.interval.ms": 200,
            "fetch.error.backoff.ms": 50,
            "fetch.wait.max.ms": 100,
        }
        self.consumer = Consumer({**guest.client_settings(self.label), **settings})


class Feeder(Step):
    """Keeps the number of its next transfer as a group's offset."""

    def __init__(self):
        self.label = "feeder"
        self.open_consumer("feeder")
        super().__init__("feeder")

    def rewind(self):
        (found,) = self.consumer.committed([TopicPartition("transfers", 0)], timeout=5)
        if found.error:
            raise KafkaException(found.error)
        self.next = max(found.offset, 0)

    def take(self):
        time.sleep(0.1)
        first, self.next = self.next, self.next + random.randint(1, 4)
        outputs = [("transfers", str(number)) for number in range(first, self.next)]
        return outputs, [TopicPartition("transfers", 0, self.next)]


class Member(Step):
    def __init__(self, group, number):
        self.label, self.taken = f"{group}-{number}", []
        self.open_consumer(group)
        # What it has read of a partition that it loses is another's to do.
        self.consumer.subscribe(STEPS[group], on_revoke=lambda *_: self.taken.clear())
        super().__init__(self.label)

    def rewind(self):
        places = self.consumer.assignment()
        if places:
            self.consumer.assign(
                [TopicPartition(p.topic, p.partition, OFFSET_STORED) for p in places]
            )

    def take(self):
        self.taken.clear()
        while len(self.taken) < 50 and (message := self.consumer.poll(0.05)) is not None:
            if not message.error():
                self.taken.append(message)
        outputs, ends = [], {}
        for message in self.taken:
            topic, value = message.topic(), message.value().decode()
            events.append(("read", topic, message.partition(), message.offset(), value))
            outputs += outputs_of(topic, value)
            ends[topic, message.partition()] = message.offset() + 1
        return outputs, [TopicPartition(*place, end) for place, end in ends.items()]


def survey():
    """By weir's own reader."""
    groups, *records = map(json.loads, guest.tell("survey"))
    records = [[each[key] for key in ("topic", "partition", "offset", "value")] for each in records]
    offsets = [
        [group["name"], each["topic"], each["partition"], each["offset"]]
        for group in groups
        for each in group["partitions"]
    ]
    return "survey", records, offsets


def wait_for_commits(steps, enough):
    before = [step.commits for step in steps]
    wait_for("commits", lambda: enough(step.commits > old for step, old in zip(steps, before)))


def is_settled():
    values = [(topic, value) for topic, _, _, value in survey()[1] if value != "note"]
    booked = sum(topic == "book" for topic, _ in values)
    return booked >= 2 * sum(topic == "transfers" for topic, _ in values)


def run(kills, cuts, chance):
    guest.boot()
    guest.tell("start")
    feeder = Feeder()
    tellers, clerks = ([Member(group, number) for number in range(2)] for group in STEPS)
    faults = [chance.choice(["all", "worker"]) for _ in range(kills)] + ["cut"] * cuts
    chance.shuffle(faults)
    for fault in faults:
        for steps in [feeder], tellers, clerks:
            wait_for_commits(steps, any)
        time.sleep(chance.uniform(0, 0.25))
        events.append(("fault", fault))
        if fault == "cut":
            guest.cut()
            # No transaction is open now, so this is the whole of one moment.
            events.append(survey())
        guest.tell("start" if fault == "cut" else fault)

    wait_for_commits([feeder], any)
    finish([feeder])
    wait_for("the book", is_settled)
    finish(tellers + clerks)
    events.append(survey())
    guest.stop()
    for line in (guest.directory / "guest.log").read_text().splitlines():
        match line.split():
            case ["followed", partition, offset, value]:
                events.append(("followed", "book", int(partition), int(offset), value))


def finish(steps):
    for step in steps:
        step.ending = True
    wait_for("the steps", lambda: not any(step.is_alive() for step in steps))
    # This aborts whatever one of them left open.
    for step in steps:
        step.new_producer()


guest, events = Guest(Path(sys.argv[1]), GUEST), []
run_and_record(guest, events, run, int(sys.argv[2]), int(sys.argv[3]), random.Random(sys.argv[4]))
