# SPDX-License-Identifier: GPL-2.0
"""Committing and fetching offsets with no membership, as an administrator does."""

from wire import Error

NOTHING = (-1, -1, "")


def send_commit(client, group, topic, offset, metadata=None, epoch=-1, partition=0, **fields):
    wanted = {
        "partition_index": partition,
        "committed_offset": offset,
        "committed_leader_epoch": epoch,
        "committed_metadata": metadata,
    }
    topics = [{"name": topic, "partitions": [wanted]}]
    client.send("OffsetCommit", group_id=group, topics=topics, **fields)


def commit_error(client):
    return client.receive().topics[0].partitions[0].error_code


def try_commit(client, *arguments, **options):
    send_commit(client, *arguments, **options)
    return commit_error(client)


def commit(client, *arguments, **options):
    error = try_commit(client, *arguments, **options)
    assert error == Error.NONE, f"the commit gave {error}"


def fetch_offsets(client, group, topic=None, partitions=(0,), version=7):
    topics = topic and [{"name": topic, "partition_indexes": list(partitions)}]
    if version < 8:
        return client.call("OffsetFetch", version, group_id=group, topics=topics)
    return client.call(
        "OffsetFetch", version, groups=[{"group_id": group, "topics": topics}]
    ).groups[0]


def committed(client, group, topic, partition=0, version=7):
    """Gives the offset, the leader epoch and the metadata."""
    answer = fetch_offsets(client, group, topic, [partition], version)
    assert not answer.get("error_code"), answer
    (found,) = answer.topics[0].partitions
    assert not found.error_code, found
    return found.committed_offset, found.get("committed_leader_epoch", -1), found.metadata


def all_committed(client, group):
    answer = fetch_offsets(client, group)
    assert not answer.error_code, answer
    return {
        topic.name: {each.partition_index: each.committed_offset for each in topic.partitions}
        for topic in answer.topics
    }
