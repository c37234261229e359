# SPDX-License-Identifier: GPL-2.0
"""The steps that the script "run" describes, with aiokafka."""

import asyncio
import sys

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

server, name = sys.argv[1:]


def resource(configs=None):
    return [ConfigResource(ConfigResourceType.TOPIC, name, configs)]


async def show_topic(admin, step):
    (topic,) = await admin.describe_topics([name])
    (response,) = await admin.describe_configs(resource({"retention.ms": None}))
    (entry,) = response.to_object()["resources"][0]["config_entries"]
    print(step, len(topic["partitions"]), entry["config_value"])


async def produce(numbers):
    async with AIOKafkaProducer(bootstrap_servers=server) as producer:
        sent = [await producer.send(name, b"v%d" % n, b"k%d" % n, n % 3,
                                    headers=[("h", b"h%d" % (n % 3))]) for n in numbers]
        await asyncio.gather(*sent)


async def consume(admin, step, count):
    async with AIOKafkaConsumer(name, bootstrap_servers=server, group_id=name,
                                auto_offset_reset="earliest") as consumer:
        for _ in range(count):
            record = await consumer.getone()
            print(step, record.partition, record.offset, record.key.decode(),
                  record.value.decode(), dict(record.headers)["h"].decode())
        (response,) = await admin.describe_consumer_groups([name])
        (group,) = response.to_object()["groups"]
        print(f"{step}-group", group["state"], len(group["members"]))


async def main():
    admin = AIOKafkaAdminClient(bootstrap_servers=server)
    await admin.start()
    await admin.create_topics([NewTopic(name, 3, 1, topic_configs={"retention.ms": "86400000"})])
    await show_topic(admin, "created")
    await produce(range(300))
    await consume(admin, "first", 300)
    await produce(range(300, 330))
    await consume(admin, "second", 30)
    for place, commit in (await admin.list_consumer_group_offsets(name)).items():
        print("committed", place.partition, commit.offset)
    print("listed", sum(group[0] == name for group in await admin.list_consumer_groups()))
    await admin.create_partitions({name: NewPartitions(4)})
    await admin.alter_configs(resource({"retention.ms": "3600000"}))
    starts = await admin.delete_records({TopicPartition(name, 0): RecordsToDelete(5)})
    print("trimmed", *starts.values())
    print("lacks group-deleted")
    await show_topic(admin, "altered")
    await admin.delete_topics([name])
    print("topic-deleted", int(name in await admin.list_topics()))
    await admin.close()


asyncio.run(main())
