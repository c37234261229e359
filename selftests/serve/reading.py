# SPDX-License-Identifier: GPL-2.0
"""What the suites of Fetch and ListOffsets share."""

import datetime
import json
import re
import select
from pathlib import Path

from batches import read_records
from harness import eventually, same, weir
from wire import Error

FOR_EVER = 600_000
LATEST, EARLIEST, MAX_TIMESTAMP = -1, -2, -3


def write(topic, lines, *options):
    weir("produce", topic, *options, input="".join(f"{line}\n" for line in lines))


def write_timed(topic, times, *options, value="x", keys=()):
    """A time of None makes a record with no event time."""
    start = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
    objects = [{"value": value} for _ in times]
    for each, key in zip(objects, keys):
        each["key"] = key
    for each, time in zip(objects, times):
        if time is not None:
            each["event_time"] = (start + datetime.timedelta(milliseconds=time)).isoformat()
    write(topic, map(json.dumps, objects), "--json", *options)


def described(topic, field):
    """The field of each partition."""
    return [
        int(found) for found in re.findall(rf'"{field}": ?(\d+)', weir("describe", topic, "--json"))
    ]


def directory_of(topic):
    return Path("/var/lib/weir") / json.loads(weir("describe", topic, "--json"))["id"]


def send_fetch(client, topic, offsets, limit=1 << 20, epoch=-1, version=None, **fields):
    """@offsets is by partition."""
    partitions = [
        {
            "partition": partition,
            "fetch_offset": offset,
            "partition_max_bytes": limit,
            "current_leader_epoch": epoch,
        }
        for partition, offset in offsets.items()
    ]
    fields = {"replica_id": -1, "min_bytes": 1, "max_bytes": 50 << 20, **fields}
    client.send("Fetch", version, topics=[{"topic": topic, "partitions": partitions}], **fields)


def receive_fetch(client):
    return client.receive().responses[0].partitions


def fetch_many(client, topic, offsets, **fields):
    send_fetch(client, topic, offsets, **fields)
    return receive_fetch(client)


def has_answer(client):
    return bool(select.select([client.socket], [], [], 0)[0])


def start_waiting(gateway, topic, offsets, uid=0, **fields):
    """Gives a client whose fetch the worker has taken, and has not answered."""
    client, other = gateway.client(uid), gateway.client(uid)
    client.call("ApiVersions", 0)
    send_fetch(client, topic, offsets, max_wait_ms=FOR_EVER, **fields)
    still_waits(client, other)
    return client


def still_waits(client, other):
    """A round trip on another connection lets the worker's loop finish what it had."""
    for _ in range(2):
        other.call("ApiVersions", 0)
    assert not has_answer(client)


def offsets_in(answer):
    same(Error.NONE, answer.error_code)
    return [item.offset for item in read_records(answer.records)]


def list_offset(client, topic, timestamp, epoch=-1, version=None):
    asked = {"partition_index": 0, "timestamp": timestamp, "current_leader_epoch": epoch}
    topics = [{"name": topic, "partitions": [asked]}]
    return client.call("ListOffsets", version, replica_id=-1, topics=topics).topics[0].partitions[0]


def readers_go(topic):
    eventually(lambda: not any(described(topic, "readers")))


def worker_numbers(gateway, file, field):
    """Summed over the gateway's children."""
    texts = [Path(f"/proc/{pid}/{file}").read_text() for pid in gateway.children()]
    return sum(int(re.search(rf"^{field}:\s+(\d+)", text, re.MULTILINE)[1]) for text in texts)
