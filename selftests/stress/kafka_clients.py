#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The gateway and two of its clients beside a stress run, for as long as that process lives: PID.

Each record holds its own offset, so the consumer sees any that a stop loses or repeats.
"""

import signal
import subprocess
import sys
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition

# The store stays for only seconds at a time, so the clients must be quick to come back.
SETTINGS = {"bootstrap.servers": "127.0.0.1", "reconnect.backoff.max.ms": 200, "log_level": 2}
AHEAD = 100

run = Path("/proc", sys.argv[1])
gateway = subprocess.Popen(["weir", "serve"])
producer = Producer(SETTINGS | {"enable.idempotence": True, "message.timeout.ms": 0})
consumer = Consumer(SETTINGS | {"group.id": "soak", "auto.offset.reset": "error"})
sent = stored = read = 0


def on_delivery(error, message):
    global stored
    assert not error, error
    # A record has no offset if only the answer to a later one showed that it was stored.
    assert message.offset() in (None, int(message.value())), (message.offset(), message.value())
    if not stored:
        consumer.assign([TopicPartition("kafka", 0, 0)])
    stored += 1


try:
    while run.exists():
        # It is killed before each reload, and gives status 1 until the store is back.
        if gateway.poll() is not None:
            assert gateway.returncode in (-signal.SIGKILL, 1), gateway.returncode
            gateway = subprocess.Popen(gateway.args)
        if sent < stored + AHEAD:
            producer.produce("kafka", str(sent), partition=0, on_delivery=on_delivery)
            sent += 1
        producer.poll(0.05)
        for message in consumer.consume(AHEAD, 0):
            assert not message.error(), message.error()
            assert (message.offset(), int(message.value())) == (read, read), message.value()
            read += 1
finally:
    gateway.terminate()
print(f"Kafka's clients: {stored} records stored, {read} checked")
assert read
