# SPDX-License-Identifier: GPL-2.0
"""The steps that the script "run" describes, with confluent-kafka 1.7 or 2."""

import sys

import confluent_kafka as kafka
from confluent_kafka import admin as kafka_admin

server, name = sys.argv[1:]
settings = {"bootstrap.servers": server}
admin = kafka_admin.AdminClient(settings)
is_old = kafka.version()[0].startswith("1.")


def result(futures):
    (future,) = futures.values()
    return future.result()


def show_topic(step):
    partitions = admin.list_topics(name).topics[name].partitions
    configs = result(admin.describe_configs([kafka_admin.ConfigResource("topic", name)]))
    print(step, len(partitions), configs["retention.ms"].value)


def produce(numbers):
    producer = kafka.Producer(settings)
    errors = []
    for n in numbers:
        producer.produce(name, f"v{n}", f"k{n}", n % 3, headers={"h": f"h{n % 3}"},
                         on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    assert errors == [None] * len(numbers), errors


def consume(step, count):
    consumer = kafka.Consumer({**settings, "group.id": name, "auto.offset.reset": "earliest"})
    consumer.subscribe([name])
    for _ in range(count):
        record = consumer.poll()
        assert not record.error(), record.error()
        print(step, record.partition(), record.offset(), record.key().decode(),
              record.value().decode(), dict(record.headers())["h"].decode())
    if is_old:
        (group,) = admin.list_groups(name, timeout=60)
        print(f"{step}-group", group.state, len(group.members))
    else:
        group = result(admin.describe_consumer_groups([name]))
        print(f"{step}-group", group.state.name.title(), len(group.members))
    consumer.close()


def finish_with_version_1():
    consumer = kafka.Consumer({**settings, "group.id": name})
    for place in consumer.committed([kafka.TopicPartition(name, p) for p in range(3)]):
        print("committed", place.partition, place.offset)
    consumer.close()
    print("listed", sum(group.id == name for group in admin.list_groups(timeout=60)))
    change = kafka_admin.ConfigResource("topic", name, {"retention.ms": "3600000"})
    result(admin.alter_configs([change]))
    print("lacks trimmed\nlacks group-deleted")


def count_groups():
    listing = admin.list_consumer_groups().result()
    assert not listing.errors, listing.errors
    return sum(group.group_id == name for group in listing.valid)


def finish_with_version_2():
    request = [kafka.ConsumerGroupTopicPartitions(name)]
    for place in result(admin.list_consumer_group_offsets(request)).topic_partitions:
        print("committed", place.partition, place.offset)
    print("listed", count_groups())
    entry = kafka_admin.ConfigEntry("retention.ms", "3600000",
                                    incremental_operation=kafka_admin.AlterConfigOpType.SET)
    change = kafka_admin.ConfigResource("topic", name, incremental_configs=[entry])
    result(admin.incremental_alter_configs([change]))
    print("trimmed", result(admin.delete_records([kafka.TopicPartition(name, 0, 5)])).low_watermark)
    result(admin.delete_consumer_groups([name]))
    print("group-deleted", count_groups())


result(admin.create_topics([kafka_admin.NewTopic(name, 3, 1, config={"retention.ms": "86400000"})]))
show_topic("created")
produce(range(300))
consume("first", 300)
produce(range(300, 330))
consume("second", 30)
result(admin.create_partitions([kafka_admin.NewPartitions(name, 4)]))
if is_old:
    finish_with_version_1()
else:
    finish_with_version_2()
show_topic("altered")
result(admin.delete_topics([name]))
print("topic-deleted", int(name in admin.list_topics().topics))
