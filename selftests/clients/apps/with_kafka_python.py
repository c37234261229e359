# SPDX-License-Identifier: GPL-2.0
"""The steps that the script "run" describes, with kafka-python."""

import itertools
import sys

import kafka
from kafka.admin import ConfigResource, NewPartitions, NewTopic

server, name = sys.argv[1:]
admin = kafka.KafkaAdminClient(bootstrap_servers=server)


def show_topic(step):
    (topic,) = admin.describe_topics([name])
    configs = admin.describe_configs([ConfigResource("topic", name)])["topic"][name]
    print(step, len(topic["partitions"]), configs["retention.ms"]["value"])


def produce(numbers):
    producer = kafka.KafkaProducer(bootstrap_servers=server)
    sent = [producer.send(name, b"v%d" % n, b"k%d" % n, [("h", b"h%d" % (n % 3))], n % 3)
            for n in numbers]
    for future in sent:
        future.get()
    producer.close()


def consume(step, count):
    consumer = kafka.KafkaConsumer(name, bootstrap_servers=server, group_id=name,
                                   auto_offset_reset="earliest")
    for record in itertools.islice(consumer, count):
        print(step, record.partition, record.offset, record.key.decode(), record.value.decode(),
              dict(record.headers)["h"].decode())
    group = admin.describe_groups([name])[name]
    print(f"{step}-group", group["group_state"], len(group["members"]))
    consumer.close()


def count_groups():
    return sum(group["group_id"] == name for group in admin.list_groups())


admin.create_topics([NewTopic(name, 3, 1, topic_configs={"retention.ms": "86400000"})])
show_topic("created")
produce(range(300))
consume("first", 300)
produce(range(300, 330))
consume("second", 30)
for place, commit in admin.list_group_offsets({name: None})[name].items():
    print("committed", place.partition, commit.offset)
print("listed", count_groups())
admin.create_partitions({name: NewPartitions(4)})
admin.alter_configs([ConfigResource("topic", name, {"retention.ms": "3600000"})])
(trimmed,) = admin.delete_records({kafka.TopicPartition(name, 0): 5}).values()
print("trimmed", trimmed["low_watermark"])
admin.delete_groups([name])
print("group-deleted", count_groups())
show_topic("altered")
admin.delete_topics([name])
print("topic-deleted", int(name in admin.list_topics()))
admin.close()
