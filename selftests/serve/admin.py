# SPDX-License-Identifier: GPL-2.0
"""Short forms of the requests that describe and change topics."""

import json

from harness import weir

TOPIC, BROKER = 2, 4
SET, DELETE, APPEND, SUBTRACT = range(4)
FROM_TOPIC, FROM_BROKER, FROM_DEFAULT = 1, 4, 5


def native(topic):
    return json.loads(weir("describe", topic, "--json"))


def pairs(configs):
    return [{"name": name, "value": value} for name, value in configs.items()]


def lookup(client, name, create=False, version=None, **fields):
    topics = [{"name": name}]
    return client.call(
        "Metadata", version, topics=topics, allow_auto_topic_creation=create, **fields
    ).topics[0]


def new_topic(name, partitions=1, replicas=1, configs=None, **fields):
    layout = {"num_partitions": partitions, "replication_factor": replicas}
    return {"name": name, "configs": pairs(configs or {}), **layout, **fields}


def create(client, *topic, validate_only=False, **fields):
    topics = [new_topic(*topic, **fields)]
    return client.call("CreateTopics", topics=topics, validate_only=validate_only).topics[0]


def add_partitions(client, name, count, assignments=None, **fields):
    topics = [{"name": name, "count": count, "assignments": assignments}]
    return client.call("CreatePartitions", topics=topics, **fields).results[0]


def delete(client, name):
    return client.call("DeleteTopics", topics=[{"name": name}]).responses[0]


def trim(client, name, offset, partition=0):
    topics = [{"name": name, "partitions": [{"partition_index": partition, "offset": offset}]}]
    answer = client.call("DeleteRecords", topics=topics).topics[0].partitions[0]
    return answer.error_code, answer.low_watermark


def describe(client, name, kind=TOPIC, keys=None, **fields):
    resources = [{"resource_type": kind, "resource_name": name, "configuration_keys": keys}]
    return client.call("DescribeConfigs", resources=resources, **fields).results[0]


def overrides(client, name):
    configs = describe(client, name).configs
    assert configs
    return {each.name: each.value for each in configs if each.config_source == FROM_TOPIC}


def edit(client, name, configs, operation=SET, kind=TOPIC, **fields):
    changes = [{**pair, "config_operation": operation} for pair in pairs(configs)]
    resources = [{"resource_type": kind, "resource_name": name, "configs": changes}]
    return client.call("IncrementalAlterConfigs", resources=resources, **fields).responses[0]


def replace(client, name, configs, **fields):
    resources = [{"resource_type": TOPIC, "resource_name": name, "configs": pairs(configs)}]
    return client.call("AlterConfigs", resources=resources, **fields).responses[0]
